//go:build acl && !noacl

package onednn

import (
	"runtime"

	"github.com/packmul/packmul/cgo"
	"github.com/packmul/packmul/internal/engine/rows"
	"github.com/packmul/packmul/internal/memory/mem"
	"github.com/packmul/packmul/internal/memory/view"
)

// A pass converts x before the matmul, or finishes y after it. It runs on the
// OpenMP team, which is spinning on the pool's CPUs at that time anyway: any
// other threads would have to wait for those CPUs.
type pass struct {
	routines   rows.Routines
	dst, src   view.Matrix
	finishes   bool      // otherwise it only converts
	bias       []float32 // which is added to src first
	activation rows.Activation
	accumulate bool
	gated      bool
}

// passTaskValues, about 20 µs of work, is far more than a call from C into Go costs.
const passTaskValues = 1 << 15

func (p *pass) taskRows() int { return max(1, passTaskValues/p.src.Cols()) }

func (s *seat) run(p pass) {
	s.pass = p
	tasks := (p.src.Rows()-1)/p.taskRows() + 1
	workers := min(tasks, s.team.Threads, runtime.GOMAXPROCS(0))
	for len(s.workspaces) < workers {
		s.workspaces = append(s.workspaces, new(rows.Workspace))
	}
	if workers > 1 {
		cgo.RunTasks(s.team, s.body, tasks, workers)
	} else {
		for task := range tasks {
			s.runTask(task, 0)
		}
	}
	s.pass = pass{}
}

func (s *seat) runTask(task, worker int) {
	p, space := &s.pass, s.workspaces[worker]
	defer space.Release()
	first, end := task*p.taskRows(), min((task+1)*p.taskRows(), p.src.Rows())
	dst, src := p.dst.Slice(first, end, 0, p.dst.Cols()), p.src.Slice(first, end, 0, p.src.Cols())
	if p.bias != nil {
		inEachRow := view.Dense(view.Float32, src.Rows(), src.Cols(), 0, mem.Start(p.bias))
		p.routines.Finish(space, &src, &inEachRow, rows.None, true)
	}
	switch {
	case p.gated:
		gate := src.Slice(0, src.Rows(), 0, dst.Cols())
		up := src.Slice(0, src.Rows(), dst.Cols(), src.Cols())
		p.routines.Gate(space, dst, gate, up, p.activation)
	case p.finishes:
		p.routines.Finish(space, &dst, &src, p.activation, p.accumulate)
	default:
		p.routines.Copy(space, dst, src)
	}
}
