package schedule

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func budgetOf(bytes int64, parallel int) Budget {
	return Budget{Bytes: bytes, Parallel: parallel, BlockTokens: 10, Cost: func(tokens int) int64 {
		return int64(tokens)
	}}
}

func running(tokens int) Reservation { return Reservation{MaxTokens: tokens, Bytes: int64(tokens)} }

func TestRequestsAreAdmittedInOrderWhileTheyFit(t *testing.T) {
	queue := []Request{{Tokens: 25, Limit: 999}, {Tokens: 15, Limit: 99}, {Tokens: 55, Limit: 60},
		{Tokens: 1, Limit: 1}}
	assert.Equal(t, []Reservation{running(30), running(20), {}, {}}, Reserve(queue, budgetOf(100, 9)))
	assert.Equal(t, []Reservation{running(30), {}, {}, {}}, Reserve(queue, budgetOf(999, 1)))
	assert.Equal(t, []Reservation{running(30), {}, {}, {}}, Reserve(queue, budgetOf(1, 9)), "one may always run")
}

func TestTheYoungestYieldsToOneThatGrows(t *testing.T) {
	queue := []Request{
		{Tokens: 20, Limit: 99, Reservation: running(20)}, {Tokens: 5, Limit: 99, Reservation: running(10)},
		{Tokens: 15, Limit: 99, Reservation: running(20)}, {Tokens: 1, Limit: 1},
	}
	assert.Equal(t, []Reservation{running(30), running(10), {}, {}}, Reserve(queue, budgetOf(50, 9)))
}

func TestAnotherScopeGetsAPlaceAndMemoryAtOnce(t *testing.T) {
	hog := Request{Scope: "a", Tokens: 25, Cached: 24, Limit: 99, HasRun: true, Reservation: running(30)}
	queue := []Request{hog, hog, hog, {Scope: "a", Tokens: 1, Limit: 9}, {Scope: "b", Tokens: 5, Limit: 9}}
	assert.Equal(t, []Reservation{running(30), running(30), {}, {}, running(9)}, Reserve(queue, budgetOf(90, 3)))
	next := Reserve(queue, budgetOf(999, 3))
	require.Equal(t, []Reservation{running(30), running(30), running(30), {}, running(9)}, next)
	queue[4].Reservation = next[4]
	assert.Equal(t, []int{1, 1, 0, 0, 5}, Choose(queue, 3, 512).Tokens, "the third sits out, and keeps its memory")
}

func TestALongPromptLetsOthersGoOn(t *testing.T) {
	queue := []Request{
		{Tokens: 5000, Reservation: running(5000)}, {Tokens: 8, Cached: 7, HasRun: true, Reservation: running(10)},
		{Tokens: 9, Reservation: running(10)}, {Tokens: 9},
	}
	assert.Equal(t, Batch{[]int{sharedPassTokens - 9, 1, 9, 0}, true}, Choose(queue, 9, 512))
	assert.Equal(t, Batch{[]int{512}, true}, Choose(queue[:1], 9, 512))
	assert.Equal(t, Batch{[]int{1}, false}, Choose(queue[1:2], 9, 512))

	short := Request{Tokens: 40, Reservation: running(40)}
	queue = []Request{short, short, short, {Scope: "b", Tokens: 900, Reservation: running(900)}}
	assert.Equal(t, []int{40, 10, 0, 50}, Choose(queue, 9, 100).Tokens, "scopes share the prompts' tokens")
}

// A simulation runs passes as the runner does.
type simulation struct {
	budget Budget
	queue  []Request
	read   int // tokens, with those that were read again
}

func (s *simulation) pass(t *testing.T) {
	var bytes int64
	for i, reservation := range Reserve(s.queue, s.budget) {
		if s.queue[i].IsRunning() && !reservation.IsRunning() {
			s.queue[i].Cached, s.queue[i].HasRun, s.queue[i].HasYielded = 0, false, true
		}
		s.queue[i].Reservation = reservation
		bytes += reservation.Bytes
	}
	require.LessOrEqual(t, bytes, s.budget.Bytes)
	places := 0
	for i, tokens := range Choose(s.queue, s.budget.Parallel, 64).Tokens {
		r := &s.queue[i]
		r.Waited++
		if tokens == 0 {
			continue
		}
		places++
		s.read += tokens
		r.Cached += tokens
		r.HasRun, r.Waited = true, 0
		require.LessOrEqual(t, r.Cached, r.MaxTokens)
		if r.Cached == r.Tokens {
			r.Tokens++
			r.Turn = max(r.Turn-1, 0)
		}
	}
	require.True(t, places > 0 && places <= s.budget.Parallel)
	s.queue = slices.DeleteFunc(s.queue, func(r Request) bool { return r.Tokens > r.Limit })
}

func TestEveryRequestEndsWithinTheBudget(t *testing.T) {
	for _, scopes := range []int{1, 3, 40} {
		random, s, needed := rand.New(rand.NewPCG(1, 1)), simulation{budget: budgetOf(300, 5)}, 0
		for range 100 {
			tokens := 1 + random.IntN(100)
			s.queue = append(s.queue,
				Request{Scope: fmt.Sprint(random.IntN(scopes)), Tokens: tokens, Limit: tokens + random.IntN(150)})
			needed += s.queue[len(s.queue)-1].Limit
		}
		for passes := 0; len(s.queue) > 0; passes++ {
			require.Less(t, passes, needed)
			s.pass(t)
		}
		assert.Less(t, s.read, 3*needed, "%d scopes read too much again", scopes)
	}
}

func TestARequestThatNeedsAllTheMemoryGetsItsTurn(t *testing.T) {
	s := simulation{budget: budgetOf(300, 5)}
	s.queue = []Request{{Scope: "small", Tokens: 5, Limit: 40}, {Scope: "large", Tokens: 295, Limit: 300}}
	for passes := 0; slices.ContainsFunc(s.queue, func(r Request) bool { return r.Scope == "large" }); passes++ {
		require.Less(t, passes, 2*turnPasses)
		if passes%10 == 0 {
			s.queue = append(s.queue, Request{Scope: "small", Tokens: 5, Limit: 40})
		}
		s.pass(t)
	}
}
