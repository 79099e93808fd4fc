package fallback

import (
	"runtime"
	"sync"

	"github.com/packmul/packmul/internal/backend"
	"github.com/packmul/packmul/internal/engine/kernel"
	"github.com/packmul/packmul/internal/memory/mem"
	"github.com/packmul/packmul/internal/memory/view"
	"github.com/packmul/packmul/internal/threads/crew"
)

// A job is one call. Jobs are reused, bodies included, so that a call allocates nothing.
type job struct {
	*layer
	backend.Call
	plan
	threads                  crew.Call
	stagesX                  bool
	converted                view.Matrix
	computeBody, convertBody func(task, worker int)
}

var jobs = sync.Pool{New: func() any {
	j := new(job)
	j.computeBody, j.convertBody = j.runTask, j.convertRows
	return j
}}

func (l *layer) Forward(call backend.Call) (err error) {
	threads, err := call.Crew.Begin()
	if err != nil {
		return err
	}
	defer threads.End()
	j, _ := jobs.Get().(*job)
	j.layer, j.Call, j.threads = l, call, threads
	if j.X.Empty() || l.gemm.CanRead(&j.X) && !j.rowsCollide() {
		err = j.compute()
	} else {
		err = j.convertAndCompute()
	}
	j.layer, j.Call = nil, backend.Call{}
	jobs.Put(j)
	runtime.KeepAlive(l) // its store owns the weights
	return err
}

// rowsCollide reports whether x is worth copying, just to spread its rows over the cache's sets.
func (j *job) rowsCollide() bool {
	return j.X.Rows() > copyRows && j.X.RowBytes()%collidingBytes == 0 && j.Y.Cols() >= copyOutputs
}

func (j *job) compute() error {
	j.stagesX = !j.gemm.CanRead(&j.X)
	j.choose(j.layer, &problem{rows: j.Y.Rows(), depth: j.X.Cols(), threads: j.threads.Threads(), stagesX: j.stagesX})
	return j.threads.Compute(j.tasks(), j.computeBody)
}

// convertAndCompute converts x once for all the tasks that read it. If no buffer
// is free for that, each task converts its own part, which is slower but waits for nobody.
func (j *job) convertAndCompute() error {
	y, x := j.Y, j.X
	most := convertedBytes / (j.gemm.InputWidth(x.Cols())*j.gemm.Input.Size() + mem.CacheLine)
	if most == 0 {
		return j.compute()
	}
	buffer := tryTakeInputBuffer()
	if buffer == nil {
		return j.compute()
	}
	defer buffer.mu.Unlock()
	defer func() { j.converted = view.Matrix{} }()
	for row, batch := 0, ceilDiv(x.Rows(), ceilDiv(x.Rows(), most)); row < x.Rows(); row += batch {
		end := min(row+batch, x.Rows())
		j.X, j.converted = x.Slice(row, end, 0, x.Cols()), inputIn(&buffer.memory, j.gemm, end-row, x.Cols())
		if err := j.threads.Compute(ceilDiv(end-row, j.rowsToConvert()), j.convertBody); err != nil {
			return err
		}
		j.Y, j.X = y.Slice(row, end, 0, y.Cols()), j.converted
		if err := j.compute(); err != nil {
			return err
		}
	}
	return nil
}

func (j *job) rowsToConvert() int { return max(convertTaskRows, convertTaskValues/j.X.Cols()) }

func (j *job) convertRows(task, worker int) {
	s := takeScratch(worker)
	defer s.release()
	first, end := task*j.rowsToConvert(), min((task+1)*j.rowsToConvert(), j.X.Rows())
	j.gemm.CopyInput(s.workspace, j.converted.Slice(first, end, 0, j.converted.Cols()), j.X.Slice(first, end, 0, j.X.Cols()))
}

// inputIn returns room for x as the kernel reads it, in a buffer.
// A spare cache line keeps the rows out of each other's cache sets.
func inputIn(buffer *mem.Buffer, g *kernel.Gemm, rows, depth int) view.Matrix {
	width, size := g.InputWidth(depth), g.Input.Size()
	stride := width + mem.CacheLine/size
	return view.Dense(g.Input, rows, width, stride, buffer.Room(rows*stride*size))
}
