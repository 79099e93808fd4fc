package crew

import "time"

const (
	// sliceLength is long enough that changing loops costs little, and short beside a long call.
	sliceLength = 100 * time.Microsecond
	// A loop is due after twice the time that it takes a thread of 50 multiply-adds in a nanosecond. So calls
	// of like size are served in order, which keeps the slowest answers quick, and a far shorter one goes first.
	graceForWork = 2.0 / 50
)

// grace returns how long after it opens a loop is due.
func (l *loop) grace() time.Duration {
	return sliceLength + time.Duration(min(l.cost*graceForWork/float64(l.threads), float64(time.Hour)))
}

// A timeSlice is a thread's stay in one loop.
type timeSlice struct {
	board  *board
	worker int
	looked time.Duration // when it last looked at the other loops
}

// isOver reports whether another loop has more need of the thread.
func (s *timeSlice) isOver(j *job) bool {
	if s.board.used.Load() == j.place {
		return false
	}
	now := time.Since(processStart)
	if now-s.looked < sliceLength {
		return false
	}
	s.looked = now
	if j.cost == 0 { // loops of unknown size take turns
		j.due.Store(int64(now + sliceLength))
	}
	if s.worker >= s.board.helpersFor(j) {
		return true
	}
	other, _ := s.board.next(s.worker, j.place)
	return other != nil && other.due.Load() < j.due.Load()
}

// assist works on a job for a time slice, from a seat that the thread has just taken.
func (c *Crew) assist(t *Thread, j *job, seat, worker int) {
	defer j.leave(seat)
	if j.mayWait {
		j.seats[seat].occupant.Store(uint64(t.goroutine))
	}
	turns := timeSlice{board: &c.board, worker: worker}
	if c.board.used.Load() != j.place {
		turns.looked = time.Since(processStart)
	}
	c.recruit(j)
	j.work(seat, &turns)
}
