package generate

import (
	"context"
	"slices"

	"github.com/packmul/packmul/models/internal/chat"
	"github.com/packmul/packmul/models/internal/grammar"
	"github.com/packmul/packmul/models/internal/prefix"
	"github.com/packmul/packmul/models/internal/sample"
	"github.com/packmul/packmul/models/internal/schedule"
	"github.com/packmul/packmul/models/internal/speculate"
	"github.com/packmul/packmul/models/internal/transformer"
	"github.com/packmul/packmul/tensor"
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
	Matcher   *grammar.Matcher // nil: the answer is free
	Top       int              // likeliest tokens to report at each step
	// Given, if set, is the whole answer, which is only scored. There is then no Sampler or Writer.
	Given []int
}

// A job is a request on its way. Only its answer is shared with its caller.
type job struct {
	Request
	ctx       context.Context
	answer    *Answer
	text      prefix.Text
	limit     int // of the tokens in its state
	longAfter int // as in the model
	// written counts the tokens whose text has all gone into the answer. A next turn begins with those.
	written  int
	hasEnded bool
	// These are as in schedule.Request.
	waited     int
	hasYielded bool

	admission
	guess speculate.Sequence
	delay *delay // or nil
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
		Scope: j.Scope, Tokens: len(j.text.Tokens), Cached: j.text.State.Len(), Limit: j.limit,
		HasRun: j.hasRun, Waited: j.waited, HasYielded: j.hasYielded, Reservation: j.Reservation,
	}
}

// forGuessing brings the planner's view of the job up to date.
func (j *job) forGuessing() *speculate.Sequence {
	g := &j.guess
	g.Tokens = j.text.Tokens
	g.State = j.text.State
	g.Sampler = j.Sampler
	g.Matcher = j.Matcher
	g.Room = 0
	if j.MayGuess {
		g.Room = j.room()
	}
	return g
}

// room returns how many guesses the state can take.
func (j *job) room() int {
	most := j.Reservation.MaxTokens
	if j.longAfter > 0 && !j.text.IsLong {
		most = min(most, j.longAfter)
	}
	return max(0, most-len(j.text.Tokens))
}

// guessGiven lets one pass score several tokens.
func (j *job) guessGiven() {
	rest := j.Given[j.generated():]
	j.guess.Guesses = append(j.guess.Guesses, rest[:min(len(rest)-1, j.room(), speculate.MaxGuesses)]...)
}

// sequence returns the job's share of a pass: so many of its own tokens, its guesses, and their leaves.
func (j *job) sequence(own int) transformer.Sequence {
	cached := j.text.State.Len()
	tokens := slices.Concat(j.text.Tokens[cached:cached+own], j.guess.Guesses)
	s := transformer.Sequence{Tokens: tokens, State: j.text.State, Tentative: len(j.guess.Guesses)}
	for _, leaf := range j.guess.Leaves {
		s.Tokens = append(s.Tokens, leaf.Token)
		s.Leaves = append(s.Leaves, own+leaf.Guess)
	}
	s.From, s.To = len(s.Tokens), len(s.Tokens)
	if cached < len(j.Prompt.IDs) {
		s.Marks = j.text.Marks(min(j.Prompt.Settled, len(j.Prompt.IDs)-1)) // the same prompt would run its last token
	}
	if cached+own == len(j.text.Tokens) {
		s.From = own - 1
	}
	return s
}

// advance samples a token from each row of a pass's logits, for as long as the guesses that led to that row were right.
func (j *job) advance(scratch *sample.Scratch, logits tensor.Matrix, pass *transformer.Pass) error {
	guesses, leaves := j.guess.Guesses, j.guess.Leaves
	j.answer.update(func(p *Progress) { p.Guessed += len(guesses) + len(leaves) })
	for row := 0; ; row++ {
		token, err := j.addToken(scratch, transformer.Row(logits, row), row > 0)
		if err != nil {
			return err
		}
		goesOn := j.delay == nil && !j.hasEnded
		if goesOn && row < len(guesses) && token == guesses[row] {
			continue
		}
		err = j.text.State.Rewind(len(j.text.Tokens) - 1)
		leaf := slices.IndexFunc(leaves, func(l speculate.Leaf) bool { return l.Guess == row && l.Token == token })
		if err != nil || !goesOn || leaf < 0 {
			return err
		}
		if err := pass.Graft(j.text.State, leaf); err != nil {
			return err
		}
		_, err = j.addToken(scratch, transformer.Row(logits, 1+len(guesses)+leaf), true)
		return err
	}
}

// addToken samples the text's next token. savedPass says that a right guess led to it.
func (j *job) addToken(scratch *sample.Scratch, logits []float32, savedPass bool) (int, error) {
	step, err := j.choose(scratch, logits)
	if err != nil {
		return 0, err
	}
	j.text.Tokens = append(j.text.Tokens, step.ID)
	j.Turn = max(j.Turn-1, 0)
	if j.Matcher != nil && !slices.Contains(j.Ends, step.ID) && !j.Matcher.Add(step.ID) {
		j.delay = &delay{step: step, savedPass: savedPass}
	} else {
		j.emit(step, savedPass)
	}
	return step.ID, nil
}

func (j *job) choose(scratch *sample.Scratch, logits []float32) (step Step, err error) {
	step.ID, err = j.nextToken(scratch, logits)
	if err != nil {
		return step, err
	}
	logProbs, err := scratch.LogProbs(logits)
	step.LogProb = logProbs[step.ID]
	if err != nil || j.Top == 0 {
		return step, err
	}
	likeliest, err := scratch.Rank(logProbs, j.Top)
	for _, token := range likeliest {
		step.Top = append(step.Top, Candidate{token, logProbs[token]})
	}
	return step, err
}

func (j *job) nextToken(scratch *sample.Scratch, logits []float32) (int, error) {
	if j.Given != nil {
		return j.Given[j.generated()], nil
	}
	var allowed grammar.Mask
	if j.Matcher != nil {
		allowed = j.Matcher.Allowed()
	}
	choice, err := scratch.Choose(j.Sampler, logits, j.text.Tokens, allowed)
	return choice.Token, err
}

// emit adds the text's last token to the answer.
func (j *job) emit(step Step, savedPass bool) {
	ending := j.limitReached()
	if j.Writer != nil {
		step.Piece, ending = j.write(step.ID)
		if ending != StopString && !j.Writer.IsHolding() {
			j.written = len(j.text.Tokens)
		}
	}
	j.hasEnded = ending != ""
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

// write returns what the latest token adds, and why the answer ends there, if it does.
func (j *job) write(token int) (piece chat.Piece, ending Ending) {
	hasStopped := false
	if slices.Contains(j.Ends, token) {
		ending = EndToken
	} else {
		piece, hasStopped = j.Writer.Add(token)
		ending = j.limitReached()
	}
	if j.Matcher != nil && j.Matcher.IsFinished() { // so the end token is certain, and needs no pass
		ending = EndToken
	}
	if ending != "" && !hasStopped {
		var rest chat.Piece
		rest, hasStopped = j.Writer.End()
		piece.Reasoning += rest.Reasoning
		piece.Text += rest.Text
	}
	if hasStopped {
		return piece, StopString
	}
	return piece, ending
}

func (j *job) limitReached() Ending {
	switch {
	case j.generated() == j.MaxTokens:
		return TokenLimit
	case len(j.text.Tokens) > j.limit:
		return ContextFull
	}
	return ""
}
