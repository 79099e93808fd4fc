package decoder

import (
	"cmp"
	"context"
	"slices"
	"strings"
	"sync"

	"github.com/packmul/packmul/nn"
)

// A job is one request. Only its answer is shared with its caller, and the rest is the scheduler's.
type job struct {
	answer
	ctx context.Context
	text
	promptLength int
	maxTokens    int // of the answer, or 0
	mostTokens   int // that its caches can come to hold
	ends         []int
	mayGuess     bool
	sampler      *sampler
	writer       writer

	room        int   // the tokens that the budget has promised it
	bytes       int64 // that those take
	hasRun      bool  // since it was admitted
	hasEnded    bool
	read        int // the tokens that were cached before this pass
	feeds       int // of its own tokens, in this pass
	guesses     []int
	firstLogits int // its first row of this pass's logits
	echo        echo
	draftCaches []*nn.Cache
}

func (j *job) unread() int { return len(j.tokens) - j.cached() }

func (j *job) generated() int { return len(j.tokens) - j.promptLength }

// guessRoom returns how many guesses could be of use. It also keeps them within the job's room.
func (j *job) guessRoom() int {
	if !j.mayGuess {
		return 0
	}
	return max(0, j.room-len(j.tokens))
}

// advance samples a token from each row of logits, for as long as the guesses that led to that row were right.
func (j *job) advance(c *chooser, logits []float32) error {
	accepted := 0
	for own := range slices.Chunk(logits, len(logits)/(1+len(j.guesses))) {
		token, err := c.choose(j.sampler, own, j.tokens, j.generated())
		if err != nil {
			return err
		}
		logProb, err := c.logProb(own, token)
		if err != nil {
			return err
		}
		j.echo.learn(j.tokens, token)
		j.emit(token, logProb, accepted)
		if j.hasEnded || accepted == len(j.guesses) || token != j.guesses[accepted] {
			break
		}
		accepted++
	}
	return j.cutCaches(len(j.tokens) - 1)
}

// emit adds a token, which follows so many right guesses of this pass.
func (j *job) emit(token int, logProb float32, accepted int) {
	j.tokens = append(j.tokens, token)
	var ending Ending
	switch {
	case slices.Contains(j.ends, token):
		ending = EndToken
	case j.generated() == j.maxTokens:
		ending = TokenLimit
	case len(j.tokens) > j.mostTokens:
		ending = ContextFull
	}
	text, hasStopped := j.writer.add(token, ending == EndToken, ending != "")
	if hasStopped {
		ending = StopString
	}
	j.hasEnded = ending != ""

	j.mu.Lock()
	defer j.mu.Unlock()
	j.steps, j.result.Ending = append(j.steps, Token{ID: token, Text: text, LogProb: logProb}), ending
	if accepted == 0 {
		j.result.Guessed += len(j.guesses)
	} else {
		j.result.Accepted++
	}
	if !j.hasEnded { // the last token comes once the scheduler has kept the prefix
		select {
		case j.grew <- struct{}{}:
		default:
		}
	}
}

// An answer is where a job's tokens wait for its caller.
type answer struct {
	grew, done chan struct{}

	mu     sync.Mutex
	steps  []Token
	result Result // without what steps has
	err    error
}

func (a *answer) finish(err error) {
	a.mu.Lock()
	a.err = err
	a.mu.Unlock()
	close(a.done)
}

// outcome returns the answer so far. If that is not whole, the error is the job's, or else the one that is given.
func (a *answer) outcome(interruption error) (Result, error) {
	a.mu.Lock()
	defer a.mu.Unlock()
	r := a.result
	var text strings.Builder
	for _, step := range a.steps {
		text.WriteString(step.Text)
		r.IDs, r.LogProbs = append(r.IDs, step.ID), append(r.LogProbs, step.LogProb)
	}
	r.Text = text.String()
	if r.Ending != "" {
		return r, nil
	}
	return r, cmp.Or(a.err, interruption)
}

// await returns the token at a place in the answer.
func (a *answer) await(ctx context.Context, place int) (Token, error) {
	for isDone := false; ctx.Err() == nil; {
		a.mu.Lock()
		steps, isWhole, err := a.steps, a.result.Ending != "", a.err
		a.mu.Unlock()
		switch isLast := isWhole && place == len(steps)-1; {
		case isLast && isDone:
			last := steps[place]
			result, _ := a.outcome(nil)
			last.Result = &result
			return last, nil
		case place < len(steps) && !isLast:
			return steps[place], nil
		case isDone:
			return Token{}, err
		}
		select {
		case <-a.grew:
		case <-ctx.Done():
		case <-a.done:
			isDone = true
		}
	}
	return Token{}, ctx.Err()
}
