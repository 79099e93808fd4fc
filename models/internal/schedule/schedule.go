// Package schedule decides who is in the next pass. Its functions depend only on the queue and the budget.
//
// Scopes take turns, and within a scope the oldest request comes first. A scope that is alone gets everything.
package schedule

import (
	"cmp"
	"slices"
)

// A Request is what the scheduler knows of one. A queue has them from the oldest.
type Request struct {
	Scope  string
	Tokens int  // that it has: its prompt, and its answer so far
	Cached int  // of those, in its state
	Limit  int  // the most that its state can come to hold
	HasRun bool // since it was admitted
	Waited int  // the passes since it was last in one, or since it came
	// HasYielded says that it has once given its memory back.
	HasYielded bool
	Reservation
}

// inTurn returns the places in the queue, with each scope's first request before any scope's second, and so on.
// Among equals, the one that has waited longest comes first.
func inTurn(queue []Request) []int {
	order, ranks, counts := make([]int, len(queue)), make([]int, len(queue)), map[string]int{}
	for i, r := range queue {
		order[i] = i
		ranks[i] = counts[r.Scope]
		counts[r.Scope]++
	}
	slices.SortStableFunc(order, func(a, b int) int {
		return cmp.Or(cmp.Compare(ranks[a], ranks[b]), cmp.Compare(queue[b].Waited, queue[a].Waited))
	})
	return order
}

// sharedPassTokens bounds the prompts' tokens in a pass while others wait for their next token.
// It still keeps the layers near their best.
const sharedPassTokens = 128

// A Batch is one pass.
type Batch struct {
	Tokens       []int // for each request, how many of its own it has in the pass
	ReadsPrompts bool
}

// Choose gives so many places to the running requests in turn. The others sit the pass out, and keep their memory.
// One that waits for its next token gets that, and the scopes share up to so many tokens among their prompts.
func Choose(queue []Request, places, passTokens int) Batch {
	batch := Batch{Tokens: make([]int, len(queue))}
	var scopes []*prompts
	left := passTokens
	for _, i := range inTurn(queue) {
		r := queue[i]
		if !r.IsRunning() || places == 0 {
			continue
		}
		places--
		if r.HasRun && r.unread() == 1 {
			batch.Tokens[i] = 1
			left = min(left, sharedPassTokens)
			continue
		}
		at := slices.IndexFunc(scopes, func(p *prompts) bool { return p.scope == r.Scope })
		if at < 0 {
			at, scopes = len(scopes), append(scopes, &prompts{scope: r.Scope})
		}
		scopes[at].places = append(scopes[at].places, i)
		scopes[at].unread += r.unread()
	}
	// What a scope with little to read leaves over goes to the others.
	slices.SortStableFunc(scopes, func(a, b *prompts) int { return cmp.Compare(a.unread, b.unread) })
	for i, p := range scopes {
		left -= p.share(queue, max(left/(len(scopes)-i), min(left, 1)), batch.Tokens)
	}
	batch.ReadsPrompts = len(scopes) > 0
	return batch
}

func (r Request) unread() int { return r.Tokens - r.Cached }

// prompts are those of one scope, from the oldest.
type prompts struct {
	scope  string
	places []int // in the queue
	unread int
}

// share gives out up to so many tokens, from the shortest prompt, and returns how many. The oldest always has some.
func (p *prompts) share(queue []Request, most int, tokens []int) int {
	oldest, oldestShare := p.places[0], most/4
	left := most - oldestShare
	slices.SortStableFunc(p.places, func(a, b int) int { return cmp.Compare(queue[a].unread(), queue[b].unread()) })
	for _, i := range p.places {
		if i == oldest {
			left += oldestShare
		}
		tokens[i] = min(queue[i].unread(), left)
		left -= tokens[i]
	}
	return most - left
}
