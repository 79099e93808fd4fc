package nn

import (
	"cmp"
	"math"
	"sync"

	"github.com/packmul/packmul/internal/engine"
	"github.com/packmul/packmul/internal/engine/isa"
	"github.com/packmul/packmul/internal/engine/tuning"
	"github.com/packmul/packmul/internal/memory/mem"
	"github.com/packmul/packmul/internal/memory/view"
	"github.com/packmul/packmul/internal/threads/crew"
	"github.com/packmul/packmul/pool"
	"github.com/packmul/packmul/tensor"
)

const (
	// unitRows is the most queries that share each read of the keys, and unitValues bounds their scratch.
	unitRows, unitValues = 256, 1 << 17
	// stagingRows replaces it where there is no cache, since each unit then copies the keys as well.
	stagingRows = 1024
	// leastUnitRows is the fewest worth another read of the keys, just to make more tasks.
	leastUnitRows = 24
	// A unit's keys are shared out among tasks if it would take over one part in unitShare of a thread's work.
	unitShare = 4
	// headWork is about what starting on a KV head costs, in multiply-adds. For a short text that is most of the work.
	headWork = 40_000
)

type sequence struct {
	first, tokens  int // its rows of q
	firstKey, keys int // and of k and v, if it has no cache
	cache          *Cache
	blocksAt       int // where the cache's block 0 would be among the job's
}

// position returns the key that is a token's own.
func (s *sequence) position(token int) int { return s.keys - s.tokens + token }

// A span is the keys, or the rows, from first up to end.
type span struct{ first, end int }

func (s span) size() int { return s.end - s.first }

// A unit is the queries that attend together: some tokens of a sequence, in all the heads that share a KV head.
type unit struct {
	index          int // in the job's list
	sequence       *sequence
	kvHead         int
	token0, token1 int
	blocks         span // of keys that any of them sees
	partials       int  // where the blocks' results lie, if they are shared out
}

// A step is one block of a unit.
type step struct{ unit, block int }

// An attentionJob is one call. Jobs are reused, lists and bodies included, so that a call allocates nothing.
type attentionJob struct {
	y, q, k, v, bias view.Matrix
	window           int
	heads, kvHeads   int
	causal           bool
	scale            float32
	layout           blockLayout // of k and v, where there is no cache
	level            isa.Level

	sequences []sequence
	blocks    blocks
	units     []unit
	steps     []step
	partials  mem.Ptr
	perTask   int

	unitsBody, stepsBody func(task, worker int)
}

var attentionJobs = sync.Pool{New: func() any {
	j := new(attentionJob)
	j.unitsBody, j.stepsBody = j.runUnits, j.runSteps
	return j
}}

func takeAttentionJob(a *Attention, y, q tensor.Matrix) *attentionJob {
	j, _ := attentionJobs.Get().(*attentionJob)
	j.y, j.q, j.heads, j.kvHeads, j.causal, j.scale = view.Matrix(y), view.Matrix(q), a.Heads, cmp.Or(a.KVHeads, a.Heads), a.Causal, a.Scale
	j.window, j.bias = a.Window, view.Matrix(a.Bias)
	return j
}

func (j *attentionJob) release() {
	j.blocks.release()
	for _, s := range j.sequences {
		if s.cache != nil {
			s.cache.calls.Leave()
		}
	}
	clear(j.sequences)
	*j = attentionJob{sequences: j.sequences[:0], blocks: j.blocks, units: j.units[:0], steps: j.steps[:0], unitsBody: j.unitsBody, stepsBody: j.stepsBody}
	attentionJobs.Put(j)
}

// group returns how many heads share a KV head.
func (j *attentionJob) group() int { return j.heads / j.kvHeads }

// seen returns the keys that a token attends to. Neither end ever falls from one token to the next.
func (j *attentionJob) seen(s *sequence, token int) span {
	own, keys := s.position(token), span{0, s.keys}
	if j.window > 0 {
		reach := min(j.window, s.keys+s.tokens)
		keys = span{max(0, own-reach+1), min(s.keys, own+reach)}
	}
	if j.causal {
		keys.end = own + 1
	}
	return span{keys.first, max(keys.first, keys.end)}
}

// mostSeen returns about how many of so many keys a token attends to.
func (j *attentionJob) mostSeen(keys int) int {
	if j.window > 0 && j.window < keys/2 {
		return 2 * j.window
	}
	return keys
}

func (j *attentionJob) work(tokens, keys int) float64 {
	return engine.Work(tokens*j.group(), keys, j.layout.keySize+j.layout.valueSize)
}

func (j *attentionJob) run(p *pool.Pool) error {
	work := 0.0
	for i, s := range j.sequences {
		if j.causal && s.tokens > s.keys {
			return shapeError("sequence %d has %d rows of q, but only %d keys to be the last tokens of", i, s.tokens, s.keys)
		}
		work += float64(j.kvHeads) * (j.work(s.tokens, j.mostSeen(s.keys)) + headWork)
	}
	if j.y.Empty() {
		return nil
	}
	level, call, err := begin(p)
	if err != nil {
		return err
	}
	defer call.End()
	j.level, call = level, call.Costing(work)
	if j.scale == 0 {
		j.scale = float32(1 / math.Sqrt(float64(max(j.layout.keySize, 1))))
	}
	tasks := engine.WantedTasks(work, call.Threads())
	largest, bytes := j.cutUnits(tasks)
	if tasks > 1 && largest*unitShare*float64(call.Threads()) > work && bytes <= tuning.SharedBytes {
		if shared := engine.TryTakeShared(); shared != nil {
			defer shared.Release()
			if err := j.shareOutKeys(call, shared.Room(int(bytes)), tasks); err != nil {
				return err
			}
			tasks = engine.WantedTasks(bytes*valueWork/4, call.Threads())
		}
	}
	j.perTask = engine.CeilDiv(len(j.units), tasks)
	return call.Compute(engine.CeilDiv(len(j.units), j.perTask), j.unitsBody)
}

// cutUnits returns the work of the largest unit that has several blocks, and the bytes of all the blocks' results.
func (j *attentionJob) cutUnits(tasks int) (largest, bytes float64) {
	height := unitRows
	if j.sequences[0].cache == nil {
		height = stagingRows
	}
	height = min(height, unitValues/(j.layout.keySize+j.layout.valueSize), max(leastUnitRows, engine.CeilDiv(j.q.Rows()*j.heads, tasks)))
	most := max(1, height/j.group())
	for i := range j.sequences {
		s := &j.sequences[i]
		for head := 0; head < j.kvHeads && s.tokens > 0; head++ {
			// The last tokens see the most keys, so they go first, and the short ones even out the end.
			for end, tokens := s.tokens, engine.CeilDiv(s.tokens, engine.CeilDiv(s.tokens, most)); end > 0; end -= tokens {
				u := unit{sequence: s, kvHead: head, token0: max(0, end-tokens), token1: end, partials: int(min(bytes, tuning.SharedBytes))}
				keys := span{j.seen(s, u.token0).first, j.seen(s, end-1).end}
				u.blocks = span{keys.first / blockKeys, engine.CeilDiv(keys.end, blockKeys)}
				u.index = len(j.units)
				j.units = append(j.units, u)
				if u.blocks.size() > 1 {
					largest = max(largest, j.work(u.token1-u.token0, j.mostSeen(keys.size())))
				}
				bytes += float64(u.blocks.size()) * float64(j.partialBytes(&u))
			}
		}
	}
	return largest, bytes
}

// memoryAfter returns the cached block that comes after one of a unit's, or that one again if it is the last of all.
func (j *attentionJob) memoryAfter(u *unit, block int) mem.Ptr {
	switch {
	case block+1 < u.blocks.end:
		block++
	case u.index+1 < len(j.units) && j.units[u.index+1].blocks.size() > 0:
		u = &j.units[u.index+1]
		block = u.blocks.first
	}
	return j.blocks[u.sequence.blocksAt+block].head(u.kvHead)
}

// shareOutKeys computes every block's result, in parallel. Units then only merge them.
func (j *attentionJob) shareOutKeys(call crew.Call, partials mem.Ptr, tasks int) error {
	for i, u := range j.units {
		for block := u.blocks.first; block < u.blocks.end; block++ {
			j.steps = append(j.steps, step{i, block})
		}
	}
	j.partials, j.perTask = partials, engine.CeilDiv(len(j.steps), tasks)
	return call.Compute(engine.CeilDiv(len(j.steps), j.perTask), j.stepsBody)
}

func (j *attentionJob) runSteps(task, worker int) {
	s := engine.TakeScratch(worker)
	defer s.Release()
	var t unitTask
	for _, next := range j.steps[task*j.perTask : min((task+1)*j.perTask, len(j.steps))] {
		if u := &j.units[next.unit]; t.unit != u {
			t.start(j, u, s)
			t.loadQueries()
		}
		t.find(next.block)
		t.attend(t.rowsThatSee(next.block), t.sharedPartial(next.block))
	}
}

func (j *attentionJob) runUnits(task, worker int) {
	s := engine.TakeScratch(worker)
	defer s.Release()
	var t unitTask
	for i := task * j.perTask; i < min((task+1)*j.perTask, len(j.units)); i++ {
		t.start(j, &j.units[i], s)
		if len(j.steps) > 0 {
			t.mergeShared()
		} else {
			t.attendAll()
		}
	}
}
