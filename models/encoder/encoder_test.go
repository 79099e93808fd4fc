package encoder

import (
	"context"
	"crypto/sha256"
	"fmt"
	"math/rand/v2"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/packmul/packmul/internal/engine/isa"
	"github.com/packmul/packmul/internal/testing/cases"
	"github.com/packmul/packmul/internal/testing/checkpoint"
	"github.com/packmul/packmul/internal/testing/testkit"
	"github.com/packmul/packmul/linear"
	"github.com/packmul/packmul/pool"
)

func mustOpen(t testing.TB, dir string, opts *Options) *Model {
	m, err := Open(dir, opts)
	require.NoError(t, err)
	t.Cleanup(func() { assert.NoError(t, m.Close()) })
	return m
}

func mustEmbed(t testing.TB, m *Model, texts ...string) [][]float32 {
	vectors, err := m.Embed(t.Context(), texts)
	require.NoError(t, err)
	return vectors
}

func textsOf(lines []cases.Line) (texts []string) {
	for _, line := range lines {
		texts = append(texts, line.Text)
	}
	return texts
}

func assertClose(t *testing.T, want, got []float32, text string) {
	t.Helper()
	require.Len(t, got, len(want))
	assert.InDeltaSlice(t, want, got, 1e-4, "%.40q", text)
}

func TestFixturesGiveSentenceTransformersEmbeddings(t *testing.T) {
	names := []string{
		"bert-poolings", "roberta", "xlm-roberta", "distilbert", "mpnet",
		"modernbert", "nomic-bert", "qwen3-embedding", "embedding-gemma", "gte", "deberta",
	}
	cases.Each(t, names, func(t *testing.T, dir string, expected []cases.Line) {
		packed := filepath.Join(t.TempDir(), "packed")
		for _, opts := range []*Options{{Packed: packed}, {Packed: packed}} {
			m := mustOpen(t, dir, opts)
			plain := mustEmbed(t, m, textsOf(expected)...)
			documents, err := m.EmbedDocuments(t.Context(), textsOf(expected))
			require.NoError(t, err)
			for i, line := range expected {
				query, err := m.EmbedQuery(t.Context(), line.Text)
				require.NoError(t, err)
				assertClose(t, line.Embedding, plain[i], line.Text)
				assertClose(t, line.Query, query, line.Text)
				assertClose(t, line.Document, documents[i], line.Text)
			}
			assert.Equal(t, len(plain[0]), m.Info().Dimensions)
		}
	})
}

func TestFixturesGiveTransformersLogits(t *testing.T) {
	names := []string{
		"bert-reranker", "roberta-reranker", "mpnet-classifier", "distilbert-classifier", "modernbert-classifier",
		"gte-reranker", "deberta-reranker", "qwen3-reranker", "qwen3.5-classifier", "gpt2-classifier",
	}
	cases.Each(t, names, func(t *testing.T, dir string, expected []cases.Line) {
		m := mustOpen(t, dir, nil)
		require.Len(t, m.Labels(), len(expected[0].Logits))
		for i, logits := range logitsOf(t, m, expected[0].Prompt, textsOf(expected)) {
			assertClose(t, expected[i].Logits, logits, expected[i].Text)
		}
		_, err := m.Embed(t.Context(), []string{"a"})
		assert.ErrorContains(t, err, "reranker")
	})
}

func logitsOf(t *testing.T, m *Model, query string, texts []string) [][]float32 {
	if len(m.Labels()) > 1 {
		logits, err := m.Classify(t.Context(), texts)
		require.NoError(t, err)
		return logits
	}
	scores, err := m.Rerank(t.Context(), query, texts)
	require.NoError(t, err)
	return slices.Collect(slices.Chunk(scores, 1))
}

func mixedTexts(count int) (texts []string) {
	random := rand.New(rand.NewPCG(1, 1))
	words := strings.Fields("once upon a time the layer's weights were packed")
	for range count {
		var text strings.Builder
		for range random.IntN(1 + random.IntN(60)) {
			text.WriteString(words[random.IntN(len(words))] + " ")
		}
		texts = append(texts, text.String())
	}
	return texts
}

func TestFixturesGiveTheSameBitsAloneInABatchAndAmongOtherCallers(t *testing.T) {
	t.Setenv("PACKMUL_BACKEND", "fallback")
	texts, digest := mixedTexts(128), sha256.New()
	for _, name := range []string{"bert-poolings", "mpnet", "modernbert", "qwen3-embedding", "embedding-gemma"} {
		m := mustOpen(t, cases.Dir(t, name), &Options{Pool: testkit.Pool(t, pool.Options{Threads: 3})})
		together := mustEmbed(t, m, texts...)
		var callers sync.WaitGroup
		for i := range 64 {
			assert.Equal(t, together[i], mustEmbed(t, m, texts[i])[0])
			digest.Write(checkpoint.Encode(together[i]))
		}
		for i := range 64 {
			callers.Go(func() {
				got, err := m.Embed(t.Context(), texts[2*i:2*i+2])
				assert.NoError(t, err)
				assert.Equal(t, together[2*i:2*i+2], got)
			})
		}
		callers.Wait()
	}
	if level, _ := isa.Selected(); level == isa.Portable {
		t.Skip("the portable kernel does not promise the others' bits")
	}
	assert.Equal(t, "b478d8265ed484cf", fmt.Sprintf("%.8x", digest.Sum(nil)), "on every CPU")
}

func TestAFailedOrCancelledCallHarmsNoOther(t *testing.T) {
	const unknown = 3
	m := mustOpen(t, cases.Poisoned(t, "mpnet", unknown), nil)
	texts := mixedTexts(40)
	want := mustEmbed(t, m, texts...)
	var callers sync.WaitGroup
	for i := range 10 {
		callers.Go(func() {
			_, err := m.Embed(t.Context(), []string{"a", "a", "ж"})
			assert.ErrorContains(t, err, "index 2: its result is not finite")
		})
		callers.Go(func() {
			ctx, cancel := context.WithTimeout(t.Context(), time.Duration(i)*time.Millisecond)
			defer cancel()
			_, err := m.Embed(ctx, slices.Repeat(texts, 10_000))
			assert.ErrorIs(t, err, context.DeadlineExceeded)
		})
		callers.Go(func() {
			got, err := m.Embed(t.Context(), texts)
			if assert.NoError(t, err) {
				assert.InDeltaSlice(t, slices.Concat(want...), slices.Concat(got...), 1e-4)
			}
		})
	}
	callers.Wait()
	require.NoError(t, m.Close())
	_, err := m.EmbedQuery(t.Context(), "a")
	assert.ErrorIs(t, err, linear.ErrClosed)
	_, err = new(Model).Rerank(t.Context(), "a", nil)
	assert.ErrorContains(t, err, "encoder.Open")
}

func TestASmallCallJoinsTheNextBatchOfAnotherScopesManyLargeOnes(t *testing.T) {
	large, small := &call{}, &call{}
	b := &batcher{
		shared:  testkit.Pool(t, pool.Options{Threads: 2}),
		threads: 2,
		scopes:  []*scope{{"a", slices.Repeat([]*call{large}, 64)}, {"b", []*call{small}}},
		tokens:  1001 * 50,
	}
	large.waiting = slices.Repeat([]item{{tokens: make([]int, 50), call: large}}, 1000)
	small.waiting = []item{{tokens: make([]int, 50), call: small}}
	var w worker
	require.True(t, b.take(&w, true))
	assert.Empty(t, small.waiting)
	assert.LessOrEqual(t, 50*len(w.batch), batchTokens+50)
}

func TestRowsAreRoundedToFewSizes(t *testing.T) {
	sizes := map[int]bool{}
	for rows := 1; rows <= 1024; rows++ {
		rounded := roundRows(rows)
		require.True(t, rounded >= rows && rounded <= rows+max(3, rows/4), rows)
		sizes[rounded] = true
	}
	assert.LessOrEqual(t, len(sizes), 28)
}

func TestAModelRunsOnAPoolThatHasReservedEveryCore(t *testing.T) {
	dir, texts := cases.Dir(t, "mpnet"), mixedTexts(100)
	want := mustEmbed(t, mustOpen(t, dir, nil), texts...)
	reserved := testkit.Pool(t, pool.Options{Reserve: true, Pin: true})
	m := mustOpen(t, dir, &Options{Pool: reserved})
	got := mustEmbed(t, m, texts...)
	if !strings.Contains(m.Info().Kernel, ":") { // as oneDNN's names have
		assert.Equal(t, reserved.Options().Threads, m.batcher.threads, "each thread takes batches of its own")
	}
	assert.InDeltaSlice(t, slices.Concat(want...), slices.Concat(got...), 1e-4)
}

func TestClassifiersGiveTheSameBitsAloneAndInABatch(t *testing.T) {
	t.Setenv("PACKMUL_BACKEND", "fallback")
	texts := slices.DeleteFunc(mixedTexts(20), func(text string) bool { return text == "" })
	for _, name := range []string{"gte-reranker", "deberta-reranker", "qwen3-reranker", "qwen3.5-classifier"} {
		m := mustOpen(t, cases.Dir(t, name), nil)
		for i, together := range logitsOf(t, m, "once", texts) {
			assert.Equal(t, together, logitsOf(t, m, "once", texts[i:i+1])[0], name)
		}
	}
}
