package main

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/packmul/packmul/internal/testing/cases"
	"github.com/packmul/packmul/internal/testing/testkit"
)

func TestAParagraphIsItsOwnBestMatch(t *testing.T) {
	folder := t.TempDir()
	testkit.Write(t, folder, "a.txt", []byte("\ufeffonce upon a time\r\n\r\nthe weights\r\nwere packed\r\n"))
	testkit.Write(t, folder, "b.md", []byte("two spaces"))
	var out strings.Builder
	require.NoError(t, search(t.Context(), cases.Dir(t, "mpnet"), folder, "the weights were packed", &out))
	assert.Regexp(t, `^1.00 .*a.txt": "the weights were packed"\n`, out.String())
}
