package generate

import (
	"cmp"
	"errors"
	"slices"
	"time"

	"github.com/packmul/packmul/models/internal/sample"
	"github.com/packmul/packmul/models/internal/schedule"
	"github.com/packmul/packmul/models/internal/seqstate"
	"github.com/packmul/packmul/models/internal/speculate"
	"github.com/packmul/packmul/models/internal/transformer"
	"github.com/packmul/packmul/pool"
	"github.com/packmul/packmul/tensor"
)

// A batch is the jobs of one pass.
type batch struct {
	jobs      []*job
	own       []int // each job's tokens in the pass, before any guesses
	sequences []transformer.Sequence
}

// step runs one pass, and gives a token or more to each job whose text has all been read.
func (r *Runner) step() {
	jobs, requests := r.candidates()
	plan := schedule.Choose(requests, r.Parallel, seqstate.MaxPassTokens)
	var b batch
	for i, count := range plan.Tokens {
		j := jobs[i]
		j.waited++
		if count > 0 {
			j.waited = 0
		}
		if count > 0 && j.delay == nil {
			j.hasRun = true
			j.guess.ClearGuesses()
			b.jobs = append(b.jobs, j)
			b.own = append(b.own, count)
		}
	}
	if len(b.jobs) == 0 {
		r.awaitDelays()
		return
	}
	guesses := r.Planner != nil && !plan.ReadsPrompts
	for _, j := range b.jobs {
		if j.Given != nil && !plan.ReadsPrompts {
			j.guessGiven()
			guesses = false // the planner knows nothing of these rows
		}
	}
	if guesses {
		shareTime(b.jobs)
		r.Planner.Guess(b.forGuessing())
	}
	start := time.Now()
	logits, err := r.runBatch(&b)
	if err != nil {
		r.recoverFrom(err, b.jobs)
		return
	}
	took := time.Since(start)
	r.publish()
	shareTime(b.jobs)
	errs := r.sample(b, logits)
	if guesses {
		r.Planner.Learn(b.forGuessing(), took)
	}
	for i, j := range b.jobs {
		if errs[i] != nil {
			r.fail(j, errs[i])
		} else if j.hasEnded {
			r.end(j, nil)
		} else if j.delay != nil {
			r.startDelay(j)
		}
	}
	if guesses && len(r.queue) <= len(b.jobs) {
		r.copyAfterPass(b, took)
	}
}

func (b batch) forGuessing() (sequences []*speculate.Sequence) {
	for _, j := range b.jobs {
		sequences = append(sequences, j.forGuessing())
	}
	return sequences
}

func (r *Runner) runBatch(b *batch) (tensor.Matrix, error) {
	for i, j := range b.jobs {
		b.sequences = append(b.sequences, j.sequence(b.own[i]))
	}
	r.pass.IsAbandoned = func() bool {
		return !slices.ContainsFunc(b.jobs, func(j *job) bool { return j.ctx.Err() == nil })
	}
	defer func() { r.pass.IsAbandoned = nil }()
	return r.runPass(&r.pass, b.sequences)
}

func (r *Runner) poolFor(rows int) *pool.Pool {
	if rows == 1 {
		return r.RowPool
	}
	return r.BatchPool
}

func (r *Runner) runPass(p *transformer.Pass, sequences []transformer.Sequence) (logits tensor.Matrix, err error) {
	rows := 0
	for _, s := range sequences {
		rows += len(s.Tokens)
	}
	threads := r.poolFor(rows)
	err = threads.Run(func() (err error) {
		logits, err = p.Run(sequences, threads)
		return err
	})
	return logits, err
}

// recoverFrom follows a pass that failed. If one job's state could not grow, the others run again.
func (r *Runner) recoverFrom(err error, jobs []*job) {
	ofOne, isOfOne := errors.AsType[transformer.SequenceError](err)
	switch {
	case errors.Is(err, transformer.ErrAbandoned):
	case isOfOne && r.kept.Bytes() > 0:
		r.kept.Clear() // which may leave enough memory
	case isOfOne:
		r.fail(jobs[ofOne.Index], err)
	default:
		for _, j := range jobs {
			r.fail(j, err)
		}
	}
}

// sample returns an error or nil for each job of the batch.
func (r *Runner) sample(b batch, logits tensor.Matrix) []error {
	errs, firstRows := make([]error, len(b.jobs)), make([]int, len(b.jobs)+1)
	for i, s := range b.sequences {
		firstRows[i+1] = firstRows[i] + s.To - s.From
	}
	for len(r.scratches) < len(b.jobs) {
		r.scratches = append(r.scratches, sample.Scratch{})
	}
	advance := func(i, _ int) {
		if rows := firstRows[i+1] - firstRows[i]; rows > 0 {
			own := transformer.Rows(logits, firstRows[i], rows)
			errs[i] = b.jobs[i].advance(&r.scratches[i], own, &r.pass)
		}
	}
	threads := r.BatchPool
	if len(b.jobs) == 1 {
		threads = pool.Serial()
	}
	err := threads.Run(func() error { return threads.For(len(b.jobs), advance) })
	for i := range errs {
		errs[i] = cmp.Or(errs[i], err)
	}
	return errs
}
