// Package schedule decides who is in the next pass. Its functions depend only on the queue and the budget.
package schedule

import (
	"cmp"
	"slices"
)

// A Request is what the scheduler knows of one. A queue has them from the oldest.
type Request struct {
	Tokens int // that it has: its prompt, and its answer so far
	Cached int // of those, in its state
	Limit  int // the most that its state can come to hold
	// IsBounded says that it has set its own limit. It then reserves all at once, and so never has to yield.
	IsBounded bool
	HasRun    bool // since it was admitted
	Reservation
}

// A Reservation is the memory that a request may use. One that waits has none.
type Reservation struct {
	MaxTokens int
	Bytes     int64
}

// IsRunning reports whether the request has been admitted.
func (r Reservation) IsRunning() bool { return r.MaxTokens > 0 }

// A Budget is what running requests share.
type Budget struct {
	Bytes    int64 // which a request may pass only while it runs alone
	Parallel int
	Cost     func(tokens int) int64
	// A request with no limit of its own reserves whole blocks, with room for some guesses.
	BlockTokens, Guesses int
}

func (b Budget) wantedBy(r Request) Reservation {
	tokens := r.Limit
	if !r.IsBounded {
		blocks := (r.Tokens+b.Guesses)/b.BlockTokens + 1
		tokens = min(tokens, blocks*b.BlockTokens)
	}
	if tokens == r.MaxTokens {
		return r.Reservation
	}
	return Reservation{tokens, max(r.Bytes, b.Cost(tokens))}
}

// Reserve returns each request's reservation for the next pass.
//
// Running requests grow first. If the budget is spent, the youngest is preempted: it goes back to waiting, and later
// reads its text again. Otherwise waiting requests are admitted, in order.
func Reserve(queue []Request, b Budget) []Reservation {
	next := make([]Reservation, len(queue))
	running, total := 0, int64(0)
	for running < len(queue) && queue[running].IsRunning() {
		next[running] = queue[running].Reservation
		total += next[running].Bytes
		running++
	}
	hasPreempted := false
	for i := 0; i < len(queue) && i < b.Parallel && (i < running || !hasPreempted); i++ {
		wanted := b.wantedBy(queue[i])
		fits := func() bool { return total-next[i].Bytes+wanted.Bytes <= b.Bytes || i == 0 && running <= 1 }
		for i < running && !fits() {
			running--
			total -= next[running].Bytes
			next[running] = Reservation{}
			hasPreempted = true
		}
		if i >= running && (hasPreempted || !fits()) {
			break
		}
		total += wanted.Bytes - next[i].Bytes
		next[i] = wanted
		running = max(running, i+1)
	}
	return next
}

// sharedPassTokens bounds the prompts' tokens in a pass while others wait for their next token.
// It still keeps the layers near their best.
const sharedPassTokens = 128

// A Batch is one pass.
type Batch struct {
	Tokens       []int // for each request, how many of its own it has in the pass
	ReadsPrompts bool
}

// Choose gives a token to each running request that waits for one, and shares up to so many among the prompts, from
// the shortest. The oldest prompt always has a share.
func Choose(queue []Request, passTokens int) Batch {
	batch := Batch{Tokens: make([]int, len(queue))}
	unread := func(i int) int { return queue[i].Tokens - queue[i].Cached }
	var prompts []int
	left := passTokens
	for i, r := range queue {
		switch {
		case !r.IsRunning():
		case r.HasRun && unread(i) == 1:
			batch.Tokens[i] = 1
			left = min(left, sharedPassTokens)
		default:
			prompts = append(prompts, i)
		}
	}
	if len(prompts) == 0 {
		return batch
	}
	batch.ReadsPrompts = true
	oldest, oldestShare := prompts[0], left/4
	left -= oldestShare
	slices.SortStableFunc(prompts, func(a, b int) int { return cmp.Compare(unread(a), unread(b)) })
	for _, i := range prompts {
		if i == oldest {
			left += oldestShare
		}
		batch.Tokens[i] = min(unread(i), left)
		left -= batch.Tokens[i]
	}
	return batch
}
