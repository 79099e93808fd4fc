package loadgen

import (
	"context"
	"errors"
	"io"
	"math"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// These tests run on synctest's fake clock.

const ms = time.Millisecond

// fifo is one server that takes a fixed time for each sample.
type fifo struct {
	service time.Duration
	free    time.Time
}

func (f *fifo) Issue(q Query) {
	if f.free.Before(time.Now()) {
		f.free = time.Now()
	}
	f.free = f.free.Add(time.Duration(q.Samples) * f.service)
	time.AfterFunc(time.Until(f.free), q.Complete)
}

func prepare(t *testing.T, system System, settings Settings) *Test {
	test, err := New(system, settings)
	require.NoError(t, err)
	test.sleep = sleep
	return test
}

func simulate(t *testing.T, system System, settings Settings) (result *Result) {
	synctest.Test(t, func(t *testing.T) {
		var err error
		result, err = prepare(t, system, settings).Run(t.Context())
		require.NoError(t, err)
		time.Sleep(longest) // lets a system that hangs come back
	})
	return result
}

// Poisson arrivals at one server with a fixed service time are the M/D/1 queue.
func TestServerMatchesQueueingTheory(t *testing.T) {
	for _, load := range []float64{0.3, 0.7} {
		r := simulate(t, &fifo{service: ms}, Settings{Scenario: Server, TargetQPS: 1000 * load, MinQueries: 60000})
		require.True(t, r.Valid, r.Reasons)
		assert.InEpsilon(t, 1000*load, r.SamplesPerSecond, 0.02)
		assert.InEpsilon(t, 1000*load, r.ScheduledQPS, 0.02)
		assert.Equal(t, ms, r.Latency.Min)
		assert.InEpsilon(t, 1+load/(2*(1-load)), r.Latency.Mean.Seconds()*1000, 0.04, "the Pollaczek–Khinchine mean")

		// Erlang's distribution of the wait, which is t service times or less with this chance.
		wait, chance, factorial := r.Latency.P90.Seconds()*1000-1, 0.0, 1.0
		for k := 0.0; k <= wait; k, factorial = k+1, factorial*(k+1) {
			chance += (1 - load) * math.Pow(load*(k-wait), k) / factorial * math.Exp(-load*(k-wait))
		}
		assert.InDelta(t, 0.9, chance, 0.01)
	}
}

func TestClosedLoopsAndOffline(t *testing.T) {
	single := simulate(t, &fifo{service: 2 * ms}, Settings{})
	assert.Equal(t, []any{true, 5001, 2 * ms, 2 * ms}, []any{single.Valid, single.Completed, single.AtPercentile, single.Estimate})
	multi := simulate(t, &fifo{service: ms}, Settings{Scenario: MultiStream})
	assert.Equal(t, []any{true, 1251, 8 * ms, 1000.0}, []any{multi.Valid, multi.Completed, multi.AtPercentile, math.Round(multi.SamplesPerSecond)})
	assert.Equal(t, 100, simulate(t, &fifo{service: time.Second}, Settings{}).Completed)
	offline := simulate(t, &fifo{service: ms}, Settings{Scenario: Offline, TargetQPS: 1000})
	assert.Equal(t, []any{true, 11 * time.Second, 1000.0}, []any{offline.Valid, offline.Duration, offline.SamplesPerSecond})
}

func TestQueriesNeeded(t *testing.T) {
	for percentile, want := range map[float64][4]int{0.99: {459, 662, 838, 2010}, 0.9: {44, 64, 81, 197}} {
		for i, over := range []int{0, 1, 2, 10} {
			assert.Equal(t, want[i], QueriesNeeded(over, percentile))
			assert.Equal(t, [2]int{over - 1, over}, [2]int{mostOver(want[i]-1, percentile), mostOver(want[i], percentile)})
		}
	}
}

func TestPercentileIndex(t *testing.T) {
	sorted := make([]time.Duration, 100)
	for i := range sorted {
		sorted[i] = time.Duration(i)
	}
	for p, want := range map[float64]time.Duration{0: 0, 0.29: 29, 0.9: 90, 0.999: 99, 1: 99} {
		assert.Equal(t, want, percentile(sorted, p))
	}
}

// slowFirst answers in 1 ms, except that its first n queries take the given time.
func slowFirst(n int, slow time.Duration) System {
	return SystemFunc(func(q Query) {
		if q.ID < n {
			time.AfterFunc(slow, q.Complete)
		} else {
			time.AfterFunc(ms, q.Complete)
		}
	})
}

func TestVerdictsFlipWhereTheyShould(t *testing.T) {
	server := func(queries int) Settings { return Settings{Scenario: Server, TargetQPS: 10, MinQueries: queries} }
	for _, c := range []struct {
		system   System
		settings Settings
		reason   string
	}{
		{slowFirst(459, 100*ms), server(459), ""},
		{slowFirst(459, 100*ms+1), server(459), "over the bound of 100ms"},
		{slowFirst(0, 0), server(458), "needs 459 queries"},
		{slowFirst(2, time.Second), server(838), ""},
		{slowFirst(2, time.Second), server(837), "with 2 over the bound, early stopping needs 838"},
		{slowFirst(0, 0), Settings{MinQueries: 64, MinDuration: -1}, ""},
		{slowFirst(0, 0), Settings{MinQueries: 63, MinDuration: -1}, "needs 64 queries"},
		{slowFirst(0, 0), Settings{MaxDuration: time.Second}, "took 1s, under the minimum of 10s"},
		{slowFirst(0, 0), Settings{MaxQueries: 99, MinDuration: -1}, "99 queries completed, under the minimum of 100"},
		{&fifo{service: ms}, Settings{Scenario: Offline, TargetQPS: 900}, "raise the target QPS"},
	} {
		r := simulate(t, c.system, c.settings)
		if assert.Equal(t, c.reason == "", r.Valid, "%q: %v", c.reason, r.Reasons) && !r.Valid {
			assert.Contains(t, r.Reasons[0], c.reason)
		}
	}
}

func TestStalledSystemCannotHideItsQueue(t *testing.T) {
	r := simulate(t, SystemFunc(func(q Query) {
		if q.ID == 100 {
			time.Sleep(time.Second)
		}
		q.Complete()
	}), Settings{Scenario: Server, TargetQPS: 1000})
	assert.False(t, r.Valid)
	assert.InDelta(t, 900, r.OverBound, 100)
}

func TestMisbehavingSystems(t *testing.T) {
	at7 := func(misbehave func(Query)) System {
		return SystemFunc(func(q Query) {
			if q.ID == 7 {
				misbehave(q)
			} else {
				q.Complete()
			}
		})
	}
	server := Settings{Scenario: Server, TargetQPS: 100}
	for _, settings := range []Settings{server, {MinDuration: -1}} {
		for want, system := range map[string]System{
			"1 never completed":           at7(func(Query) {}),
			"query 7 was completed twice": at7(func(q Query) { q.Complete(); q.Complete() }),
			"query 7 failed: no":          at7(func(q Query) { q.Fail(errors.New("no")) }),
			"did not return from Issue":   at7(func(q Query) { q.Complete(); time.Sleep(time.Hour) }),
		} {
			r := simulate(t, system, settings)
			require.False(t, r.Valid)
			assert.Contains(t, r.Reasons[0], want)
		}
	}

	assert.Contains(t, simulate(t, &fifo{service: 100 * ms}, server).Reasons[0], "overloaded")
	blocking := SystemFunc(func(q Query) { time.Sleep(100 * ms); q.Complete() })
	assert.Contains(t, simulate(t, blocking, server).Reasons[0], "overloaded")
	flooded := simulate(t, SystemFunc(func(Query) {}), Settings{Scenario: Server, TargetQPS: 1e5})
	assert.Contains(t, flooded.Reasons[0], "overloaded")
	assert.Equal(t, 1<<16, flooded.Issued)
}

func TestCancelledRunGivesWhatItHas(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ctx, cancel := context.WithTimeout(t.Context(), time.Second+ms/2)
		defer cancel()
		r, err := Run(ctx, &fifo{service: ms}, Settings{})
		require.ErrorIs(t, err, context.DeadlineExceeded)
		assert.Equal(t, []any{false, "the run was cancelled", 1000}, []any{r.Valid, r.Reasons[0], r.Completed})
	})
}

func TestScheduleIsTheSameForAnyNumberOfThreads(t *testing.T) {
	schedule := func(seed uint64, threads int) map[int]time.Duration {
		var mu sync.Mutex
		times := map[int]time.Duration{}
		synctest.Test(t, func(t *testing.T) {
			start := time.Now()
			test := prepare(t, SystemFunc(func(q Query) {
				mu.Lock()
				defer mu.Unlock()
				times[q.ID] = time.Since(start)
				q.Complete()
			}), Settings{Scenario: Server, TargetQPS: 100, Seed: seed, IssueThreads: threads})
			for range threads {
				go func() { assert.NoError(t, test.RegisterIssueQueryThread(t.Context())) }()
			}
			r, err := test.Run(t.Context())
			require.NoError(t, err)
			require.True(t, r.Valid, r.Reasons)
			require.Len(t, times, r.Issued)
		})
		return times
	}
	want := schedule(5, 0)
	for _, threads := range []int{1, 2, 7} {
		assert.Equal(t, want, schedule(5, threads))
	}
	assert.NotEqual(t, want, schedule(6, 0))
}

func TestThreadIssuesEveryTthQuery(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var ids []int
		test := prepare(t, SystemFunc(func(q Query) { ids = append(ids, q.ID) }), Settings{Scenario: Server, TargetQPS: 1, MaxQueries: 9})
		test.start = time.Now()
		test.issueScheduled(1, 3)
		assert.Equal(t, []int{1, 4, 7}, ids)
	})
}

func TestWrongNumberOfRegistrations(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		test := prepare(t, SystemFunc(Query.Complete), Settings{Scenario: Server, TargetQPS: 100, IssueThreads: 2})
		registered := make(chan error)
		go func() { registered <- test.RegisterIssueQueryThread(t.Context()) }()
		_, err := test.Run(t.Context())
		require.ErrorContains(t, err, "only 1 of 2")
		require.ErrorContains(t, <-registered, "only 1 of 2")

		test = prepare(t, SystemFunc(Query.Complete), Settings{Scenario: Server, TargetQPS: 100, IssueThreads: 1})
		go func() { registered <- test.RegisterIssueQueryThread(t.Context()) }()
		synctest.Wait()
		require.ErrorContains(t, test.RegisterIssueQueryThread(t.Context()), "takes 1")
		_, err = test.Run(t.Context())
		require.NoError(t, errors.Join(err, <-registered))
		_, err = test.Run(t.Context())
		require.ErrorContains(t, err, "already run")
	})
}

func TestFindPeak(t *testing.T) {
	for _, start := range []float64{100, 3000} {
		peak, err := FindPeak(t.Context(), start, func(_ context.Context, qps float64) (*Result, error) {
			return simulate(t, &fifo{service: ms}, Settings{Scenario: Server, TargetQPS: qps, TargetLatency: 10 * ms, MinQueries: 5000}), nil
		})
		require.NoError(t, err)
		// M/D/1's 99th percentile reaches ten service times near a load of 0.78.
		assert.InDelta(t, 760, peak.Best.Settings.TargetQPS, 60)
	}
	hopeless, err := FindPeak(t.Context(), 100, func(context.Context, float64) (*Result, error) { return &Result{}, nil })
	require.NoError(t, err)
	assert.Nil(t, hopeless.Best)
	assert.Len(t, hopeless.Trials, 5)
}

func TestBadSettings(t *testing.T) {
	for want, s := range map[string]Settings{
		"needs a target QPS": {Scenario: Server}, "not NaN": {TargetQPS: math.NaN()}, "such as 0.99": {Percentile: 99},
		"limit of 16777216": {Scenario: Server, TargetQPS: 1e8}, "may be negative": {Timeout: -1}, "Scenario(9)": {Scenario: 9},
	} {
		_, err := Run(t.Context(), SystemFunc(Query.Complete), s)
		assert.ErrorContains(t, err, want)
	}
}

func BenchmarkServerAt200kQPS(b *testing.B) {
	for b.Loop() {
		r, err := Run(b.Context(), SystemFunc(Query.Complete), Settings{Scenario: Server, TargetQPS: 200_000, MinDuration: 5 * time.Second})
		require.NoError(b, err)
		require.True(b, r.Valid, r.Reasons)
		b.ReportMetric(r.SamplesPerSecond, "queries/s")
		b.ReportMetric(float64(r.Lateness.P50)/1e3, "µs-late-median")
		b.ReportMetric(float64(r.Lateness.P99)/1e3, "µs-late-p99")
		b.ReportMetric(float64(r.Lateness.Max)/1e3, "µs-late-max")
	}
}

func TestSparseScheduleEndsAtMaxDuration(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		start := time.Now()
		r, err := prepare(t, &fifo{service: ms}, Settings{Scenario: Server, TargetQPS: 0.01, MaxDuration: 100 * ms}).Run(t.Context())
		require.NoError(t, err)
		assert.Equal(t, 100*ms, time.Since(start))
		assert.False(t, r.Valid)
		assert.NoError(t, r.WriteJSON(io.Discard))
	})
	r := simulate(t, &fifo{service: ms}, Settings{Scenario: Server, TargetQPS: 100, MinDuration: 10 * time.Second, MaxDuration: 10 * time.Second})
	assert.True(t, r.Valid, r.Reasons)
}

func TestSlowLastQueryDoesNotMeetTheMinimumDuration(t *testing.T) {
	for _, scenario := range []Scenario{SingleStream, Server} {
		r := simulate(t, &fifo{service: 6 * time.Second}, Settings{Scenario: scenario, TargetQPS: 100, MaxQueries: 2, Timeout: time.Hour})
		assert.Greater(t, r.Duration, 10*time.Second)
		assert.Contains(t, strings.Join(r.Reasons, "\n"), "under the minimum of 10s")
	}
}
