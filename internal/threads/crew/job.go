package crew

import (
	"math"
	"math/bits"
	"sync/atomic"
	"time"

	"github.com/packmul/packmul/internal/threads/waits"
)

// A loop is what a caller asks for: the items from first up to n.
type loop struct {
	first, n int
	threads  int // the crew's first so many may work on it
	body     func(i, worker int)
	mayWait  bool    // whether the body is the user's
	cost     float64 // in multiply-adds, or 0 if it is not known
}

// alone runs a whole loop on the calling goroutine.
func (l loop) alone() (err error) {
	defer Catch(&err)
	for i := l.first; i < l.n; i++ {
		l.body(i, 0)
	}
	return nil
}

// A job is an open loop. It has a seat for each value of worker, and a thread must hold one to
// read the loop. So a thread that is slow to wake holds nobody up, and cannot stray into the next loop.
type job struct {
	loop
	place       uint64 // its bit on the board
	width       int    // seats
	each, extra int    // items for each seat, and seats that have one more
	base        uint64 // where the seats' counts start, so that opening need not reset them
	isWaiting   bool   // whether its caller must wait for a thread
	shape       atomic.Uint64
	due         atomic.Int64 // threads serve the earliest first
	err         atomic.Pointer[error]

	groupSeats int
	groups     []seatGroup
	seats      []seat

	bells   [2]*bell      // for a caller that closes it, and for a locked thread that does
	drained chan struct{} // tells a caller who waits for a thread that none is needed any more
	timer   *time.Timer
}

// A seatGroup is about √threads seats. So no thread reads more than so many cache lines
// to find work or to close a loop, and no more than so many threads write to one.
type seatGroup struct {
	free atomic.Uint64 // seats that may be taken: none while the job is closed
	left atomic.Uint64 // seats whose runs have items left
	_    [48]byte
}

// A seat has a run of items. Taking that in order keeps a worker on adjacent memory,
// and on the same memory in every call. When it is through, it takes from the others.
type seat struct {
	count    atomic.Uint64 // the job's base, plus the items taken; anything lower is none
	occupant atomic.Uint64 // its goroutine, in a loop that may wait
	_        [48]byte
}

func newJob(place uint64, threads int) *job {
	const leastGroupSeats = 8
	j := &job{place: place, groupSeats: max(leastGroupSeats, int(math.Ceil(math.Sqrt(float64(threads)))))}
	j.groups, j.seats = make([]seatGroup, (threads+j.groupSeats-1)/j.groupSeats), make([]seat, threads)
	j.bells, j.drained = [2]*bell{newBell(false), newBell(true)}, make(chan struct{}, 1)
	j.timer = time.NewTimer(waits.Grace)
	j.timer.Stop()
	return j
}

// open publishes a loop. Unless it is isWaiting, the caller holds seat 0.
func (j *job) open(l loop, isWaiting bool) {
	j.base += uint64(j.each) + 1
	if j.base > math.MaxInt64/2 {
		clear(j.seats)
		j.base = 0
	}
	items := l.n - l.first
	j.loop, j.width, j.isWaiting = l, min(items, l.threads), isWaiting
	j.each, j.extra = items/j.width, items%j.width
	j.publishLimits()
	j.due.Store(int64(time.Since(processStart) + l.grace()))
	for b := 0; b*j.groupSeats < j.width; b++ {
		j.groups[b].left.Store(j.seatsOn(b))
	}
	for b := 0; b*j.groupSeats < j.width; b++ {
		free := j.seatsOn(b)
		if b == 0 && j.keepsFirstSeat() {
			free--
		}
		j.groups[b].free.Store(free)
	}
}

// keepsFirstSeat is false where the loop's leader, once there is one, could safely wait for that seat.
func (j *job) keepsFirstSeat() bool { return !j.isWaiting || j.mayWait && j.n-j.first > 1 }

func (j *job) seatsOn(seatGroup int) uint64 {
	return 1<<min(j.groupSeats, j.width-seatGroup*j.groupSeats) - 1
}

// limits is what a thread may read without a seat. It may then be that of the job's last loop.
type limits struct {
	width, threads int
	mayWait        bool
}

func (j *job) publishLimits() {
	shape := uint64(j.width)<<32 | uint64(j.threads)<<1
	if j.mayWait {
		shape++
	}
	if j.shape.Load() != shape {
		j.shape.Store(shape)
	}
}

func (j *job) limits() limits {
	shape := j.shape.Load()
	return limits{int(shape >> 32), int(uint32(shape) >> 1), shape&1 != 0}
}

// find returns a seat that has its bit in one of the groups' masks, or -1. It looks from a given seat on.
func (j *job) find(from int, mask func(*seatGroup) uint64) int {
	width := j.limits().width
	if from >= width {
		from = 0
	}
	first, place := 0, from
	if from >= j.groupSeats {
		first, place = from/j.groupSeats, from%j.groupSeats
	}
	for b := first; ; {
		found := mask(&j.groups[b])
		if found != 0 {
			return b*j.groupSeats + (place+bits.TrailingZeros64(bits.RotateLeft64(found, -place)))%64
		}
		b++
		if b*j.groupSeats >= width {
			b = 0
		}
		if b == first {
			return -1
		}
	}
}

func freeSeats(b *seatGroup) uint64 { return b.free.Load() }

func seatsWithItems(b *seatGroup) uint64 { return b.left.Load() }

func (j *job) hasWork() bool { return j.find(0, seatsWithItems) >= 0 }

func (j *job) groupOf(seat int) (b *seatGroup, bit uint64) {
	if seat < j.groupSeats {
		return &j.groups[0], 1 << seat
	}
	return &j.groups[seat/j.groupSeats], 1 << (seat % j.groupSeats)
}

// sit takes a seat, if it is free.
func (j *job) sit(seat int) bool {
	b, bit := j.groupOf(seat)
	return b.free.And(^bit)&bit != 0
}

// leave gives a seat up. After that, the job may be another loop's at any time.
func (j *job) leave(seat int) {
	tellCaller := j.isWaiting && !j.hasWork()
	if j.mayWait {
		j.seats[seat].occupant.Store(0)
	}
	b, bit := j.groupOf(seat)
	b.free.Or(bit)
	j.bells[0].ring()
	j.bells[1].ring()
	if tellCaller {
		select {
		case j.drained <- struct{}{}:
		default:
		}
	}
}

// claim takes the next item of a seat's run. It returns -1 if there is none.
func (j *job) claim(seat int) int {
	count, length := &j.seats[seat].count, j.each
	if seat < j.extra {
		length++
	}
	for {
		old := count.Load()
		taken := int(max(old, j.base) - j.base)
		if taken < length && !count.CompareAndSwap(old, j.base+uint64(taken)+1) {
			continue
		}
		if taken+1 >= length {
			b, bit := j.groupOf(seat)
			b.left.And(^bit)
		}
		if taken == length {
			return -1
		}
		return j.first + seat*j.each + min(seat, j.extra) + taken
	}
}

// work runs items from a seat. It stops when none is left, or when another loop should have its turn.
func (j *job) work(seat int, turns *timeSlice) {
	returned := false
	defer func() {
		if !returned {
			j.fail(failure(recover()))
		}
	}()
	for run := j.find(seat, seatsWithItems); run >= 0; run = j.find(run, seatsWithItems) {
		item := j.claim(run)
		if item < 0 {
			continue
		}
		j.body(item, seat)
		if turns != nil && turns.isOver(j) {
			break
		}
	}
	returned = true
}

// fail keeps the first error, and drops the items that nobody has begun.
func (j *job) fail(err error) {
	j.err.CompareAndSwap(nil, &err)
	for b := range j.groups {
		j.groups[b].left.Store(0)
	}
}

// close waits for the threads that hold a seat, and returns the loop's error. Nothing may be left to claim.
func (j *job) close(t *Thread, p patience) error {
	bell := j.bells[0]
	if t != nil {
		bell = j.bells[1]
	}
	for b := 0; b*j.groupSeats < j.width; b++ {
		free, all := &j.groups[b].free, j.seatsOn(b)
		if b == 0 && j.keepsFirstSeat() {
			all--
		}
		empty := func() bool { return free.Load() == all }
		for !free.CompareAndSwap(all, 0) {
			if j.mayWait {
				bell.awaitUser(empty, p, "the bodies of its For", j)
			} else {
				bell.await(empty, p, nil)
			}
		}
	}
	j.body = nil
	if j.err.Load() != nil {
		return *j.err.Swap(nil)
	}
	return nil
}

// awaited lists the goroutines that close waits for.
func (j *job) awaited() (ids []waits.Goroutine) {
	for i := range j.seats {
		ids = append(ids, waits.Goroutine(j.seats[i].occupant.Load()))
	}
	return ids
}
