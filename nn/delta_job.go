package nn

import (
	"math"
	"sync"

	"github.com/packmul/packmul/internal/engine"
	"github.com/packmul/packmul/internal/engine/rows"
	"github.com/packmul/packmul/internal/memory/mem"
	"github.com/packmul/packmul/internal/memory/view"
)

const (
	// deltaTokens go through one strip of the state before the next, so that the strip stays in the L1 cache.
	deltaTokens = 32
	// deltaWork is the multiply-adds for each value of the state and each token.
	deltaWork = 4
)

// A deltaJob is one call. Jobs are reused, body included, so that a call allocates nothing.
type deltaJob struct {
	rule             DeltaRule
	y, q, k, v, a, b view.Matrix
	before, after    []float32
	vectors          [5]view.Matrix // for the checks
	routines         rows.Routines
	perTask          int // heads
	body             func(task, worker int)
}

var deltaJobs = sync.Pool{New: func() any {
	j := new(deltaJob)
	j.body = j.runTask
	return j
}}

func (j *deltaJob) release() {
	*j = deltaJob{body: j.body}
	deltaJobs.Put(j)
}

func (j *deltaJob) run() error {
	if j.y.Rows() == 0 {
		if copy(j.after, j.before) == 0 {
			clear(j.after)
		}
		return nil
	}
	level, call, err := begin(j.rule.Pool)
	if err != nil {
		return err
	}
	defer call.End()
	work := engine.Work(deltaWork*j.y.Rows(), j.rule.Heads*j.rule.paddedValues(), j.rule.KeySize)
	j.routines = rows.For(level)
	j.perTask = engine.CeilDiv(j.rule.Heads, engine.WantedTasks(work, call.Threads()))
	return call.Costing(work).Compute(engine.CeilDiv(j.rule.Heads, j.perTask), j.body)
}

// A deltaTask holds some tokens of one head, as the routine reads them.
type deltaTask struct {
	*deltaJob
	scratch               *engine.Scratch
	keys, queries, values view.Matrix
	gates                 []float32
	ownState              []float32 // for a caller who wants none
}

func (j *deltaJob) runTask(task, worker int) {
	t := deltaTask{deltaJob: j, scratch: engine.TakeScratch(worker)}
	defer t.scratch.Release()
	t.layOut()
	for head := task * j.perTask; head < min((task+1)*j.perTask, j.rule.Heads); head++ {
		t.runHead(head)
	}
}

func (t *deltaTask) layOut() {
	d := &t.rule
	keyWidth, valueWidth := wholeBlocks(d.KeySize), d.paddedValues()
	keyValues := (deltaTokens + 1) * keyWidth
	next := t.scratch.Room(4 * (2*keyValues + deltaTokens*(valueWidth+2) + d.headValues()))
	take := func(values int) (at mem.Ptr) {
		at, next = next, next.Add(4*values)
		return at
	}
	t.keys = view.Dense(view.Float32, deltaTokens, d.KeySize, keyWidth, take(keyValues))
	t.queries = view.Dense(view.Float32, deltaTokens, d.KeySize, keyWidth, take(keyValues))
	t.values = view.Dense(view.Float32, deltaTokens, d.ValueSize, valueWidth, take(deltaTokens*valueWidth))
	t.gates = mem.Slice[float32](take(2*deltaTokens), 2*deltaTokens)
	t.ownState = mem.Slice[float32](take(d.headValues()), d.headValues())
	if d.ValueSize < valueWidth { // which keeps the state's spare columns 0
		clear(mem.Slice[float32](t.values.Ptr(0, 0), deltaTokens*valueWidth))
	}
}

func (t *deltaTask) runHead(head int) {
	d := &t.rule
	after := t.ownState
	if t.after != nil {
		after = t.after[head*d.headValues():][:d.headValues()]
	}
	before := after
	if t.before != nil {
		before = t.before[head*d.headValues():]
	} else {
		clear(after)
	}
	for first := 0; first < t.y.Rows(); first += deltaTokens {
		tokens := span{first, min(first+deltaTokens, t.y.Rows())}
		t.stage(head, tokens)
		t.advance(before, after, tokens.size())
		y := t.y.Slice(tokens.first, tokens.end, head*d.ValueSize, (head+1)*d.ValueSize)
		t.routines.Copy(&t.scratch.Rows, y, t.values.Slice(0, tokens.size(), 0, d.ValueSize))
		before = after
	}
}

func (t *deltaTask) stage(head int, tokens span) {
	d := &t.rule
	copyHead := func(to, from *view.Matrix, head int) {
		size := to.Cols()
		own := from.Slice(tokens.first, tokens.end, head*size, (head+1)*size)
		t.routines.Copy(&t.scratch.Rows, to.Slice(0, tokens.size(), 0, size), own)
	}
	keyHead := head / (d.Heads / d.KeyHeads)
	copyHead(&t.keys, &t.k, keyHead)
	copyHead(&t.queries, &t.q, keyHead)
	copyHead(&t.values, &t.v, head)
	clear(mem.Slice[float32](t.keys.Ptr(0, 0).Add(tokens.size()*t.keys.RowBytes()), d.KeySize))
	for i := range tokens.size() {
		a := float64(t.a.At(tokens.first+i, head)) + float64(d.Biases[head])
		b := float64(t.b.At(tokens.first+i, head))
		decay := exponential(-float64(d.Rates[head]) * softplus(a))
		t.gates[2*i] = float32(decay)
		t.gates[2*i+1] = float32(1 / (1 + exponential(-b)))
	}
}

func (t *deltaTask) advance(before, after []float32, tokens int) {
	d, args := &t.rule, &t.scratch.Rows.Delta
	*args = rows.Delta{
		Keys: t.keys.Ptr(0, 0), Queries: t.queries.Ptr(0, 0), Gates: mem.Start(t.gates),
		KeyStride: t.keys.RowBytes(), ValueStride: t.values.RowBytes(), Tokens: tokens, Depth: d.KeySize,
	}
	for column := 0; column < d.paddedValues(); column += t.routines.DeltaColumns {
		inStrip := column % rows.StripColumns
		at := (column-inStrip)*d.KeySize + inStrip
		args.Before = mem.Start(before[at:])
		args.After = mem.Start(after[at:])
		args.Values = t.values.Ptr(0, 0).Add(4 * column)
		rows.Call(t.routines.Delta, args)
	}
	t.scratch.Courtesy.Spend(deltaWork * tokens * d.headValues())
}

// softplus returns log(1 + eˣ).
func softplus(x float64) float64 {
	return max(x, 0) + float64(logarithm(1+exponential(-math.Abs(x))))
}

// exponential stands in for math.Exp, whose last bits differ between architectures.
func exponential(x float64) float64 {
	const saturated = 800
	if math.IsNaN(x) {
		return x
	}
	x = min(max(x, -saturated), saturated)
	power := math.RoundToEven(x * math.Log2E)
	rest, series := x-float64(power*math.Ln2), 1.0
	// Taylor's series to the 9th power, whose error within ½·ln 2 is under 1e-11.
	for _, inverse := range [...]float64{1.0 / 9, 1.0 / 8, 1.0 / 7, 1.0 / 6, 1.0 / 5, 1.0 / 4, 1.0 / 3, 1.0 / 2, 1} {
		series = 1 + float64(rest*inverse*series)
	}
	return math.Ldexp(series, int(power))
}
