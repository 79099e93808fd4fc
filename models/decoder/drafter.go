package decoder

import (
	"cmp"
	"slices"
	"time"

	"github.com/packmul/packmul/models/internal/transformer"
)

const (
	mostDrafted = 8
	// trialShare is the part of the time that may go to trying a draft that does not seem to pay.
	trialShare = 0.02
)

// A drafter guesses with a smaller model, which samples with the same random numbers.
type drafter struct {
	scheduler *scheduler
	pass      transformer.Pass
	chooser   chooser
	costs     costs

	right, tried float64       // of late
	credit       time.Duration // for trials
	hasGuessed   bool          // in this pass
}

func newDrafter(s *scheduler) *drafter {
	return &drafter{scheduler: s, pass: transformer.Pass{Model: s.model.draft}, chooser: chooser{alone: s.alone}}
}

// guess reports whether it has given the jobs guesses. It does if they promise more tokens a second than a rate, or else as a trial.
func (d *drafter) guess(batch []*job, main *costs, rate float64, mayTry bool) bool {
	const usualChance, usualTries = 0.7, 6
	jobs := float64(len(batch))
	chance := (d.right + usualChance*usualTries) / (d.tried + usualTries)
	// Until the draft has been timed, its size is the best guide.
	draftTime := cmp.Or(d.costs.of(len(batch)), main.of(len(batch))*float64(d.pass.Bytes)/float64(d.scheduler.pass.Bytes))
	count, tokens, all := 0, 1.0, 1.0
	for n := 1; n <= mostDrafted; n++ {
		all *= chance
		tokens += all
		promised := jobs * tokens / (max(main.of(len(batch)*(n+1)), main.of(len(batch))) + float64(n)*draftTime)
		if promised > rate {
			rate, count = promised, n
		}
	}
	isTrial := count == 0 && mayTry && d.credit >= 0
	if count == 0 && !isTrial {
		return false
	}
	start := time.Now()
	d.hasGuessed = true
	for i := range max(count, 1) {
		if d.extend(batch, i) != nil { // a draft that fails only stops guessing
			d.reset(batch)
			break
		}
	}
	if isTrial {
		d.credit -= time.Since(start) + time.Duration((main.of(2*len(batch))-main.of(len(batch)))*float64(time.Second))
	}
	return true
}

// extend adds one guess to each job that has so many. A job of which the draft has much to read gets none yet.
func (d *drafter) extend(batch []*job, guessed int) (err error) {
	var sequences []transformer.Sequence
	var served []*job
	rows := 0
	for _, j := range batch {
		if len(j.guesses) != guessed || guessed >= j.guessRoom() || len(j.tokens)+guessed > d.pass.Context || rows >= passTokens {
			continue
		}
		if j.draftCaches == nil {
			j.draftCaches, err = d.pass.NewCaches(d.scheduler.cacheType)
			if err != nil {
				return err
			}
		}
		unread := slices.Concat(j.tokens, j.guesses)[lengthOf(j.draftCaches):]
		s := transformer.Sequence{Tokens: unread[:min(len(unread), passTokens)], Caches: j.draftCaches}
		s.From, s.To = len(s.Tokens), len(s.Tokens)
		if len(s.Tokens) == len(unread) {
			s.From--
		}
		if d.pass.CheckTokens(s.Tokens, nil) == nil {
			sequences, served, rows = append(sequences, s), append(served, j), rows+len(s.Tokens)
		}
	}
	if rows == 0 {
		return nil
	}
	start := time.Now()
	logits, err := d.scheduler.runPass(&d.pass, sequences, rows)
	row := 0
	for i := 0; i < len(served) && err == nil; i++ {
		if sequences[i].From < sequences[i].To {
			err = d.choose(served[i], transformer.Row(logits, row))
			row++
		}
	}
	if rows <= 2*len(batch) { // a job has two rows if all its guesses were right
		d.costs.learn(len(served), time.Since(start))
	}
	return err
}

func (d *drafter) choose(j *job, logits []float32) error {
	logits = logits[:min(len(logits), d.scheduler.pass.Vocabulary)]
	token, err := d.chooser.choose(j.sampler, logits, slices.Concat(j.tokens, j.guesses), j.generated()+len(j.guesses))
	if err == nil {
		j.guesses = append(j.guesses, token)
	}
	return err
}

func (d *drafter) reset(batch []*job) {
	for _, j := range batch {
		closeAll(j.draftCaches)
		j.draftCaches, j.guesses = nil, j.guesses[:0]
	}
	d.right, d.tried = 0, 100
}

// learn counts the right guesses of a pass, and takes the wrong ones out of the draft's caches.
func (d *drafter) learn(batch []*job, took time.Duration) {
	const memory = 0.98
	d.credit = min(d.credit+time.Duration(trialShare*float64(took)), took)
	if !d.hasGuessed {
		return
	}
	d.hasGuessed = false
	for _, j := range batch {
		sampled := j.tokens[min(j.read+1, len(j.tokens)):]
		for i := range min(len(sampled), len(j.guesses)) {
			d.right, d.tried = memory*d.right, memory*d.tried+1
			if sampled[i] == j.guesses[i] {
				d.right++
			}
		}
		if cut(j.draftCaches, len(j.tokens)-1) != nil {
			closeAll(j.draftCaches)
			j.draftCaches = nil
		}
	}
}
