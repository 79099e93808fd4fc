// Package waits keeps nested loops and steps from deadlocking, by one rule: a
// wait that closes a cycle is not made.
//
// A goroutine that has waited a while for other code of the user's says which
// goroutines run that code. If that leads back to itself, one wait of the cycle ends early.
package waits

import (
	"bytes"
	"cmp"
	"fmt"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"
)

// Goroutine identifies a goroutine. No goroutine has the zero value.
type Goroutine uint64

// Self returns the caller's identity. It takes microseconds.
func Self() Goroutine {
	var trace [32]byte // "goroutine 123 [running]:"
	id, _ := strconv.ParseUint(string(bytes.Fields(trace[:runtime.Stack(trace[:], false)])[1]), 10, 64)
	return Goroutine(id)
}

// Grace is how long a wait goes on before it is declared, so that short ones cost nothing.
const Grace = time.Millisecond

// Kind is how readily a wait ends early. A cycle loses its wait of the highest kind.
type Kind uint8

// The kinds.
const (
	Fixed     Kind = iota // for work that has begun
	Refusable             // for a queue: the caller can return an error
	Avoidable             // for a pool's threads: the caller can use a spare one
)

// A Wait is one goroutine's, from Declare to End.
type Wait struct {
	// Cycle gets an error that names the cycle, if this wait must end early.
	Cycle chan error

	waiter Goroutine
	kind   Kind
	what   string
	on     func() []Goroutine
}

var (
	mu       sync.Mutex
	declared = map[Goroutine]*Wait{}
)

// Declare records that the caller waits for the goroutines that on returns at any time.
func Declare(kind Kind, what string, on func() []Goroutine) *Wait {
	w := &Wait{Cycle: make(chan error, 1), waiter: Self(), kind: kind, what: what, on: on}
	mu.Lock()
	defer mu.Unlock()
	declared[w.waiter] = w
	// There was no cycle before, so any that there is now goes through w.
	for declared[w.waiter] == w {
		cycle := w.pathTo(w, map[*Wait]bool{})
		if cycle == nil {
			break
		}
		loser := slices.MaxFunc(cycle, func(a, b *Wait) int { return cmp.Compare(a.kind, b.kind) })
		delete(declared, loser.waiter)
		loser.Cycle <- describe(cycle)
	}
	return w
}

// End withdraws the wait.
func (w *Wait) End() {
	mu.Lock()
	defer mu.Unlock()
	delete(declared, w.waiter)
}

// pathTo returns the waits from w up to, but without, target. It is nil if none leads there.
func (w *Wait) pathTo(target *Wait, seen map[*Wait]bool) []*Wait {
	seen[w] = true
	for _, id := range w.on() {
		switch next := declared[id]; {
		case next == target:
			return []*Wait{w}
		case next != nil && !seen[next]:
			if rest := next.pathTo(target, seen); rest != nil {
				return append([]*Wait{w}, rest...)
			}
		}
	}
	return nil
}

func describe(cycle []*Wait) error {
	var links []string
	for _, w := range cycle {
		links = append(links, fmt.Sprintf("goroutine %d waits for %s", w.waiter, w.what))
	}
	return fmt.Errorf("pool: a cycle of waits would never end: %s, which leads back to the first", strings.Join(links, "; "))
}

// Acquire takes a place in a semaphore, whose holders on lists. It reports false if waiting would close a cycle.
func Acquire(places chan struct{}, what string, on func() []Goroutine) bool {
	select {
	case places <- struct{}{}:
		return true
	case <-time.After(Grace):
	}
	w := Declare(Avoidable, what, on)
	defer w.End()
	select {
	case places <- struct{}{}:
		return true
	case <-w.Cycle:
		return false
	}
}
