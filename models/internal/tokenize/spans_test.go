package tokenize

import (
	"path/filepath"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/packmul/packmul/internal/testing/cases"
	"github.com/packmul/packmul/internal/testing/published"
)

func TestPublishedTokenizersGiveAutoTokenizersSpans(t *testing.T) {
	texts := published.Texts(20_000)
	if testing.Short() {
		texts = texts[:2000]
	}
	eachPublished(t, func(t *testing.T, dir string) {
		words, failures := mustOpen(t, dir), 0
		for i, flat := range published.Ask[[][]int](t, "spans", dir, texts) {
			_, spans, err := words.EncodeSpans(t.Context(), texts[i], nil)
			require.NoError(t, err)
			require.Len(t, spans, len(flat)/2, "%+q", texts[i])
			for j, span := range spans {
				if want := (Span{flat[2*j], flat[2*j+1]}); span != want {
					around := texts[i][max(0, want.Start-6):min(want.End+6, len(texts[i]))]
					if failures < 3 {
						t.Errorf("token %d of text %d, in %+q: want %v, got %v", j, i, around, want, span)
					}
					failures++
					break
				}
			}
		}
		assert.Zero(t, failures)
	})
}

func FuzzSpans(f *testing.F) {
	var all []*Tokenizer
	for _, name := range []string{
		"bert-first-token", "roberta", "qwen3-heads", "llama-biased", "llama3-gguf/model.gguf",
	} {
		words, err := Open(filepath.Join(cases.Dir(f, "."), name))
		require.NoError(f, err)
		all = append(all, words)
	}
	for _, text := range append(published.Texts(40), "a\xffb \xe6\x9d", "\xcc\x81 <s>\x00É") {
		f.Add(text, len(text)%2 == 0)
	}
	f.Fuzz(func(t *testing.T, text string, lowers bool) {
		for _, words := range all {
			opts := &Options{Bare: true, Lowercase: lowers}
			want, _ := words.Encode(text, opts)
			got, spans, _ := words.EncodeSpans(t.Context(), text, opts)
			require.True(t, slices.Equal(want, got.IDs))
			last := Span{}
			for _, span := range spans {
				require.True(t, span.Start <= span.End && span.End <= len(text) && span.End >= last.Start, "%v", spans)
				last = span
			}
		}
	})
}

func TestSpansPointIntoTheCallersText(t *testing.T) {
	words := mustOpen(t, cases.Dir(t, "roberta"))
	encoded, spans, err := words.EncodeSpans(t.Context(), "İ a<pad>a", &Options{Lowercase: true, MaxTokens: 7})
	require.NoError(t, err)
	assert.True(t, encoded.IsCut)
	assert.Equal(t, Span{}, spans[0])
	assert.Contains(t, spans, Span{2, 4})
}
