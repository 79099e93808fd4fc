package schedule

import (
	"maps"
	"slices"
)

// A Reservation is the memory that a request may use. One that waits has none.
type Reservation struct {
	MaxTokens int
	Bytes     int64
	// Turn counts the tokens that it may still make before another scope can take its memory.
	Turn int
}

// IsRunning reports whether the request has been admitted.
func (r Reservation) IsRunning() bool { return r.MaxTokens > 0 }

// A Budget is what running requests share.
type Budget struct {
	Bytes    int64 // which a request may pass only while it runs alone
	Parallel int
	Cost     func(tokens int) int64
	// A request reserves whole blocks as it grows, with room for some guesses.
	BlockTokens, Guesses int
}

// turnPasses is how long a request that needs more than its scope's share of the memory waits, and how many tokens it
// may then make. That is long enough to repay reading its text again.
const turnPasses = 512

func (b Budget) wantedBy(r Request) Reservation {
	blocks := (r.Tokens+b.Guesses)/b.BlockTokens + 1
	if tokens := min(r.Limit, blocks*b.BlockTokens); tokens != r.MaxTokens {
		return Reservation{tokens, max(r.Bytes, b.Cost(tokens)), r.Turn}
	}
	return r.Reservation
}

// A ledger is who holds what.
type ledger struct {
	Budget
	queue   []Request
	next    []Reservation
	held    map[string]int64 // by scope
	total   int64
	mayJoin map[string]bool // false for a scope that has had to yield, or whose next request does not fit
}

// Reserve returns each request's reservation for the next pass.
//
// Running requests grow first, and then waiting ones are admitted in turn. If the budget is spent, the scope that holds
// the most yields its youngest request, which goes back to waiting and later reads its text again.
func Reserve(queue []Request, b Budget) []Reservation {
	l := &ledger{Budget: b, queue: queue, next: make([]Reservation, len(queue))}
	l.held, l.mayJoin = map[string]int64{}, map[string]bool{}
	for i, r := range queue {
		l.set(i, r.Reservation)
		l.mayJoin[r.Scope] = true
	}
	order := inTurn(queue)
	for _, i := range order {
		if l.next[i].IsRunning() {
			l.grow(i)
		}
	}
	places := b.Parallel
	for _, i := range order {
		if scope := queue[i].Scope; places > 0 && !l.next[i].IsRunning() && l.mayJoin[scope] {
			l.mayJoin[scope] = l.admit(i)
		}
		if l.next[i].IsRunning() {
			places--
		}
	}
	return l.next
}

func (l *ledger) set(i int, r Reservation) {
	l.held[l.queue[i].Scope] += r.Bytes - l.next[i].Bytes
	l.total += r.Bytes - l.next[i].Bytes
	l.next[i] = r
}

func (l *ledger) preempt(i int) {
	l.set(i, Reservation{})
	l.mayJoin[l.queue[i].Scope] = false
}

// fits reports whether all fit the budget, or one request is alone.
func (l *ledger) fits(i int) bool { return l.total <= l.Bytes || l.total == l.next[i].Bytes }

// victim returns the youngest running request of the scope that holds the most, if that is over a floor, or else −1.
func (l *ledger) victim(floor int64, isSpared func(i int) bool) int {
	found := -1
	for i := range slices.Backward(l.queue) {
		if held := l.held[l.queue[i].Scope]; held > floor && l.next[i].IsRunning() && !isSpared(i) {
			found, floor = i, held
		}
	}
	return found
}

func (l *ledger) grow(i int) {
	l.set(i, l.wantedBy(l.queue[i]))
	isSpared := func(other int) bool { return l.next[other].Turn > 0 }
	for l.next[i].IsRunning() && !l.fits(i) {
		victim := l.victim(0, isSpared)
		if victim < 0 {
			victim = i
		}
		l.preempt(victim)
	}
}

// admit takes memory from other scopes that hold more than its own then would, or from any if it is overdue.
// It changes nothing if that is not enough.
func (l *ledger) admit(i int) bool {
	r := l.queue[i]
	isOverdue := r.Waited >= turnPasses && l.held[r.Scope] == 0
	wanted := l.wantedBy(r)
	if l.total+wanted.Bytes <= l.Bytes {
		l.set(i, wanted)
		return true
	}
	trial := *l
	trial.next, trial.held, trial.mayJoin = slices.Clone(l.next), maps.Clone(l.held), maps.Clone(l.mayJoin)
	floor := l.held[r.Scope] + wanted.Bytes
	if isOverdue {
		wanted.Turn, floor = turnPasses, 0
	}
	// Only a newcomer may take a scope's last request, or scopes would keep swapping.
	mayTakeLast := isOverdue || l.held[r.Scope] == 0 && !r.HasYielded
	trial.set(i, wanted)
	for !trial.fits(i) {
		victim := trial.victim(floor, func(other int) bool {
			isLast := trial.held[l.queue[other].Scope] == trial.next[other].Bytes
			return l.queue[other].Scope == r.Scope || trial.next[other].Turn > 0 || isLast && !mayTakeLast
		})
		if victim < 0 {
			return false
		}
		trial.preempt(victim)
	}
	*l = trial
	return true
}
