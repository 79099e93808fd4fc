package crew

import (
	"runtime"
	"time"
)

const (
	// courtesyWork, in multiply-adds, is about 20 µs between looks at the clock.
	courtesyWork = 1 << 20
	// After giving way, a thread works for courtesyRatio times as long as that took, within
	// these bounds. The runtime itself preempts at the upper one.
	courtesyRatio               = 64
	shortestStint, longestStint = 100 * time.Microsecond, 10 * time.Millisecond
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
	if before := time.Since(processStart); before >= c.next {
		runtime.Gosched()
		after := time.Since(processStart)
		c.next = after + min(max(courtesyRatio*(after-before), shortestStint), longestStint)
	}
}
