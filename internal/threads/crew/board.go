package crew

import (
	"math"
	"math/bits"
	"sync/atomic"
	"time"
)

// A board has a crew's open loops. Its jobs are made at first need, and reused.
type board struct {
	used atomic.Uint64 // a bit for each job that a caller has
	_    linePad
	jobs [64]atomic.Pointer[job]
}

// open posts a loop, and wakes helpers for it. It returns nil if the board is full.
func (c *Crew) open(l loop, unled bool) *job {
	for used := c.board.used.Load(); used != math.MaxUint64; used = c.board.used.Load() {
		index := bits.TrailingZeros64(^used)
		if !c.board.used.CompareAndSwap(used, used|1<<index) {
			continue
		}
		j := c.board.jobs[index].Load()
		if j == nil {
			j = newJob(1<<index, c.config.Threads)
			c.board.jobs[index].Store(j)
		}
		j.open(l, unled)
		c.recruit(j)
		return j
	}
	return nil
}

// close ends a job that has nothing left to claim. t is the caller's locked thread, or nil.
func (c *Crew) close(j *job, t *Thread) error {
	defer c.board.used.And(^j.place)
	return j.close(t, c.patience(forHelpers))
}

// helpersFor returns how many of the crew's threads may join a job. A lone
// loop has the thread of each seat, and the others would only get in their way.
func (b *board) helpersFor(j *job) int {
	width, threads := j.limits()
	if b.used.Load() != j.place {
		return threads
	}
	return width
}

// next returns a job that has work and a seat for a worker, or nil. It takes them in turn, from the one after a place.
func (b *board) next(worker int, after, except uint64) (j *job, seat int) {
	first := bits.Len64(after)
	for used := bits.RotateLeft64(b.used.Load()&^except, -first); used != 0; used &= used - 1 {
		j = b.jobs[(first+bits.TrailingZeros64(used))%len(b.jobs)].Load()
		if j == nil || worker >= b.helpersFor(j) || !j.hasWork() {
			continue
		}
		seat = j.find(worker, freeSeats)
		if seat >= 0 {
			return j, seat
		}
	}
	return nil, 0
}

// stintLength is long enough that changing loops costs little, and short beside a long call.
const stintLength = 250 * time.Microsecond

// A stint is a thread's stay in one loop. While others want a thread, it goes round them all.
type stint struct {
	board  *board
	worker int
	since  time.Duration // when it began, or 0 if no other loop was open then
}

func (s *stint) isOver(j *job) bool {
	if s.board.used.Load() == j.place {
		return false
	}
	now := time.Since(processStart)
	if now-s.since < stintLength {
		return false
	}
	s.since = now
	other, _ := s.board.next(s.worker, j.place, j.place)
	return other != nil
}

// assist works on a job for a stint, from a seat that the thread has just taken.
func (c *Crew) assist(t *Thread, j *job, seat, worker int) {
	defer j.leave(seat)
	if j.mayWait {
		j.seats[seat].occupant.Store(uint64(t.goroutine))
	}
	turns := stint{board: &c.board, worker: worker}
	if c.board.used.Load() != j.place {
		turns.since = time.Since(processStart)
	}
	c.recruit(j)
	j.work(seat, &turns)
}
