package generate

import (
	"context"
	"sync"

	"github.com/packmul/packmul/models/internal/chat"
)

// Ending is a decoder.Ending.
type Ending string

// The endings.
const (
	EndToken    Ending = "end token"
	StopString  Ending = "stop string"
	TokenLimit  Ending = "token limit"
	ContextFull Ending = "context full"
)

// A Step is one token of an answer.
type Step struct {
	ID int
	chat.Piece
	LogProb float32
	Top     []Candidate
}

// A Candidate is a decoder.Candidate.
type Candidate struct {
	ID      int
	LogProb float32
}

// Progress is an answer so far.
type Progress struct {
	Steps                     []Step
	Ending                    Ending // "" until it is whole
	Reused, Guessed, Accepted int
	Err                       error
}

// An Answer is where a job's tokens wait for its caller.
type Answer struct {
	grew, done chan struct{}

	mu       sync.Mutex
	progress Progress
}

func newAnswer() *Answer { return &Answer{grew: make(chan struct{}, 1), done: make(chan struct{})} }

func (a *Answer) update(change func(*Progress)) {
	a.mu.Lock()
	defer a.mu.Unlock()
	change(&a.progress)
}

// announce wakes a reader of the steps.
func (a *Answer) announce() {
	select {
	case a.grew <- struct{}{}:
	default:
	}
}

func (a *Answer) finish(err error) {
	a.update(func(p *Progress) { p.Err = err })
	close(a.done)
}

// Progress returns the answer so far. Its steps do not change.
func (a *Answer) Progress() Progress {
	a.mu.Lock()
	defer a.mu.Unlock()
	return a.progress
}

// Done is closed once the job has ended, and its state has been kept for later prompts.
func (a *Answer) Done() <-chan struct{} { return a.done }

// Await returns the step at a place in the answer. The last one comes only once the job is done.
func (a *Answer) Await(ctx context.Context, place int) (step Step, isLast bool, err error) {
	for isDone := false; ctx.Err() == nil; {
		p := a.Progress()
		isLast = p.Ending != "" && place == len(p.Steps)-1
		switch {
		case place < len(p.Steps) && (isDone || !isLast):
			return p.Steps[place], isLast, nil
		case isDone:
			return Step{}, false, p.Err
		}
		select {
		case <-a.grew:
		case <-ctx.Done():
		case <-a.done:
			isDone = true
		}
	}
	return Step{}, false, ctx.Err()
}
