package hub_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/packmul/packmul/internal/testing/published"
	"github.com/packmul/packmul/models/hub"
)

func TestPythonAndPackmulShareOneCache(t *testing.T) {
	const ours, theirs = "sentence-transformers/all-MiniLM-L6-v2", "cross-encoder/ms-marco-MiniLM-L6-v2"
	published.NeedPython(t)
	t.Setenv("HF_HUB_CACHE", t.TempDir())
	fetched := published.Fetch(t, ours, nil)
	downloaded := published.Ask[string](t, "download", theirs, nil)

	t.Setenv("HF_HUB_OFFLINE", "1")
	assert.Equal(t, fetched, published.Ask[string](t, "download", ours, nil))
	found, err := hub.Fetch(t.Context(), theirs, nil)
	require.NoError(t, err)
	assert.Equal(t, downloaded, found)
}
