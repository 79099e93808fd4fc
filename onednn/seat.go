//go:build acl && !noacl

package onednn

import (
	"github.com/packmul/packmul/cgo"
	"github.com/packmul/packmul/internal/backend/dnnl"
	"github.com/packmul/packmul/internal/engine/rows"
	"github.com/packmul/packmul/internal/memory/mem"
	"github.com/packmul/packmul/internal/threads/crew"
)

// maxPrimitives bounds each seat's cache. Layers of one shape share an entry.
const maxPrimitives = 256

// A seat is the state of one thread that enters oneDNN. Nothing in it is shared,
// so no primitive or scratchpad is ever used by two threads, and pools never
// wait on each other's primitives.
type seat struct {
	team       dnnl.Team
	pass       pass
	body       dnnl.Body         // runTask
	workspaces []*rows.Workspace // by member of the team
	x, y, pad  mem.Buffer
	primitives map[dnnl.Shape]*cached
	clock      uint64
}

type cached struct {
	*dnnl.Matmul
	lastUse uint64
}

func seatOf(t *crew.Thread) *seat {
	s, ok := t.Local.(*seat)
	if !ok {
		s = &seat{primitives: map[dnnl.Shape]*cached{}}
		s.body, t.Local = cgo.Register(s.runTask), s
	}
	s.team.Threads, s.team.Pins = t.Team()
	return s
}

// matmul returns the primitive for shape on this seat's team. It is valid until the next call.
func (s *seat) matmul(shape dnnl.Shape) (*dnnl.Matmul, error) {
	shape.Threads = s.team.Threads
	entry := s.primitives[shape]
	if entry == nil {
		matmul, err := cgo.NewMatmul(shape)
		if err != nil {
			return nil, err
		}
		if len(s.primitives) == maxPrimitives {
			s.evictOldest()
		}
		entry = &cached{Matmul: matmul}
		s.primitives[shape] = entry
	}
	s.clock++
	entry.lastUse = s.clock
	return entry.Matmul, nil
}

func (s *seat) evictOldest() {
	var oldest dnnl.Shape
	oldestUse := s.clock + 1
	for shape, entry := range s.primitives {
		if entry.lastUse < oldestUse {
			oldest, oldestUse = shape, entry.lastUse
		}
	}
	cgo.Free(s.primitives[oldest].Matmul)
	delete(s.primitives, oldest)
}

// Close frees the primitives when the thread ends.
func (s *seat) Close() {
	cgo.Unregister(s.body)
	for _, entry := range s.primitives {
		cgo.Free(entry.Matmul)
	}
}
