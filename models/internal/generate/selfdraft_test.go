package generate

import (
	"math/rand/v2"
	"path/filepath"
	"runtime/debug"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/packmul/packmul/internal/testing/cases"
	"github.com/packmul/packmul/models/internal/chat"
	"github.com/packmul/packmul/models/internal/checkpoint"
	"github.com/packmul/packmul/models/internal/coarse"
	"github.com/packmul/packmul/models/internal/prefix"
	"github.com/packmul/packmul/models/internal/sample"
	"github.com/packmul/packmul/models/internal/speculate/speculatetest"
	"github.com/packmul/packmul/models/internal/tokenize"
	"github.com/packmul/packmul/models/internal/transformer"
	"github.com/packmul/packmul/pool"
)

func loadFixture(t *testing.T, name, packed string) (*transformer.Model, *tokenize.Tokenizer) {
	return loadWith(t, name, checkpoint.Options{Packed: packed})
}

func loadWith(t *testing.T, name string, opts checkpoint.Options) (*transformer.Model, *tokenize.Tokenizer) {
	opts.Generates = true
	t.Setenv("PACKMUL_BACKEND", "fallback")
	c, err := checkpoint.Open(cases.Dir(t, name))
	require.NoError(t, err)
	words, err := c.Tokenizer()
	require.NoError(t, err)
	model, err := transformer.Load(c, opts)
	require.NoError(t, err)
	t.Cleanup(func() { assert.NoError(t, model.Close()) })
	return model, words
}

func mustRun(t *testing.T, c Config) *Runner {
	c.RowPool = pool.Default()
	c.BatchPool = pool.Default()
	c.Parallel = 8
	c.Limits = prefix.Limits{ContextOfModel: c.Model.Context}
	r, err := NewRunner(c)
	require.NoError(t, err)
	t.Cleanup(r.Close)
	return r
}

func mustDraft(t *testing.T, model *transformer.Model) *Runner {
	if coarse.NewCopy(model, nil) == nil {
		t.Skip("this CPU or build has no dot product of bytes")
	}
	r := mustRun(t, Config{Model: model, MayGuess: true, CopiesSmallModels: true, Sample: []int{1, 9, 20, 7}})
	r.Planner.MaxLookup = 0
	r.Planner.Prices = speculatetest.FreeGuesses{}
	return r
}

func seededRequest(seed int, model *transformer.Model, words *tokenize.Tokenizer) Request {
	random := rand.New(rand.NewPCG(uint64(seed), 0))
	prompt := make([]int, 1+random.IntN(min(70, model.Context-30)))
	for i := range prompt {
		prompt[i] = random.IntN(min(model.Vocabulary, words.Size()))
	}
	settings := []sample.Settings{
		{}, {Temperature: 0.7}, {RepetitionPenalty: 1.3}, {Temperature: 1, MinP: 0.05},
		{Temperature: 0.7, TopK: 20, TopP: 0.9, RepetitionPenalty: 1.1},
	}[random.IntN(5)]
	return Request{
		Prompt:    chat.Prompt{IDs: prompt, Settled: len(prompt)},
		MaxTokens: 1 + random.IntN(24),
		MayGuess:  random.IntN(8) > 0,
		Sampler:   sample.New(settings, uint64(seed), len(prompt)),
		Writer:    chat.NewWriter(words, [][]string{nil, {"e "}, {"a", "th"}}[random.IntN(3)], chat.Layout{}),
	}
}

func answersOf(t *testing.T, r *Runner, words *tokenize.Tokenizer, seeds []int) (all []Progress) {
	var answers []*Answer
	for _, seed := range seeds {
		answer, err := r.Start(t.Context(), seededRequest(seed, r.Model, words))
		require.NoError(t, err)
		answers = append(answers, answer)
	}
	for _, answer := range answers {
		<-answer.Done()
		require.NoError(t, answer.Progress().Err)
		all = append(all, answer.Progress())
	}
	return all
}

func TestFixturesGiveTheSameBitsWithASelfDraft(t *testing.T) {
	names := []string{"llama", "llama-biased", "mistral", "gemma3", "gpt2", "phi3", "qwen2-window", "qwen3-heads"}
	const underInt16 = ", under Int16Math"
	for _, name := range slices.Concat(names, cases.Recent,
		[]string{"llama" + underInt16, "qwen3.5-moe" + underInt16}) {
		t.Run(name, func(t *testing.T) {
			requests := 126 // for each, which makes over 1,000
			if testing.Short() || slices.Contains(cases.Recent, name) {
				requests = 28
			}
			opts := checkpoint.Options{Packed: filepath.Join(t.TempDir(), "packed")}
			name, opts.Layers.Int16Math = strings.CutSuffix(name, underInt16)
			model, words := loadWith(t, name, opts)
			mapped, _ := loadWith(t, name, opts)
			exact, drafting := mustRun(t, Config{Model: model}), mustDraft(t, mapped)
			var seeds []int
			for seed := range requests {
				seeds = append(seeds, seed)
			}
			// The first requests meet no copy, and then one that is being made.
			var tokens, accepted int
			for batch := 0; len(seeds) > 0; batch++ {
				some := seeds[:min(len(seeds), 1+batch%6)]
				seeds = seeds[len(some):]
				want := answersOf(t, exact, words, some)
				for i, got := range answersOf(t, drafting, words, some) {
					require.Equal(t, want[i].Steps, got.Steps, "seed %d", some[i])
					require.Equal(t, want[i].Ending, got.Ending)
					tokens += len(got.Steps)
					accepted += got.Accepted
				}
				if batch == 3 {
					awaitCopy(t, drafting)
				}
			}
			t.Logf("%d of %d tokens were guessed", accepted, tokens)
			assert.Greater(t, accepted, tokens/10)
		})
	}
}

func awaitCopy(t *testing.T, r *Runner) {
	require.Eventually(t, func() bool { return r.Totals().SelfDraft.Bytes > 0 }, time.Minute, 5*time.Millisecond)
	assert.Empty(t, r.Totals().SelfDraft.WhyNot)
}

func TestTheCopyIsMadeWhileIdleAndNeverBeforeAFirstToken(t *testing.T) {
	model, words := loadFixture(t, "llama", "")
	r := mustDraft(t, model)
	r.isRunning = true
	answer, err := r.Start(t.Context(), seededRequest(1, model, words))
	require.NoError(t, err)
	var hadCopy []bool
	r.afterPass = func() { hadCopy = append(hadCopy, r.copy != nil) }
	r.run()
	require.NoError(t, answer.Progress().Err)
	assert.False(t, slices.Contains(hadCopy[:min(len(hadCopy), passesBeforeCopying)], true))
	assert.Positive(t, r.Totals().SelfDraft.Bytes)
	r.Close()
	assert.Equal(t, SelfDraft{WhyNot: "the model is closed"}, r.Totals().SelfDraft)
}

func TestARunnerSaysWhyItHasNoCopy(t *testing.T) {
	model, _ := loadFixture(t, "llama", "")
	whyNot := func(r *Runner) string { return r.Totals().SelfDraft.WhyNot }
	assert.Contains(t, whyNot(mustRun(t, Config{Model: model})), "switched off")
	assert.Contains(t, whyNot(mustRun(t, Config{Model: model, MayGuess: true})), "CPU's cache")
	assert.Contains(t, whyNot(mustDraft(t, model)), "not been made yet")
	defer debug.SetMemoryLimit(debug.SetMemoryLimit(32 << 20))
	assert.Contains(t, whyNot(mustDraft(t, model)), "memory that is left")
}
