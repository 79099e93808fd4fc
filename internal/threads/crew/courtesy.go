package crew

import (
	"runtime"
	"time"
)

const (
	// courtesyWork, in multiply-adds, is about 20 µs between looks at the clock.
	courtesyWork = 1 << 20
	// After giving way, a thread works for courtesyRatio times as long as that took, within these bounds.
	// If others kept it waiting for longer still, it takes as long as they did, up to where the runtime preempts it.
	courtesyRatio               = 64
	shortestSpell, longestSpell = 100 * time.Microsecond, time.Millisecond
	runtimeSlice                = 10 * time.Millisecond
)

// Courtesy lets other goroutines run during a long call, which may fill every GOMAXPROCS
// slot. Its zero value is ready, and one goroutine at a time may use it.
type Courtesy struct {
	work int
	next time.Duration
}

// Spend counts multiply-adds, and gives way now and then.
func (c *Courtesy) Spend(work int) {
	c.work += work
	if c.work >= courtesyWork {
		c.giveWay()
	}
}

func (c *Courtesy) giveWay() {
	c.work = 0
	before := time.Since(processStart)
	if before < c.next {
		return
	}
	runtime.Gosched()
	after := time.Since(processStart)
	took := after - before
	c.next = after + max(shortestSpell, min(courtesyRatio*took, longestSpell), min(took, runtimeSlice))
}
