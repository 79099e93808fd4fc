package pool

import (
	"sync"

	"github.com/packmul/packmul/internal/threads/crew"
)

// Serial returns the pool that has no threads: each caller does its own work, on its own goroutine, whatever is
// reserved. It suits the bodies of a loop that already keeps every core busy. Pause and Close do nothing to it.
func Serial() *Pool { return serialPool() }

var serialPool = sync.OnceValue(func() *Pool {
	p := start(crew.Config{Threads: 1, Poll: defaultPoll})
	p.isShared = true
	return p
})
