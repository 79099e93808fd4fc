package loadgen

import (
	"context"
	"fmt"
	"iter"
	"math"
	"math/rand/v2"
	"time"
)

func (t *Test) issueAll() {
	switch t.settings.Scenario {
	case Server:
		t.issueScheduled(0, 1)
	case Offline:
		t.issue(0, 0, 0)
	default:
		t.issueBackToBack()
	}
}

func (t *Test) issue(id int, scheduled, now time.Duration) {
	t.records.at(id).issue(now - scheduled)
	t.lastIssue.Store(int64(now))
	t.outstanding.Add(1)
	t.system.Issue(Query{ID: id, Samples: t.settings.SamplesPerQuery, test: t, scheduled: scheduled})
}

func (t *Test) issueBackToBack() {
	for id := 0; t.over.Err() == nil && (id == 0 || !t.settings.enough(id, time.Duration(t.lastIssue.Load()))); id++ {
		now := time.Since(t.start)
		t.issue(id, now, now)
		select {
		case <-t.drained:
		case <-t.over.Done():
		}
	}
}

// longestGap bounds the time between arrivals, in means: −ln(2⁻⁵³).
const longestGap = 37

// schedule yields Server's queries and their times: a Poisson process that depends only on the settings.
func (s *Settings) schedule() iter.Seq2[int, time.Duration] {
	return func(yield func(int, time.Duration) bool) {
		random, seconds := rand.NewPCG(s.Seed, 0), 0.0
		for id := 0; ; id++ {
			uniform := float64(random.Uint64()>>11+1) / (1 << 53)
			seconds -= math.Log(uniform) / s.TargetQPS
			at := time.Duration(seconds * float64(time.Second))
			if s.MaxDuration > 0 && at > s.MaxDuration || !yield(id, at) || s.enough(id+1, at) {
				return
			}
		}
	}
}

// endsAtMaxDuration reports whether a schedule with this last query was cut off there. It has none if id is -1.
func (s *Settings) endsAtMaxDuration(id int, at time.Duration) bool {
	return id < 0 || !s.enough(id+1, at)
}

// issueScheduled issues one thread's share. Every thread walks the whole schedule, so none is stored.
func (t *Test) issueScheduled(thread, threads int) {
	patience, backlog := t.settings.patience(), t.settings.maxOutstanding()
	last, lastAt := -1, time.Duration(0)
	for id, at := range t.settings.schedule() {
		last, lastAt = id, at
		if id%threads != thread {
			continue
		}
		now := time.Since(t.start)
		if now < at {
			t.sleep(t.over, at-now)
			now = time.Since(t.start)
		}
		if now-at > patience {
			t.abort(fmt.Sprintf("the system is overloaded: Issue takes so long that the schedule fell %v behind", patience))
		} else if t.outstanding.Load() >= backlog {
			t.abort(fmt.Sprintf("the system is overloaded: %d queries were waiting at once", backlog))
		}
		if t.over.Err() != nil {
			return
		}
		t.issue(id, at, now)
	}
	if t.settings.endsAtMaxDuration(last, lastAt) {
		sleep(t.over, t.settings.MaxDuration-time.Since(t.start))
	}
}

// sleep waits on Go's timers.
func sleep(ctx context.Context, d time.Duration) {
	if d <= 0 {
		return
	}
	timer := time.NewTimer(d)
	defer timer.Stop()
	select {
	case <-timer.C:
	case <-ctx.Done():
	}
}

// sleepPrecisely is for waits whose lateness counts as the system's latency. An
// idle Go process on Linux wakes its timers up to a millisecond late, and the
// kernel's own sleep about 60 µs late, so each covers less of the wait than the last.
func sleepPrecisely(ctx context.Context, d time.Duration) {
	const timerSlack, kernelSlack = 1500 * time.Microsecond, 70 * time.Microsecond
	const spins = 5000 // bounded, since a fake clock stands still
	end := time.Now().Add(d)
	sleep(ctx, d-timerSlack)
	if ctx.Err() != nil {
		return
	}
	sleepInKernel(time.Until(end) - kernelSlack)
	for range spins {
		if time.Until(end) <= 0 {
			return
		}
	}
	sleep(ctx, time.Until(end))
}
