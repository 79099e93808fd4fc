package speculate

import (
	"slices"
	"time"

	"github.com/packmul/packmul/models/internal/coarse"
	"github.com/packmul/packmul/models/internal/sample"
	"github.com/packmul/packmul/models/internal/seqstate"
	"github.com/packmul/packmul/models/internal/transformer"
	"github.com/packmul/packmul/tensor"
)

const (
	maxDrafted = 12
	// A guess from the text rides in a pass of the 4-bit copy if it has at least leastRidingChance.
	leastRidingChance = 0.1
	// trialShare is the part of the time that may go to trying a draft that does not seem to pay.
	trialShare = 0.01
)

// A RunPass runs a pass on the pool that suits it.
type RunPass func(*transformer.Pass, []transformer.Sequence) (tensor.Matrix, error)

// A Draft guesses with a cheaper model, which samples with the same random numbers as the exact one.
type Draft struct {
	pass transformer.Pass
	run  RunPass
	// newState is nil for a draft that reads the exact model's states.
	newState   func() (*seqstate.State, error)
	vocabulary int     // of the exact model
	size       float64 // as a share of the exact model's, which is the best guide until the draft has been timed

	cheapRows  int // that take little longer than one
	hasLeaves  bool
	exactBytes int64

	costs    costs
	accuracy accuracy
	credit   time.Duration // for trials
	scratch  sample.Scratch
}

// NewModelDraft guesses with a smaller model that has the same vocabulary.
func NewModelDraft(draft, exact *transformer.Model, cacheType tensor.DType, run RunPass) *Draft {
	return &Draft{
		pass:       transformer.Pass{Model: draft},
		run:        run,
		newState:   func() (*seqstate.State, error) { return draft.NewState(cacheType) },
		vocabulary: exact.Vocabulary,
		size:       float64(draft.Bytes) / float64(exact.Bytes),
		hasLeaves:  exact.TakesLeaves(),
		exactBytes: exact.PackedBytes(),
		accuracy:   newAccuracy(0.7),
	}
}

// NewSelfDraft guesses with a coarse copy of the exact model.
func NewSelfDraft(exact *transformer.Model, rounded *coarse.Copy, run RunPass) *Draft {
	return &Draft{
		pass:       transformer.Pass{Model: exact, StandIns: rounded.Layers},
		run:        run,
		vocabulary: exact.Vocabulary,
		size:       min(float64(rounded.Bytes)/float64(exact.PackedBytes()), 1),
		cheapRows:  rounded.TileRows(),
		hasLeaves:  exact.TakesLeaves(),
		exactBytes: exact.PackedBytes(),
		accuracy:   newAccuracy(0.9),
	}
}

// promise returns the tokens a second that the best fixed number of guesses would give.
func (d *Draft) promise(batch []*Sequence, prices Prices) (best float64) {
	tokens, chance := float64(len(batch)), 1.0
	for n := 1; n <= maxDrafted; n++ {
		chance *= d.accuracy.overall()
		guessing := 0
		for _, s := range batch {
			if s.Room > 0 {
				guessing++
			}
		}
		tokens += float64(guessing) * chance
		seconds := withGuesses(prices, len(batch), n*guessing) + float64(n)*prices.Step(d, guessing)
		best = max(best, tokens/seconds)
	}
	return best
}

// A candidate is a sequence whose run of guesses goes on, and the chance that all so far are right.
type candidate struct {
	*Sequence
	chance float64
	riders []int // guesses from the text, which follow its own in the draft's pass
}

func (d *Draft) candidates(batch []*Sequence) (all []candidate) {
	for _, s := range batch {
		s.choices = s.choices[:0]
		if s.Room > 0 {
			all = append(all, candidate{Sequence: s, chance: 1})
		}
	}
	return all
}

// guess goes on for as long as one more step is worth more tokens than its time would give at a rate.
// So a run of guesses ends where the draft is unsure.
func (d *Draft) guess(batch []*Sequence, prices Prices, rate float64) {
	going, guesses := d.candidates(batch), 0
	for step := 0; len(going) > 0; step++ {
		checking := withGuesses(prices, len(batch), guesses+len(going)) - withGuesses(prices, len(batch), guesses)
		worth := 0.0
		for _, c := range going {
			worth += c.chance * d.accuracy.overall()
		}
		if step > 0 && worth < rate*(max(checking, 0)+prices.Step(d, len(going))) {
			break
		}
		going = d.extend(going, d.cheapRows/len(going)-1)
		guesses = 0
		for _, s := range batch {
			guesses += len(s.Guesses)
		}
		going = slices.DeleteFunc(going, func(c candidate) bool { return len(c.Guesses) >= min(c.Room, maxDrafted) })
	}
	d.finish(batch)
	if len(batch) == 1 && d.hasLeaves {
		d.addLeaves(batch[0], prices, rate)
	}
}

func (d *Draft) isDueATrial() bool { return d.credit >= 0 }

// try makes one guess for each sequence, to learn what the draft would give.
func (d *Draft) try(batch []*Sequence, prices Prices) {
	start := time.Now()
	guesses := len(d.extend(d.candidates(batch), 0))
	d.finish(batch)
	checking := withGuesses(prices, len(batch), guesses) - prices.Pass(len(batch))
	d.credit -= time.Since(start) + time.Duration(checking*float64(time.Second))
}

func (d *Draft) earn(took time.Duration) {
	d.credit = min(d.credit+time.Duration(trialShare*float64(took)), took)
}

// extend adds a guess to each of some sequences, and one more for each of up to so many riders that it agrees with.
// It returns those that got any. A draft that fails only stops guessing.
func (d *Draft) extend(going []candidate, riders int) (served []candidate) {
	var sequences []transformer.Sequence
	rows := 0
	for _, c := range going {
		next, isReady := d.sequenceOf(c.Sequence, seqstate.MaxPassTokens-rows)
		c.riders = nil
		if isReady {
			c.board(&next, riders)
		}
		if len(next.Tokens) > 0 {
			sequences = append(sequences, next)
			rows += len(next.Tokens)
		}
		if isReady {
			served = append(served, c)
		}
	}
	if rows == 0 {
		return nil
	}
	start := time.Now()
	logits, err := d.run(&d.pass, sequences)
	for i, row := 0, 0; i < len(served) && err == nil; i++ {
		c := &served[i]
		err = d.follow(c, transformer.Rows(logits, row, 1+len(c.riders)))
		row += 1 + len(c.riders)
	}
	if err != nil {
		d.accuracy.giveUp()
		return nil
	}
	if rows <= 2*len(going) { // a sequence has two rows if all its guesses were right
		d.costs.learn(len(sequences), time.Since(start))
	}
	return served
}

// sequenceOf returns up to so many tokens that the draft has yet to read, and whether those are all.
func (d *Draft) sequenceOf(s *Sequence, most int) (next transformer.Sequence, isReady bool) {
	next.State = s.State
	if d.newState != nil {
		if s.draftState == nil {
			s.draftState, _ = d.newState() // without one there is no guess
		}
		next.State = s.draftState
	}
	length := len(s.Tokens) + len(s.Guesses)
	if next.State == nil || d.newState != nil && (length > d.pass.Context || d.pass.IsLong(length)) {
		return next, false
	}
	unread := s.Guesses[max(0, next.State.Len()-len(s.Tokens)):]
	if next.State.Len() < len(s.Tokens) {
		unread = slices.Concat(s.Tokens[next.State.Len():], s.Guesses)
	}
	if d.pass.CheckTokens(unread, nil) != nil {
		return next, false
	}
	next.Tokens = unread[:min(len(unread), most)]
	next.From, next.To = len(next.Tokens), len(next.Tokens)
	next.Tentative = max(0, next.State.Len()+len(next.Tokens)-(len(s.Tokens)-1))
	if len(next.Tokens) == len(unread) {
		next.From--
	}
	return next, next.From < next.To
}

// board adds the text's likely guesses to a pass of the draft, in which a few more rows cost little.
func (c *candidate) board(next *transformer.Sequence, most int) {
	most = min(most, min(c.Room, maxDrafted)-len(c.Guesses)-1)
	if most <= 0 {
		return
	}
	guesses, chances := c.lookup.guess(slices.Concat(c.Tokens, c.Guesses), most)
	if unlikely := slices.IndexFunc(chances, func(p float64) bool { return p < leastRidingChance }); unlikely >= 0 {
		guesses = guesses[:unlikely]
	}
	c.riders = guesses
	next.Tokens = slices.Concat(next.Tokens, guesses)
	next.To += len(guesses)
	next.Tentative += len(guesses)
}

// follow takes a guess from each row, up to the first that parts from the riders.
func (d *Draft) follow(c *candidate, logits tensor.Matrix) error {
	for row := range logits.Rows() {
		if err := d.choose(c, transformer.Row(logits, row)); err != nil {
			return err
		}
		if row < len(c.riders) && (c.Guesses[len(c.Guesses)-1] != c.riders[row] || len(c.Guesses) == c.Room) {
			return c.State.Rewind(len(c.Tokens) + len(c.Guesses) - 1)
		}
	}
	return nil
}

func (d *Draft) choose(c *candidate, logits []float32) error {
	logits = logits[:min(len(logits), d.vocabulary)]
	var allowed []uint64
	if c.Matcher != nil {
		allowed = c.Matcher.AllowedAfter(c.Guesses)
	}
	choice, err := d.scratch.Choose(c.Sampler, logits, slices.Concat(c.Tokens, c.Guesses), allowed)
	if err != nil {
		return err
	}
	c.Guesses = append(c.Guesses, choice.Token)
	if c.Matcher != nil && c.Matcher.AllowedAfter(c.Guesses) == nil {
		c.Room = len(c.Guesses)
	}
	c.choices = append(c.choices, choice)
	c.chance *= d.accuracy.of(choice)
	return nil
}

// finish takes the draft's own keys and values out of the exact model's states.
func (d *Draft) finish(batch []*Sequence) {
	for _, s := range batch {
		if d.newState == nil && s.State.Rewind(len(s.Tokens)-1) != nil {
			s.State.Close() // so that the request fails, and gives no other answer
		}
	}
}

// learn counts the right guesses of a pass, and takes the wrong ones out of the draft's states.
func (d *Draft) learn(batch []*Sequence) {
	for _, s := range batch {
		sampled := s.Tokens[s.before:]
		right := 0
		for ; right < min(len(sampled), len(s.Guesses)); right++ {
			d.accuracy.learn(s.choices[right], sampled[right])
			if sampled[right] != s.Guesses[right] {
				break
			}
		}
		if s.draftState.Rewind(min(s.before+right, len(s.Tokens)-1)) != nil {
			s.Close()
		}
	}
}
