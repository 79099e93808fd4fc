package seqstate

import (
	"fmt"
	"math"
	"slices"

	"github.com/packmul/packmul/internal/memory/offheap"
	"github.com/packmul/packmul/linear"
	"github.com/packmul/packmul/tensor"
)

const (
	// passSnapshots are those of a pass's start, of its last settled token, and of its end.
	passSnapshots = 3
	// A memory keeps one mark, and another for each tokensForEachMark, up to mostMarks.
	mostMarks, tokensForEachMark = 5, 64
)

// A Recurrence keeps a state of so many values, and so many inputs for each tentative token.
type Recurrence struct{ Values, Inputs int }

func (r Recurrence) newMemory(tensor.DType) (memory, error) { //nolint:unparam // a Part may fail
	return &Snapshots{values: r.Values, inputs: r.Inputs}, nil
}

func (r Recurrence) cost(tensor.DType) (Cost, error) { //nolint:unparam // as above
	return func(tokens int, _ bool) int64 {
		return 4 * (int64(passSnapshots+marksFor(tokens))*int64(r.Values) + MaxTentative*int64(r.Inputs))
	}, nil
}

// Snapshots returns those of a block whose part is a Recurrence.
func (s *State) Snapshots(block int) *Snapshots {
	s.awaitTrim()
	own, _ := s.memories[block].(*Snapshots)
	return own
}

// Snapshots are a recurrence's memory. Its state cannot be run backwards, so it keeps copies from a few lengths.
// It also logs the inputs of tentative tokens, which are far smaller, and so can go back to any of those.
type Snapshots struct {
	values, inputs int // the sizes of a state, and of a token's row in the log

	length   int
	kept     []snapshot // from the shortest. The state of no tokens needs none.
	spares   []*offheap.Shared
	log      []float32 // the inputs from logStart, which has a snapshot, up to length
	logStart int
	isClosed bool
}

// A snapshot never changes, so forks share it.
type snapshot struct {
	*offheap.Shared
	length int
	isMark bool // whether it outlasts its pass
}

var errStateClosed = fmt.Errorf("the recurrence's state is closed: %w", linear.ErrClosed)

func marksFor(tokens int) int { return min(mostMarks, 1+tokens/tokensForEachMark) }

func (m *Snapshots) bytes() int64 {
	return 4 * (int64(len(m.kept)+len(m.spares))*int64(m.values) + int64(cap(m.log)))
}

// lastUpTo returns the longest snapshot of at most so many tokens. That of none has no block.
func (m *Snapshots) lastUpTo(length int) snapshot {
	for _, s := range slices.Backward(m.kept) {
		if s.length <= length {
			return s
		}
	}
	return snapshot{}
}

// Len returns the number of tokens.
func (m *Snapshots) Len() int { return m.length }

// Missed returns the inputs of the tokens after the last snapshot.
func (m *Snapshots) Missed() tensor.Matrix {
	last := m.lastUpTo(m.length).length
	if last == m.length {
		return tensor.Matrix{}
	}
	return tensor.Of(m.length-last, m.inputs, m.log[(last-m.logStart)*m.inputs:])
}

// drop lets go of some snapshots. Their blocks serve later ones, since new pages would cost more than a token.
func (m *Snapshots) drop(isUnwanted func(snapshot) bool) {
	m.kept = slices.DeleteFunc(m.kept, func(s snapshot) bool {
		isDropped := isUnwanted(s)
		if isDropped && s.IsShared() {
			s.Release()
		} else if isDropped {
			m.spares = append(m.spares, s.Shared)
		}
		return isDropped
	})
}

// BeginPass keeps only what can still be gone back to, if so many tokens are settled.
func (m *Snapshots) BeginPass(settled int) error {
	if m.isClosed {
		return errStateClosed
	}
	base := max(m.logStart, m.lastUpTo(settled).length)
	m.log = slices.Delete(m.log, 0, (base-m.logStart)*m.inputs)
	m.logStart = base
	m.drop(func(s snapshot) bool { return !s.isMark && s.length != base && s.length != m.length })
	return nil
}

// Add has the state of a length computed from the last one.
func (m *Snapshots) Add(length int, isMark bool, compute func(before, after []float32) error) error {
	last := m.lastUpTo(math.MaxInt)
	if isMark {
		m.makeRoomForMark(length)
	}
	block, err := m.newBlock()
	if err != nil {
		return err
	}
	var before []float32
	if last.Shared != nil {
		before = last.Floats()
	}
	if err := compute(before, block.Floats()); err != nil {
		m.spares = append(m.spares, block)
		return err
	}
	m.kept = append(m.kept, snapshot{block, length, isMark})
	// A mark that has given way, but which this step has read, is needed only if the pass starts or settles there.
	m.drop(func(s snapshot) bool { return isMark && !s.isMark && s.length > m.length })
	return nil
}

// makeRoomForMark gives up the mark whose neighbours are closest.
func (m *Snapshots) makeRoomForMark(next int) {
	lengths, places := []int{0}, []int{}
	for i, s := range m.kept {
		if s.isMark {
			lengths = append(lengths, s.length)
			places = append(places, i)
		}
	}
	if len(places) < marksFor(next) {
		return
	}
	lengths = append(lengths, next)
	least := 0
	for i := range places {
		if lengths[i+2]-lengths[i] < lengths[least+2]-lengths[least] {
			least = i
		}
	}
	given := &m.kept[places[least]]
	given.isMark = false
	if length := given.length; places[least] < len(m.kept)-1 && length != m.length && length != m.logStart {
		m.drop(func(s snapshot) bool { return s.length == length })
	}
}

func (m *Snapshots) newBlock() (*offheap.Shared, error) {
	if last := len(m.spares) - 1; last >= 0 {
		block := m.spares[last]
		m.spares = m.spares[:last]
		return block, nil
	}
	block, err := offheap.AllocateShared(4 * m.values)
	if err != nil {
		return nil, fmt.Errorf("%w: no memory for a recurrence's state: %w", linear.ErrUnsupported, err)
	}
	return block, nil
}

// EndPass counts a pass's tokens, and logs those that are not settled.
func (m *Snapshots) EndPass(inputs tensor.Matrix, settled int) error {
	skipped := max(0, settled-m.length)
	if settled >= m.length {
		m.log = m.log[:0]
		m.logStart = settled
	}
	m.length += inputs.Rows()
	logged, rows := len(m.log), inputs.Rows()-skipped
	if size := logged + rows*m.inputs; size > cap(m.log) {
		m.log = append(make([]float32, 0, max(size, MaxTentative*m.inputs)), m.log...)
	}
	m.log = m.log[:logged+rows*m.inputs]
	return inputs.ReadRows(tensor.Of(rows, m.inputs, m.log[logged:]), skipped)
}

func (m *Snapshots) restorable(length int) int {
	if length >= m.logStart {
		return length
	}
	return m.lastUpTo(length).length
}

func (m *Snapshots) rewind(length int) error {
	switch {
	case m.isClosed:
		return errStateClosed
	case length > m.length || m.restorable(length) != length:
		return fmt.Errorf("a recurrence of %d tokens has no way back to %d", m.length, length)
	}
	m.drop(func(s snapshot) bool { return s.length > length })
	m.length = length
	m.logStart = min(m.logStart, length)
	m.log = m.log[:(length-m.logStart)*m.inputs]
	return nil
}

func (m *Snapshots) fork() (memory, error) {
	if m.isClosed {
		return nil, errStateClosed
	}
	fork := *m
	fork.kept = slices.Clone(m.kept)
	fork.spares = nil
	fork.log = append(make([]float32, 0, len(m.log)), m.log...)
	for _, s := range fork.kept {
		s.Share()
	}
	return &fork, nil
}

func (m *Snapshots) dropPassed() error { return nil }

func (m *Snapshots) trim() error {
	last := m.lastUpTo(m.length).length
	m.log = append([]float32(nil), m.log[(last-m.logStart)*m.inputs:]...)
	m.logStart = last
	m.drop(func(s snapshot) bool { return !s.isMark && s.length != last })
	m.freeSpares()
	return nil
}

func (m *Snapshots) freeSpares() {
	for _, block := range m.spares {
		block.Release()
	}
	m.spares = nil
}

func (m *Snapshots) close() {
	m.drop(func(snapshot) bool { return true })
	m.freeSpares()
	*m = Snapshots{isClosed: true}
}
