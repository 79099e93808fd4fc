package decoder

import (
	"context"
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
	"github.com/packmul/packmul/pool"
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
		r.Sampling = []*Sampling{greedy, {RepetitionPenalty: 1.3}, {Temperature: 0.3}, {Temperature: 1, TopK: 9, TopP: 0.9, MinP: 0.1, RepetitionPenalty: 1.1}}[random.IntN(4)]
		requests = append(requests, r)
	}
	return requests
}

// answersAlone runs each request with nothing beside it, nothing cached and no guesses.
func answersAlone(t *testing.T, dir string, context int, requests []Request) (results []Result) {
	m := mustOpen(t, dir, &Options{Context: context, NoSpeculation: true, Pool: testkit.Pool(t, pool.Options{Threads: 1})})
	for _, r := range requests {
		result := mustGenerate(t, m, r)
		require.Zero(t, result.Reused+result.Guessed)
		m.scheduler.running.Wait()
		m.scheduler.budget.forgetAll()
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

// makeRowsFree has a model guess all that it can, whatever this machine is like.
func makeRowsFree(m *Model) {
	g := m.scheduler.guesser
	g.costs.fixed = 1
	if g.drafter != nil {
		g.drafter.costs.fixed = 0.001
	}
}

func TestAnAnswerIsTheSameBitsAmongOthersWithPrefixesAndWithGuesses(t *testing.T) {
	t.Setenv("PACKMUL_BACKEND", "fallback")
	const context = 300
	count := 350
	if testing.Short() {
		count = 40
	}
	for name, draft := range map[string]string{"mistral": "", "gemma3": "gpt2", "llama": "llama"} {
		t.Run(name, func(t *testing.T) {
			requests, opts := mixedRequests(count, context), &Options{Context: context, Parallel: 33}
			want := answersAlone(t, cases.Dir(t, name), context, requests)
			if draft != "" {
				opts.Draft = cases.Dir(t, draft)
			}
			m := mustOpen(t, cases.Dir(t, name), opts)
			makeRowsFree(m)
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
	t.Setenv("PACKMUL_BACKEND", "fallback")
	const context, kinds = 600, 41
	count := 2000
	if testing.Short() {
		count = 200
	}
	dir, requests := cases.Dir(t, "gemma3"), mixedRequests(kinds, context)
	want := answersAlone(t, dir, context, requests)
	threads, limit := testkit.Pool(t, pool.Options{Threads: 2}), mustOpen(t, dir, nil).scheduler.budget.bytes(5*256, false)
	goroutines := runtime.NumGoroutine()
	m := mustOpen(t, dir, &Options{Context: context, CacheBytes: limit, Pool: threads})
	var passes atomic.Int64
	m.scheduler.afterPass = func(s *scheduler) {
		var held int64
		for _, j := range s.active {
			held += j.cacheBytes()
		}
		for _, prefix := range s.budget.prefixes {
			held += prefix.cacheBytes()
		}
		passes.Add(1)
		assert.LessOrEqual(t, held, limit)
	}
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
	assert.Positive(t, passes.Load())
	assert.Zero(t, m.Info().CacheBytes)
	for deadline := time.Now().Add(5 * time.Second); runtime.NumGoroutine() > goroutines && time.Now().Before(deadline); {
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
	requests := []Request{{Prompt: "a", IgnoreEnd: true}, {Prompt: "Once", IgnoreEnd: true}, {Prompt: "time", IgnoreEnd: true}}
	want := answersAlone(t, dir, context, requests)
	m := mustOpen(t, dir, &Options{Context: context, CacheBytes: mustOpen(t, dir, nil).scheduler.budget.bytes(4*256, false)})
	inParallel(3, 3, func(i int) {
		got, err := m.Generate(t.Context(), requests[i])
		assert.NoError(t, err)
		assert.Equal(t, want[i].LogProbs, got.LogProbs)
	})
}

func TestTheNextTurnReusesTheLast(t *testing.T) {
	m := mustOpen(t, cases.Dir(t, "gemma3"), nil)
	first := mustGenerate(t, m, Request{Prompt: "Once upon a time", MaxTokens: 9, IgnoreEnd: true})
	prompt := slices.Concat(first.PromptIDs, first.IDs, []int{5, 6})
	assert.Equal(t, len(prompt)-3, mustGenerate(t, m, Request{PromptIDs: prompt, MaxTokens: 1}).Reused)
	assert.Equal(t, 3, mustGenerate(t, m, Request{PromptIDs: append(prompt[:3], 1), MaxTokens: 1}).Reused)
}

func TestALongPromptLetsOthersGoOn(t *testing.T) {
	s := mustOpen(t, cases.Dir(t, "llama"), nil).scheduler
	generating, long, short := &job{text: text{tokens: []int{1}}, hasRun: true}, &job{text: text{tokens: make([]int, 5000)}}, &job{text: text{tokens: make([]int, 9)}}
	s.active = []*job{long, generating, short}
	require.True(t, s.chooseBatch())
	assert.Len(t, s.batch, 3)
	assert.Equal(t, []int{1, 9, politeTokens - 9}, []int{generating.feeds, short.feeds, long.feeds})
	s.active = nil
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

func TestACacheThatCannotGrowFailsOnlyItsOwnRequest(t *testing.T) {
	t.Setenv("PACKMUL_BACKEND", "fallback")
	dir, request := cases.Dir(t, "llama"), Request{Prompt: "Once", MaxTokens: 200, IgnoreEnd: true}
	want := answersAlone(t, dir, 256, []Request{request})[0]
	m := mustOpen(t, dir, nil)
	s := m.scheduler
	s.afterPass = func(s *scheduler) {
		if len(s.active) == 3 {
			s.active[1].caches[1].Close()
		}
	}
	s.isRunning = true // so that all three wait, and then share a pass
	var jobs []*job
	for range 3 {
		j, err := m.start(t.Context(), request)
		require.NoError(t, err)
		jobs = append(jobs, j)
	}
	s.run()
	for i, j := range jobs {
		got, err := j.outcome(nil)
		if i == 1 {
			assert.ErrorIs(t, err, linear.ErrClosed)
		} else {
			assert.Equal(t, want.LogProbs, got.LogProbs)
		}
	}
}

func TestGuessesFollowWhatIsAcceptedAndWhatRowsCost(t *testing.T) {
	guessed := func(rowShare float64, wrong int) int {
		g := guesser{mostEchoed: mostGuesses}
		for rows := 1; rows <= 1+mostGuesses; rows++ {
			g.costs.learn(rows, time.Duration((1+rowShare*float64(rows-1))*1e6))
		}
		j := &job{text: text{tokens: slices.Repeat([]int{1, 2, 3, 4, 5}, 9)}, room: 999, mayGuess: true}
		for range wrong {
			j.echo.learn(j.tokens, 9)
		}
		g.guess([]*job{j})
		return len(j.guesses)
	}
	assert.Greater(t, guessed(0.01, 0), guessed(0.3, 0))
	assert.Positive(t, guessed(0.3, 0))
	assert.Zero(t, guessed(1, 0))
	assert.Zero(t, guessed(0.1, 50))
}

func TestSpeculationIsOffWhereBitsAreNotPromised(t *testing.T) {
	m := mustOpen(t, cases.Dir(t, "llama"), nil)
	assert.Equal(t, os.Getenv("PACKMUL_BACKEND") != "onednn" && !strings.Contains(m.Info().Kernel, "acl"), m.scheduler.guesser != nil)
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
