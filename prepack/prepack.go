// Package prepack owns packed weights: their memory, their stored form, and the step
// that checks their format and repacks them. It serves packmul's backends; programs use linear.
package prepack

import (
	"errors"
	"runtime"
	"slices"
	"sync"

	"github.com/packmul/packmul/internal/backend/packed"
)

// maxFormats is how many formats a store keeps, so that calls that alternate do not repack each time.
const maxFormats = 3

type entry struct {
	packed.Weights
	memory packed.Mapping
	users  int  // calls that have acquired it
	kept   bool // false once it has been pushed out, or the store closed
}

// holdings is apart from store so that a cleanup can reach it once the store is garbage.
type holdings struct {
	mu      sync.Mutex
	entries []*entry // most recently used first
	packs   int
}

type store struct {
	*holdings
	repacking sync.Mutex
	cleanup   runtime.Cleanup
}

// New returns a store whose first format is written by fill, into zeroed memory.
// A store that is dropped without Close frees its memory too.
func New(format packed.Format, fill func(*packed.Weights) error) (packed.Store, error) {
	s := &store{holdings: &holdings{}}
	e, err := s.add(format, fill)
	if err != nil {
		return nil, err
	}
	s.Release(&e.Weights)
	s.cleanup = runtime.AddCleanup(s, (*holdings).dropAll, s.holdings)
	return s, nil
}

// Borrow returns a store of weights that are already packed, in memory that it releases when it is closed or dropped.
func Borrow(weights packed.Weights, memory packed.Mapping) packed.Store {
	s := &store{holdings: &holdings{entries: []*entry{{Weights: weights, memory: memory, kept: true}}}}
	s.cleanup = runtime.AddCleanup(s, (*holdings).dropAll, s.holdings)
	return s
}

// add packs a new format, and returns it acquired.
func (h *holdings) add(format packed.Format, fill func(*packed.Weights) error) (*entry, error) {
	memory, err := Allocate(format.Bytes)
	if err != nil {
		return nil, err
	}
	e := &entry{Weights: packed.Weights{Format: format, Data: memory.Start()}, memory: memory, users: 1, kept: true}
	if err := fill(&e.Weights); err != nil {
		memory.Release()
		return nil, err
	}
	h.mu.Lock()
	defer h.mu.Unlock()
	h.packs++
	h.entries = slices.Insert(h.entries, 0, e)
	h.keepOnly(maxFormats)
	return e, nil
}

// keepOnly pushes out all but the n most recent formats, and frees those that no call is using.
func (h *holdings) keepOnly(n int) {
	h.entries = slices.DeleteFunc(h.entries, func(e *entry) bool {
		e.kept = e.kept && n > 0
		if e.kept {
			n--
		}
		unused := !e.kept && e.users == 0
		if unused {
			e.memory.Release()
		}
		return unused
	})
}

// find acquires the most recently used entry that matches, or returns nil.
func (h *holdings) find(match func(packed.Format) bool) *entry {
	h.mu.Lock()
	defer h.mu.Unlock()
	for i, e := range h.entries {
		if e.kept && match(e.Format) {
			copy(h.entries[1:], h.entries[:i])
			h.entries[0] = e
			e.users++
			return e
		}
	}
	return nil
}

func (s *store) Acquire(format packed.Format, repacker packed.Repacker) (*packed.Weights, error) {
	wanted := func(f packed.Format) bool { return f == format }
	if e := s.find(wanted); e != nil {
		return &e.Weights, nil
	}
	// Calls that need other formats go on meanwhile.
	s.repacking.Lock()
	defer s.repacking.Unlock()
	if e := s.find(wanted); e != nil {
		return &e.Weights, nil
	}
	src, err := s.AcquireAny()
	if err != nil {
		return nil, err
	}
	defer s.Release(src)
	e, err := s.add(format, func(dst *packed.Weights) error { return repacker.Repack(dst, src) })
	if err != nil {
		return nil, err
	}
	return &e.Weights, nil
}

func (s *store) AcquireAny() (*packed.Weights, error) {
	if e := s.find(func(packed.Format) bool { return true }); e != nil {
		return &e.Weights, nil
	}
	return nil, errors.New("prepack: the store is closed")
}

func (s *store) Release(w *packed.Weights) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, e := range s.entries {
		if &e.Weights == w {
			e.users--
		}
	}
	s.keepOnly(maxFormats)
	runtime.KeepAlive(s)
}

func (s *store) Usage() (bytes int64, packs int) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, e := range s.entries {
		bytes += int64(e.Format.Bytes)
	}
	return bytes, s.packs
}

func (s *store) Close() {
	s.cleanup.Stop()
	s.dropAll()
}

func (h *holdings) dropAll() {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.keepOnly(0)
}
