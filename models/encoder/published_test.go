package encoder

import (
	"math"
	"os"
	"path"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/packmul/packmul/acl"
	"github.com/packmul/packmul/internal/testing/published"
	"github.com/packmul/packmul/internal/testing/testkit"
	"github.com/packmul/packmul/loadgen"
)

const miniLM = "sentence-transformers/all-MiniLM-L6-v2"

func TestPublishedMiniLMOnACLMatchesTheFallback(t *testing.T) {
	if !acl.Supported() {
		t.Skip("this needs ACL; make test-acl-models runs it")
	}
	dir := published.Fetch(t, miniLM, nil)
	texts := []string{"How much rain falls in Oslo?", "", strings.Repeat("The rain in Oslo goes on, and on. ", 9)}
	t.Setenv("PACKMUL_BACKEND", "")
	onACL := mustOpen(t, dir, nil)
	require.Contains(t, onACL.Info().Kernel, "acl")
	t.Setenv("PACKMUL_BACKEND", "fallback")
	onFallback := mustOpen(t, dir, nil)
	require.NotContains(t, onFallback.Info().Kernel, "acl")

	got := mustEmbed(t, onACL, texts...)
	for i, want := range mustEmbed(t, onFallback, texts...) {
		assert.InDeltaSlice(t, want, got[i], 1e-5, "%.40q", texts[i])
	}
}

func TestPublishedEncodersMatchTheirLibraries(t *testing.T) {
	names := []string{
		miniLM, "cross-encoder/ms-marco-MiniLM-L6-v2",
		"sentence-transformers/all-mpnet-base-v2", "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2",
		"intfloat/e5-small-v2", "distilbert/distilbert-base-uncased-finetuned-sst-2-english",
		"FacebookAI/roberta-base", "answerdotai/ModernBERT-base",
	}
	if testing.Short() {
		names = names[:2]
	}
	texts := append([]string{"How much rain falls in Oslo?", "  It rains. ",
		strings.Repeat("The rain in Oslo goes on, and on. ", 90)}, published.Texts(60)[20:]...)
	texts = append(texts, "")
	for _, name := range names {
		t.Run(path.Base(name), func(t *testing.T) {
			dir := published.Fetch(t, name, nil)
			m := mustOpen(t, dir, nil)
			var want, got [][]float32
			if len(m.Labels()) == 0 {
				want, got = published.Ask[[][]float32](t, "embed", dir, texts), mustEmbed(t, m, texts...)
			} else {
				want, got = published.Ask[[][]float32](t, "classify", dir, texts), logitsOf(t, m, texts[0], texts)
			}
			worst, bound := 0.0, 1e-4
			if strings.Contains(name, "ModernBERT") { // it is not normalized, and has very large states
				bound = 2e-3
			}
			for i, text := range texts {
				require.Len(t, got[i], len(want[i]))
				for j := range want[i] {
					worst = max(worst, math.Abs(float64(want[i][j]-got[i][j])))
				}
				require.LessOrEqual(t, worst, bound, "%.40q", text)
			}
			t.Logf("the largest difference is %.2g", worst)
		})
	}
}

// sentences returns those of this project's docs.
func sentences(b *testing.B) (all []string) {
	paths, err := filepath.Glob(filepath.Join(testkit.Root(b), "docs", "*.md"))
	require.NoError(b, err)
	for _, path := range paths {
		content, err := os.ReadFile(path)
		require.NoError(b, err)
		all = append(all, regexp.MustCompile(`[A-Z][a-z ][^.|`+"`"+`]{10,200}\. `).FindAllString(string(content),
			-1)...)
	}
	return all
}

// BenchmarkCallers compares 64 callers of one sentence each with one large call, and then serves 70% of that load.
func BenchmarkCallers(b *testing.B) {
	m, texts := mustOpen(b, published.Fetch(b, miniLM, nil), nil), slices.Repeat(sentences(b), 4)
	var whole time.Duration
	b.ReportMetric(testkit.TimeRatio(b, func() { whole = testkit.Time(func() { mustEmbed(b, m, texts...) }) }, func() {
		var next atomic.Int64
		var callers sync.WaitGroup
		for range 64 {
			callers.Go(func() {
				for i := next.Add(1); int(i) <= len(texts); i = next.Add(1) {
					_, err := m.EmbedQuery(b.Context(), texts[i-1])
					assert.NoError(b, err)
				}
			})
		}
		callers.Wait()
	}), "of-one-call")
	b.ReportMetric(float64(len(texts))/whole.Seconds(), "texts/s")

	var next atomic.Int64
	service := loadgen.SystemFunc(func(q loadgen.Query) {
		go func() {
			_, err := m.EmbedQuery(b.Context(), texts[int(next.Add(1))%len(texts)])
			assert.NoError(b, err)
			q.Complete()
		}()
	})
	result, err := loadgen.Run(b.Context(), service, loadgen.Settings{
		Scenario:  loadgen.Server,
		TargetQPS: 0.7 * float64(len(texts)) / whole.Seconds(),
	})
	require.NoError(b, err)
	b.ReportMetric(1e3*result.Latency.Mean.Seconds(), "ms-mean")
	b.ReportMetric(1e3*result.AtPercentile.Seconds(), "ms-p99")
}

// BenchmarkQueries embeds sentences one at a time. Its first pass meets new lengths, for which oneDNN makes primitives.
func BenchmarkQueries(b *testing.B) {
	m, texts := mustOpen(b, published.Fetch(b, miniLM, nil), nil), sentences(b)
	all := func() {
		for _, text := range texts {
			mustEmbed(b, m, text)
		}
	}
	first := testkit.Time(all)
	for b.Loop() {
		all()
	}
	b.ReportMetric(first.Seconds()*float64(b.N)/b.Elapsed().Seconds(), "×-first-pass")
	b.ReportMetric(float64(len(texts)), "queries")
}
