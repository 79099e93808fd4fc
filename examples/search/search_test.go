package main

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/packmul/packmul/internal/testing/cases"
	"github.com/packmul/packmul/internal/testing/testkit"
)

func TestAPassageIsItsOwnBestMatchUntilItIsReranked(t *testing.T) {
	folder := t.TempDir()
	testkit.Write(t, folder, "a.txt", []byte("\ufeffthe weights\r\nwere packed\r\n"))
	testkit.Write(t, folder, "b.md", []byte(strings.Repeat("Once upon a time. ", 40)))
	find := func(reranker string) string {
		var out strings.Builder
		s := search{embedder: cases.Dir(t, "mpnet"), reranker: reranker, folder: folder}
		s.question = "the weights were packed"
		require.NoError(t, s.run(t.Context(), &out))
		require.Equal(t, shown, strings.Count(out.String(), "\n"))
		return out.String()
	}
	assert.Regexp(t, `^1.00 .*a.txt": "the weights were packed"\n`, find(""))
	assert.NotEqual(t, find(""), find(cases.Dir(t, "bert-reranker")))
}
