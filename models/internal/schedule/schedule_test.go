package schedule

import (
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

func running(tokens int) Reservation { return Reservation{tokens, int64(tokens)} }

func TestRequestsAreAdmittedInOrderWhileTheyFit(t *testing.T) {
	queue := []Request{
		{Tokens: 5, Limit: 30, IsBounded: true}, {Tokens: 15, Limit: 99},
		{Tokens: 5, Limit: 60, IsBounded: true}, {Tokens: 1, Limit: 1, IsBounded: true},
	}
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

func TestALongPromptLetsOthersGoOn(t *testing.T) {
	queue := []Request{
		{Tokens: 5000, Reservation: running(5000)}, {Tokens: 8, Cached: 7, HasRun: true, Reservation: running(10)},
		{Tokens: 9, Reservation: running(10)}, {Tokens: 9},
	}
	assert.Equal(t, Batch{[]int{sharedPassTokens - 9, 1, 9, 0}, true}, Choose(queue, 512))
	assert.Equal(t, Batch{[]int{512}, true}, Choose(queue[:1], 512))
	assert.Equal(t, Batch{[]int{1}, false}, Choose(queue[1:2], 512))
}

func TestEveryRequestEndsWithinTheBudget(t *testing.T) {
	random, budget := rand.New(rand.NewPCG(1, 1)), budgetOf(300, 5)
	var queue []Request
	for range 200 {
		tokens := 1 + random.IntN(100)
		queue = append(queue, Request{Tokens: tokens, Limit: tokens + random.IntN(150), IsBounded: random.IntN(2) == 0})
	}
	for passes := 0; len(queue) > 0; passes++ {
		require.Less(t, passes, 200*250)
		var bytes int64
		for i, reservation := range Reserve(queue, budget) {
			if !reservation.IsRunning() {
				queue[i].Cached, queue[i].HasRun = 0, false
			}
			require.True(t, !reservation.IsRunning() || i == 0 || i < budget.Parallel && queue[i-1].IsRunning())
			queue[i].Reservation = reservation
			bytes += reservation.Bytes
		}
		require.LessOrEqual(t, bytes, budget.Bytes)
		for i, tokens := range Choose(queue, 64).Tokens {
			r := &queue[i]
			r.Cached += tokens
			r.HasRun = r.HasRun || tokens > 0
			require.LessOrEqual(t, r.Cached, r.MaxTokens)
			if r.Cached == r.Tokens {
				r.Tokens++
			}
		}
		queue = slices.DeleteFunc(queue, func(r Request) bool { return r.Tokens > r.Limit })
	}
}
