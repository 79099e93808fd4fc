package decoder

import (
	"context"
	"fmt"
	"math/rand/v2"
	"os"
	"runtime"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/packmul/packmul/internal/testing/cases"
	"github.com/packmul/packmul/internal/testing/testkit"
	"github.com/packmul/packmul/linear"
	"github.com/packmul/packmul/models/internal/speculate/speculatetest"
	"github.com/packmul/packmul/models/internal/transformer"
	"github.com/packmul/packmul/pool"
	"github.com/packmul/packmul/tensor"
)

// mixedRequests share starts, repeat themselves, and end in every way.
func mixedRequests(count, context int) (requests []Request) {
	random := rand.New(rand.NewPCG(1, 2))
	for i := range count {
		prompt := make([]int, 1+random.IntN(1+random.IntN(context-1)))
		shared, period := random.IntN(context), 1+i%3*5
		for j := range prompt {
			prompt[j] = 4 + j%period*7%60
			if j > shared {
				prompt[j] = 4 + random.IntN(8)
			}
		}
		r := Request{PromptIDs: prompt, MaxTokens: 1 + random.IntN(24), Seed: uint64(1 + i), IgnoreEnd: i%2 == 0}
		if i%40 == 0 {
			r.MaxTokens = 0
		}
		r.Stop = [][]string{nil, nil, {"e", "a t"}}[random.IntN(3)]
		r.Sampling = []*Sampling{greedy, {RepetitionPenalty: 1.3},
			{Temperature: 0.3}, {Temperature: 1, TopK: 9, TopP: 0.9, MinP: 0.1, RepetitionPenalty: 1.1}}[random.IntN(4)]
		requests = append(requests, r)
	}
	return requests
}

// answersAlone runs each request with nothing beside it, nothing cached and no guesses.
func answersAlone(t *testing.T, dir string, opts Options, requests []Request) (results []Result) {
	m := mustOpen(t, dir, &Options{
		Context:       opts.Context,
		Int16Math:     opts.Int16Math,
		NoSpeculation: true,
		Pool:          testkit.Pool(t, pool.Options{Threads: 1}),
	})
	for i, r := range requests {
		r.Scope = fmt.Sprint(i)
		result := mustGenerate(t, m, r)
		require.Zero(t, result.Reused+result.Guessed)
		results = append(results, result)
	}
	return results
}

func inParallel(callers, count int, call func(i int)) {
	var next atomic.Int64
	var all sync.WaitGroup
	for range callers {
		all.Go(func() {
			for i := int(next.Add(1)) - 1; i < count; i = int(next.Add(1)) - 1 {
				call(i)
			}
		})
	}
	all.Wait()
}

func TestAnAnswerIsTheSameBitsAmongOthersWithPrefixesAndWithGuesses(t *testing.T) {
	testSameBits(t, false)
}

func TestUnderInt16MathAnAnswerIsTheSameBitsToo(t *testing.T) {
	testkit.NeedInt16Math(t)
	testSameBits(t, true)
}

func testSameBits(t *testing.T, int16Math bool) {
	t.Setenv("PACKMUL_BACKEND", "fallback")
	const context = 300
	drafts := map[string]string{
		"mistral": "", "gemma3": "gpt2", "llama": "llama", "smollm3": "", "phi4-mini": "phi4-mini", "qwen3-moe": "",
		"qwen3.5": "qwen3.5-moe", "qwen3.5-moe": "", "gemma4": "gemma4-moe", "gemma4-moe": "",
	}
	for name, draft := range drafts {
		t.Run(name, func(t *testing.T) {
			count := 350
			if slices.Contains(cases.Recent, name) {
				count = 120
			}
			if testing.Short() || int16Math {
				count = 40
			}
			requests, opts := mixedRequests(count, context), &Options{Context: context, Parallel: 33,
				Int16Math: int16Math}
			want := answersAlone(t, cases.Dir(t, name), *opts, requests)
			if draft != "" {
				opts.Draft = cases.Dir(t, draft)
			}
			m := mustOpen(t, cases.Dir(t, name), opts)
			m.runner.Planner.Prices = speculatetest.FreeGuesses{}
			var reused, guessed, accepted atomic.Int64
			inParallel(33, count, func(i int) {
				got, err := m.Generate(t.Context(), requests[i])
				assert.NoError(t, err)
				reused.Add(int64(got.Reused))
				guessed.Add(int64(got.Guessed))
				accepted.Add(int64(got.Accepted))
				got.Reused, got.Guessed, got.Accepted = 0, 0, 0
				assert.Equal(t, want[i], got)
			})
			t.Log("reused", reused.Load(), "guessed", guessed.Load(), "accepted", accepted.Load())
			assert.Positive(t, min(reused.Load(), accepted.Load(), guessed.Load()-accepted.Load()))
		})
	}
}

func TestMixedRequestsKeepToASmallBudgetAndLeaveNothing(t *testing.T) {
	for name, count := range map[string]int{"gemma3": 2000, "qwen3.5": 400, "gemma4": 400, "phi4-mini": 400} {
		if testing.Short() {
			count /= 10
		}
		t.Run(name, func(t *testing.T) { keepToASmallBudget(t, name, count) })
	}
}

func keepToASmallBudget(t *testing.T, name string, count int) {
	t.Setenv("PACKMUL_BACKEND", "fallback")
	const context, kinds = 600, 41
	dir, requests := cases.Dir(t, name), mixedRequests(kinds, context)
	want := answersAlone(t, dir, Options{Context: context}, requests)
	threads, limit := testkit.Pool(t, pool.Options{Threads: 2}), bytesFor(t, dir, 5*256)
	goroutines := runtime.NumGoroutine()
	m := mustOpen(t, dir, &Options{Context: context, CacheBytes: limit, Pool: threads})
	inParallel(24, count, func(i int) {
		ctx, cancel := contextWithin(t, i)
		defer cancel()
		ids := []int{}
		for token, err := range m.Stream(ctx, requests[i%kinds]) {
			if err != nil {
				assert.ErrorIs(t, err, ctx.Err())
				break
			}
			ids = append(ids, token.ID)
			assert.LessOrEqual(t, m.runner.Totals().CacheBytes, limit)
			if i%6 == 3 && len(ids) > i%5 {
				break
			}
		}
		if i%3 == 0 {
			assert.Equal(t, want[i%kinds].IDs[:len(ids)], ids)
		} else {
			assert.Equal(t, want[i%kinds].IDs, ids)
		}
	})
	require.NoError(t, m.Close())
	assert.Zero(t, m.Info().CacheBytes)
	for deadline := time.Now().Add(5 * time.Second); runtime.NumGoroutine() > goroutines &&
		time.Now().Before(deadline); {
		time.Sleep(time.Millisecond)
	}
	assert.LessOrEqual(t, runtime.NumGoroutine(), goroutines)
}

func contextWithin(t *testing.T, i int) (context.Context, context.CancelFunc) {
	if i%6 == 0 {
		return context.WithTimeout(t.Context(), time.Duration(i%50)*time.Millisecond)
	}
	return context.WithCancel(t.Context())
}

func TestJobsWithNoLimitYieldToOlderOnesAndWindowsFreeTheirPast(t *testing.T) {
	t.Setenv("PACKMUL_BACKEND", "fallback")
	const context = 1400
	dir := cases.Dir(t, "mistral")
	requests := []Request{
		{Prompt: "a", IgnoreEnd: true}, {Prompt: "Once", IgnoreEnd: true}, {Prompt: "time", IgnoreEnd: true},
	}
	want := answersAlone(t, dir, Options{Context: context}, requests)
	m := mustOpen(t, dir, &Options{Context: context, CacheBytes: bytesFor(t, dir, 4*256)})
	inParallel(3, 3, func(i int) {
		got, err := m.Generate(t.Context(), requests[i])
		assert.NoError(t, err)
		assert.Equal(t, want[i].LogProbs, got.LogProbs)
	})
}

func TestASlowReaderAFailureAndCloseHoldUpNobody(t *testing.T) {
	const poisoned = 3
	m := mustOpen(t, cases.Poisoned(t, "mistral", poisoned), &Options{Parallel: 1, Context: 1 << 20})
	request := Request{PromptIDs: []int{0, 9}, MaxTokens: 4, IgnoreEnd: true}
	want := mustGenerate(t, m, request).IDs
	for _, err := range m.Stream(t.Context(), request) {
		require.NoError(t, err)
		_, err = m.Generate(t.Context(), Request{PromptIDs: []int{0, 9, poisoned}})
		assert.ErrorContains(t, err, "not finite")
		assert.Equal(t, want, mustGenerate(t, m, request).IDs)
	}

	m = mustOpen(t, cases.Dir(t, "mistral"), &Options{Context: 1 << 20})
	var last error
	for _, last = range m.Stream(t.Context(), Request{IgnoreEnd: true}) {
		require.NoError(t, m.Close())
	}
	assert.ErrorIs(t, last, linear.ErrClosed)
}

func TestSpeculationIsOffWhereBitsAreNotPromised(t *testing.T) {
	m := mustOpen(t, cases.Dir(t, "llama"), nil)
	assert.Equal(t, os.Getenv("PACKMUL_BACKEND") != "onednn" &&
		!strings.Contains(m.Info().Kernel, "acl"), m.runner.Planner != nil)
}

func TestAModelRunsOnAPoolThatHasReservedEveryCore(t *testing.T) {
	dir, request := cases.Dir(t, "llama"), Request{Prompt: "Once", MaxTokens: 20}
	want := mustGenerate(t, mustOpen(t, dir, nil), request)
	m := mustOpen(t, dir, &Options{Pool: testkit.Pool(t, pool.Options{Reserve: true, Pin: true})})
	inParallel(4, 8, func(int) {
		got, err := m.Generate(t.Context(), request)
		assert.NoError(t, err)
		assert.Equal(t, want.IDs, got.IDs)
	})
}

func TestAPassEndsEarlyOnceNobodyWantsIt(t *testing.T) {
	m := mustOpen(t, cases.Dir(t, "llama"), nil)
	state, err := m.weights.NewState(tensor.Float32)
	require.NoError(t, err)
	defer state.Close()
	sequences := []transformer.Sequence{{Tokens: []int{1, 2, 3}, State: state, From: 2, To: 3}}
	pass := transformer.Pass{Model: m.weights, IsAbandoned: func() bool { return true }}
	_, err = pass.Run(sequences, pool.Default())
	require.ErrorIs(t, err, transformer.ErrAbandoned)
	pass.IsAbandoned = nil
	logits, err := pass.Run(sequences, pool.Default())
	require.NoError(t, err)
	assert.Equal(t, logitsAfter(t, m, []int{1, 2, 3}), transformer.Row(logits, 0))
}
