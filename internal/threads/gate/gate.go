// Package gate lets Close wait for the calls in flight and refuse later ones.
package gate

import (
	"sync"
	"sync/atomic"
)

const closed = 1 << 62

// Gate counts calls in flight. Its zero value is open. Unlike a read lock, it
// may be entered again from inside while Close waits: that call is refused.
type Gate struct {
	state   atomic.Int64
	closing sync.Once
	drained chan struct{}
}

// Enter reports whether the gate is open. If so, the caller must Leave.
func (g *Gate) Enter() bool {
	for {
		state := g.state.Load()
		if state&closed != 0 {
			return false
		}
		if g.state.CompareAndSwap(state, state+1) {
			return true
		}
	}
}

// Leave ends a call.
func (g *Gate) Leave() {
	if g.state.Add(-1) == closed {
		close(g.drained)
	}
}

// Close shuts the gate, waits for the calls in flight, and runs release. Later
// calls of Close wait for that and do nothing more.
func (g *Gate) Close(release func()) {
	g.closing.Do(func() {
		g.drained = make(chan struct{})
		if g.state.Add(closed) != closed {
			<-g.drained
		}
		release()
	})
}
