package decoder

import (
	"math/rand/v2"
	"os/exec"
	"path"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/packmul/packmul/internal/testing/measure"
	"github.com/packmul/packmul/internal/testing/published"
	"github.com/packmul/packmul/internal/testing/testkit"
	"github.com/packmul/packmul/models/tokenizer"
)

func openPublished(b *testing.B, name string, opts *Options) *Model {
	return mustOpen(b, published.Fetch(b, name, nil), opts)
}

// passages returns about 300 tokens from the start of each of some package comments of Go's own library.
func passages(b *testing.B, m *Model) (all []string) {
	for _, name := range []string{
		"context", "flag", "log/slog", "encoding/gob", "text/template",
		"testing", "embed", "runtime/trace", "sync/atomic", "os/signal",
	} {
		doc, err := exec.Command("go", "doc", name).Output()
		require.NoError(b, err)
		_, prose, _ := strings.Cut(string(doc), "\n\n")
		ids, err := m.Tokenizer().Encode(strings.Join(strings.Fields(prose), " "),
			&tokenizer.Options{MaxTokens: 300, Bare: true})
		require.NoError(b, err)
		passage, err := m.Tokenizer().Decode(ids)
		require.NoError(b, err)
		all = append(all, passage)
	}
	return all
}

func ask(question string, tokens int) Request {
	return Request{Messages: []Message{{Role: "user", Content: question}}, MaxTokens: tokens, Sampling: greedy}
}

var openQuestions = []string{
	"Write a short story about a lighthouse keeper.", "Why is the sky blue?",
	"Suggest a weekend in Lisbon.", "How do vaccines work?",
	"Give me advice for a job interview.", "Describe the fall of Rome.",
	"What makes a poem good?", "Explain inflation to a child.",
}

// gain returns how much faster some requests run together with guesses than without. Their prompts are cached for both.
func gain(b *testing.B, m *Model, rounds int, requests ...Request) (ratio float64, last Result) {
	results := make([]Result, len(requests))
	run := func(change func(*Request)) float64 {
		return testkit.Time(func() {
			inParallel(len(requests), len(requests), func(i int) {
				r := requests[i]
				change(&r)
				results[i], _ = m.Generate(b.Context(), r)
				assert.NotEmpty(b, results[i].Ending)
			})
		}).Seconds()
	}
	run(func(r *Request) { r.MaxTokens = 1 })
	var ratios []float64
	for range rounds {
		without := run(func(r *Request) { r.NoSpeculation = true })
		ratios = append(ratios, without/run(func(*Request) {}))
	}
	return measure.Median(ratios), results[0]
}

func reportRange(b *testing.B, ratios []float64) {
	b.ReportMetric(slices.Min(ratios), "×-least")
	b.ReportMetric(measure.Median(ratios), "×-median")
	b.ReportMetric(slices.Max(ratios), "×-most")
}

func BenchmarkSpeculation(b *testing.B) {
	m := openPublished(b, smolLM, nil)
	each := func(name string, rounds int, requests []Request) {
		b.Run(name, func(b *testing.B) {
			var ratios []float64
			for _, r := range requests {
				ratio, result := gain(b, m, rounds, r)
				b.Logf("%.2f×: %d tokens, %d of %d guesses right",
					ratio, len(result.IDs), result.Accepted, result.Guessed)
				ratios = append(ratios, ratio)
			}
			reportRange(b, ratios)
		})
	}
	var edits, open, many []Request
	for _, passage := range passages(b, m) {
		edits = append(edits, ask("Copy the text below word for word, "+
			"but write \"Module\" in place of \"Package\".\n\nText: "+passage, 300))
	}
	for _, question := range openQuestions {
		r := ask(question, 100)
		r.Sampling, r.Seed = &Sampling{Temperature: 0.8, TopK: 50}, 1
		open, many = append(open, r), append(many, r, ask(question, 100))
	}
	each("editing", 1, edits)
	each("open", 5, open)
	b.Run("16-at-once", func(b *testing.B) {
		ratio, _ := gain(b, m, 5, many...)
		b.ReportMetric(ratio, "×")
	})
}

// BenchmarkDraft takes no guesses from the text itself, so that all the gain or the loss is the draft's.
func BenchmarkDraft(b *testing.B) {
	const gpt2, distilGPT2 = "openai-community/gpt2", "distilbert/distilgpt2"
	// The last draft is a poor one, since it is slower than its model.
	for _, pair := range [][2]string{
		{gpt2, distilGPT2}, {"HuggingFaceTB/SmolLM2-360M-Instruct", smolLM}, {distilGPT2, gpt2},
	} {
		b.Run(path.Base(pair[0]), func(b *testing.B) {
			m := openPublished(b, pair[0], &Options{Draft: published.Fetch(b, pair[1], nil)})
			var ratios []float64
			m.runner.Planner.MaxLookup = 0
			for _, question := range openQuestions[:3] {
				ratio, result := gain(b, m, 3, Request{
					Prompt:    question,
					MaxTokens: 200,
					IgnoreEnd: true,
					Seed:      1,
					Sampling:  &Sampling{Temperature: 0.7, TopK: 20},
				})
				b.Logf("%.2f×: %d of %d guesses right", ratio, result.Accepted, result.Guessed)
				ratios = append(ratios, ratio)
			}
			reportRange(b, ratios)
		})
	}
}

// BenchmarkPrefix times the first token of an earlier prompt of 2,000 tokens and 20 new ones,
// as a share of the time with none cached.
func BenchmarkPrefix(b *testing.B) {
	m := openPublished(b, smolLM, nil)
	random := func(count int) (ids []int) {
		for range count {
			ids = append(ids, rand.IntN(m.weights.Vocabulary))
		}
		return ids
	}
	read := func(prompt []int) { mustGenerate(b, m, Request{PromptIDs: prompt, MaxTokens: 1}) }
	earlier := random(2000)
	read(earlier)
	warm := func() { read(slices.Concat(earlier, random(20))) }
	b.ReportMetric(100*testkit.TimeRatio(b, warm, func() { read(random(2020)) }), "%-of-cold")
}
