// Package generate takes requests through a model. It carries out what packages schedule, prefix and speculate decide.
package generate

import (
	"context"
	"fmt"
	"slices"
	"sync"

	"github.com/packmul/packmul/linear"
	"github.com/packmul/packmul/models/internal/coarse"
	"github.com/packmul/packmul/models/internal/prefix"
	"github.com/packmul/packmul/models/internal/sample"
	"github.com/packmul/packmul/models/internal/schedule"
	"github.com/packmul/packmul/models/internal/seqstate"
	"github.com/packmul/packmul/models/internal/speculate"
	"github.com/packmul/packmul/models/internal/transformer"
	"github.com/packmul/packmul/nn"
	"github.com/packmul/packmul/pool"
	"github.com/packmul/packmul/tensor"
)

// ErrClosed ends the requests of a model that is closed.
var ErrClosed = fmt.Errorf("the model is closed: %w", linear.ErrClosed)

// Config is what a runner works with.
type Config struct {
	Model, Draft       *transformer.Model // the second may be nil
	RowPool, BatchPool *pool.Pool
	Parallel           int
	CacheType          tensor.DType
	Limits             prefix.Limits
	MayGuess           bool
	Sample             []int // the tokens of SampleText
	CopiesSmallModels  bool  // for tests
}

// Totals are what a runner holds, and what it has done so far.
type Totals struct {
	CacheBytes, HeldBytes int64 // the first also counts what is only reserved
	Operations, BytesRead float64
	Running, Waiting      int
	SelfDraft             SelfDraft
}

// A Runner runs all of a model's jobs, which join and leave between passes.
// Its goroutine runs only while there are some, or while it has yet to make the coarse copy.
type Runner struct {
	Config
	Budget *prefix.Budget
	// Planner is nil without speculation. It belongs to the goroutine.
	Planner *speculate.Planner
	running sync.WaitGroup
	wake    chan struct{}

	mu                  sync.Mutex
	arrived             []*job
	isRunning, isClosed bool
	totals              Totals

	// The rest belongs to the goroutine.
	queue     []*job // from the oldest
	kept      prefix.Store
	pass      transformer.Pass
	scratches []sample.Scratch
	copier    *copier // nil unless the copy is being made
	copy      *coarse.Copy
	selfDraft SelfDraft
	afterPass func() // lets a test look at the states
}

// NewRunner returns a runner, which must be closed before its models are.
func NewRunner(c Config) (*Runner, error) {
	cost, err := c.stateCost()
	if err != nil {
		return nil, err
	}
	r := &Runner{Config: c, pass: transformer.Pass{Model: c.Model}, wake: make(chan struct{}, 1)}
	r.Budget, err = prefix.NewBudget(c.Limits, cost)
	if err != nil {
		return nil, err
	}
	if c.Draft != nil || c.MayGuess && c.Model.IsBatchInvariant() {
		r.Planner = speculate.NewPlanner()
	}
	if c.Draft != nil {
		r.Planner.Add(speculate.NewModelDraft(c.Draft, c.Model, c.CacheType, r.runPass))
	}
	r.selfDraft.WhyNot = r.planCopy()
	r.publish()
	return r, nil
}

// WarmUp lets the runner make its coarse copy before any request comes.
func (r *Runner) WarmUp() {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.rouse()
}

// rouse needs the lock.
func (r *Runner) rouse() {
	if !r.isRunning {
		r.isRunning = true
		r.running.Go(r.run)
	}
	r.signal()
}

func (r *Runner) signal() {
	select {
	case r.wake <- struct{}{}:
	default:
	}
}

func (c Config) stateCost() (seqstate.Cost, error) {
	own, err := c.Model.StateCost(c.CacheType)
	if err != nil || c.Draft == nil {
		return own, err
	}
	ofDraft, err := c.Draft.StateCost(c.CacheType)
	return func(tokens int, dropsPassed bool) int64 { return own(tokens, dropsPassed) + ofDraft(tokens, false) }, err
}

// Start queues a request, unless it can never fit. It ends when its context does.
func (r *Runner) Start(ctx context.Context, request Request) (*Answer, error) {
	limit, err := r.Budget.Limit(len(request.Prompt.IDs), request.MaxTokens)
	if err != nil {
		return nil, err
	}
	if err := r.Model.CheckTokens(request.Prompt.IDs, nil); err != nil {
		return nil, fmt.Errorf("the prompt cannot be read: %w", err)
	}
	j := newJob(ctx, request, limit)
	j.longAfter = r.Model.LongAfter
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.isClosed {
		return nil, ErrClosed
	}
	r.arrived = append(r.arrived, j)
	r.rouse()
	return j.answer, nil
}

// Totals may be called from any goroutine.
func (r *Runner) Totals() Totals {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.totals
}

// Close ends the jobs, and frees the states.
func (r *Runner) Close() {
	r.mu.Lock()
	r.isClosed = true
	r.rouse()
	r.mu.Unlock()
	r.running.Wait()
	r.kept.Clear()
	r.dropCopy("the model is closed")
	r.publish()
	r.Budget.Close()
}

func (r *Runner) run() {
	for r.collect() {
		r.endDelays()
		if len(r.queue) == 0 {
			r.copyWhileIdle()
			continue
		}
		r.reserve()
		r.step()
		if r.afterPass != nil {
			r.afterPass()
		}
	}
}

// collect takes in new jobs and ends those that nobody wants. It reports whether the goroutine goes on.
func (r *Runner) collect() bool {
	r.mu.Lock()
	r.queue = append(r.queue, r.arrived...)
	r.arrived = nil
	r.isRunning = len(r.queue) > 0 || r.copier != nil && !r.isClosed
	goesOn, isClosed := r.isRunning, r.isClosed
	r.mu.Unlock()
	if !goesOn {
		return false
	}
	for _, j := range slices.Clone(r.queue) {
		if isClosed {
			r.end(j, ErrClosed)
		} else if j.ctx.Err() != nil {
			r.end(j, j.ctx.Err())
		}
	}
	return true
}

// admitted returns the jobs that are running.
func (r *Runner) admitted() []*job {
	return slices.DeleteFunc(slices.Clone(r.queue), func(j *job) bool { return !j.IsRunning() })
}

// candidates returns the head of each scope's queue, which is all that the next pass could have.
func (r *Runner) candidates() (jobs []*job, requests []schedule.Request) {
	counts := map[string]int{}
	for _, j := range r.queue {
		counts[j.Scope]++
		if counts[j.Scope] <= r.Parallel {
			jobs = append(jobs, j)
			requests = append(requests, j.describe())
		}
	}
	return jobs, requests
}

// reserve admits and preempts jobs, gives new ones their prefixes, and then makes room for the pass.
func (r *Runner) reserve() {
	budget := schedule.Budget{
		Bytes: r.Budget.Bytes, Parallel: r.Parallel, Cost: r.Budget.Cost,
		BlockTokens: nn.CacheBlock, Guesses: speculate.MaxGuesses,
	}
	jobs, requests := r.candidates()
	for i, reservation := range schedule.Reserve(requests, budget) {
		j := jobs[i]
		if j.IsRunning() && !reservation.IsRunning() {
			r.release(j)
			j.hasYielded = true
		}
		j.Reservation = reservation
	}
	for _, j := range r.admitted() {
		if err := r.prepare(j); err != nil {
			r.fail(j, err)
		}
	}
	r.makeRoom()
}

// prepare gives a job that has not run the longest start that others have read, which may grow while it waits.
func (r *Runner) prepare(j *job) (err error) {
	if r.Model.IsLong(len(j.text.Tokens)) && !j.text.IsLong { // all its tokens now turn by other angles
		r.keepState(j)
		j.text.IsLong = true
		j.hasRun = false
	}
	if !j.hasRun {
		var texts []*prefix.Text
		for _, other := range r.admitted() {
			texts = append(texts, &other.text)
		}
		err = r.kept.Reuse(&j.text, texts)
		if j.generated() == 0 {
			j.answer.update(func(p *Progress) { p.Reused = j.text.State.Len() })
		}
	}
	if err == nil && j.text.State == nil {
		j.text.State, err = r.Model.NewState(r.CacheType)
	}
	if err == nil {
		j.text.State.IsLong = j.text.IsLong
	}
	if err == nil && r.Budget.Drops(j.Reservation.MaxTokens) {
		err = j.text.State.DropPassed()
	}
	return err
}

func (r *Runner) reservedBytes() (bytes int64) {
	for _, j := range r.admitted() {
		bytes += j.Bytes
	}
	return bytes
}

func (r *Runner) makeRoom() {
	r.kept.Shrink(r.Budget.Bytes - r.reservedBytes())
	r.publish()
}

func (r *Runner) publish() {
	running := r.admitted()
	t := Totals{
		CacheBytes: r.reservedBytes() + r.kept.Bytes(),
		HeldBytes:  r.kept.Bytes(),
		Operations: r.pass.Operations,
		BytesRead:  r.pass.BytesRead,
		SelfDraft:  r.selfDraft,
		Running:    len(running),
		Waiting:    len(r.queue) - len(running),
	}
	for _, j := range running {
		t.HeldBytes += min(j.Bytes, r.Budget.Cost(j.text.State.Len()))
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	r.totals = t
}

// release takes back a job's memory, and keeps its state as a prefix.
func (r *Runner) release(j *job) {
	r.keepState(j)
	j.guess.Close()
	j.admission = admission{}
}

func (r *Runner) keepState(j *job) {
	if cached := j.text.State.Len(); cached > len(j.Prompt.IDs) {
		j.text.Ends = append(j.text.Ends, cached, min(cached, j.written))
	}
	if j.text.State != nil {
		r.kept.Keep(&j.text)
	}
}

func (r *Runner) end(j *job, err error) {
	r.queue = slices.DeleteFunc(r.queue, func(other *job) bool { return other == j })
	r.release(j)
	if len(r.queue) == 0 { // no pass is held up, and none would count the trims later
		r.kept.AwaitTrims()
	}
	r.makeRoom()
	j.answer.finish(err)
}

// fail ends a job whose state cannot be trusted.
func (r *Runner) fail(j *job, err error) {
	j.text.State.Close()
	j.text.State = nil
	r.end(j, err)
}
