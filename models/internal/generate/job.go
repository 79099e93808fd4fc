package generate

import (
	"context"
	"slices"

	"github.com/packmul/packmul/models/internal/chat"
	"github.com/packmul/packmul/models/internal/prefix"
	"github.com/packmul/packmul/models/internal/sample"
	"github.com/packmul/packmul/models/internal/schedule"
	"github.com/packmul/packmul/models/internal/speculate"
	"github.com/packmul/packmul/models/internal/transformer"
)

// A Request is one that has been checked.
type Request struct {
	Prompt    chat.Prompt
	Scope     string
	MaxTokens int   // of the answer, or 0
	Ends      []int // tokens that end it
	MayGuess  bool
	Sampler   *sample.Sampler
	Writer    *chat.Writer
}

// A job is a request on its way. Only its answer is shared with its caller.
type job struct {
	Request
	ctx    context.Context
	answer *Answer
	text   prefix.Text
	limit  int // of the tokens in its state
	// written counts the tokens whose text has all gone into the answer. A next turn begins with those.
	written  int
	hasEnded bool

	admission
	guess speculate.Sequence
}

// An admission lasts until a job ends or is preempted.
type admission struct {
	schedule.Reservation
	hasRun bool
}

func newJob(ctx context.Context, r Request, limit int) *job {
	j := &job{Request: r, ctx: ctx, answer: newAnswer(), limit: limit}
	j.text = prefix.Text{Scope: r.Scope, Tokens: slices.Clone(r.Prompt.IDs)}
	for end := r.Prompt.Settled; end <= len(r.Prompt.IDs); end++ {
		j.text.Ends = append(j.text.Ends, end)
	}
	return j
}

func (j *job) generated() int { return len(j.text.Tokens) - len(j.Prompt.IDs) }

func (j *job) describe() schedule.Request {
	return schedule.Request{
		Tokens: len(j.text.Tokens), Cached: j.text.State.Len(), Limit: j.limit,
		IsBounded: j.Request.MaxTokens > 0, HasRun: j.hasRun, Reservation: j.Reservation,
	}
}

// forGuessing brings the planner's view of the job up to date.
func (j *job) forGuessing() *speculate.Sequence {
	g := &j.guess
	g.Tokens, g.State, g.Sampler = j.text.Tokens, j.text.State, j.Sampler
	g.Room = 0
	if j.MayGuess {
		g.Room = max(0, j.Reservation.MaxTokens-len(j.text.Tokens))
	}
	return g
}

// sequence returns the job's share of a pass: so many of its own tokens, and then its guesses.
func (j *job) sequence(own int) transformer.Sequence {
	cached := j.text.State.Len()
	tokens := slices.Concat(j.text.Tokens[cached:cached+own], j.guess.Guesses)
	s := transformer.Sequence{Tokens: tokens, State: j.text.State, From: len(tokens), To: len(tokens)}
	if cached+own == len(j.text.Tokens) {
		s.From = own - 1
	}
	return s
}

// advance samples a token from each row of logits, for as long as the guesses that led to that row were right.
func (j *job) advance(scratch *sample.Scratch, logits []float32) error {
	guesses := j.guess.Guesses
	j.answer.update(func(p *Progress) { p.Guessed += len(guesses) })
	accepted := 0
	for row := range slices.Chunk(logits, len(logits)/(1+len(guesses))) {
		step, err := j.choose(scratch, row)
		if err != nil {
			return err
		}
		j.emit(step, accepted > 0)
		if j.hasEnded || accepted == len(guesses) || step.ID != guesses[accepted] {
			break
		}
		accepted++
	}
	return j.text.State.Rewind(len(j.text.Tokens) - 1)
}

func (j *job) choose(scratch *sample.Scratch, logits []float32) (Step, error) {
	choice, err := scratch.Choose(j.Sampler, logits, j.text.Tokens)
	if err != nil {
		return Step{}, err
	}
	logProbs, err := scratch.LogProbs(logits)
	return Step{ID: choice.Token, LogProb: logProbs[choice.Token]}, err
}

// emit adds a token to the answer. savedPass says that a right guess led to it.
func (j *job) emit(step Step, savedPass bool) {
	j.text.Tokens = append(j.text.Tokens, step.ID)
	var ending Ending
	step.Text, ending = j.write(step.ID)
	j.hasEnded = ending != ""
	if ending != StopString && !j.Writer.IsHolding() {
		j.written = len(j.text.Tokens)
	}
	j.answer.update(func(p *Progress) {
		p.Steps = append(p.Steps, step)
		p.Ending = ending
		if savedPass {
			p.Accepted++
		}
	})
	if !j.hasEnded {
		j.answer.announce()
	}
}

// write returns the text that the latest token adds, and why the answer ends there, if it does.
func (j *job) write(token int) (text string, ending Ending) {
	hasStopped := false
	if slices.Contains(j.Ends, token) {
		ending = EndToken
	} else {
		text, hasStopped = j.Writer.Add(token)
		ending = j.limitReached()
	}
	if ending != "" && !hasStopped {
		var rest string
		rest, hasStopped = j.Writer.End()
		text += rest
	}
	if hasStopped {
		return text, StopString
	}
	return text, ending
}

func (j *job) limitReached() Ending {
	switch {
	case j.generated() == j.Request.MaxTokens:
		return TokenLimit
	case len(j.text.Tokens) > j.limit:
		return ContextFull
	}
	return ""
}
