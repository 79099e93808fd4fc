package grammar

import (
	"context"
	"errors"
	"fmt"
	"math/bits"
	"slices"

	"github.com/packmul/packmul/models/internal/budget"
)

const (
	// A matcher starts afresh when its machine holds so many bytes, or forgets its masks when it has so many.
	maxMachineBytes, maxMasks = 16 << 20, 128
	// passSteps is what all matchers may spend while a pass waits for them, which is about 5 ms.
	passSteps = 150_000
	// tokenSteps is what each token adds to its request's budget, for work that was too long for a pass to wait.
	tokenSteps = 200_000
)

// ErrTooManyWays matches the error of an answer whose rule has spent the request's budget.
var ErrTooManyWays = errors.New("the schema has too many ways to go on here; give it fewer patterns or alternatives")

// A Matcher follows one answer. It is for one goroutine at a time.
//
// While a pass waits, it works only within its share of passSteps. What is left must be done by CatchUp.
type Matcher struct {
	words   *Vocabulary
	machine *machine
	masks   map[state]Mask
	now     *place
	credit  int // the steps that CatchUp may spend
}

// A place is the end of the answer so far, or of some guesses after it.
type place struct {
	recent []int // its last tokens
	state  state
	unread string // has yet to move the state on

	// The rest is known once there is a mask.
	mask   Mask
	forced int // the only token, or −1
	goesOn bool

	guessed map[int]*place
}

// NewMatcher returns a matcher that is ready to go on from the start of an answer, or nil if the rule does not allow
// that. It keeps what is left of the budget.
func NewMatcher(r Rule, words *Vocabulary, begun string, work *budget.Budget) (*Matcher, error) {
	m := &Matcher{words: words, machine: newMachine(work), masks: map[state]Mask{}}
	m.now = &place{state: m.machine.start(r), unread: begun}
	if err := m.finishWork(); err != nil || m.now.state == stuck {
		return nil, err
	}
	return m, nil
}

// StartPass gives the matcher its share of a pass that has so many.
func (m *Matcher) StartPass(matchers int) {
	m.machine.Budget = budget.Of(context.Background(), passSteps/matchers, budget.RequestBytes)
}

// Add moves on by a token that was allowed. Unless it reports that the matcher is ready, CatchUp must come next.
func (m *Matcher) Add(token int) (isReady bool) {
	m.now = m.placeAfter(m.now, token)
	m.credit = min(m.credit+tokenSteps, budget.RequestSteps)
	return m.machine.held <= maxMachineBytes && m.settle(m.now)
}

// CatchUp does what Add had no time for.
func (m *Matcher) CatchUp(ctx context.Context) error {
	m.machine.Budget = budget.Of(ctx, m.credit, budget.RequestBytes)
	return m.finishWork()
}

func (m *Matcher) finishWork() error {
	work := m.machine.Budget
	for isSettled := false; !isSettled && work.Err() == nil; {
		if m.machine.held > maxMachineBytes {
			m.startAfresh()
		}
		const chunkBytes = 256
		if len(m.now.unread) > chunkBytes {
			m.now.state = m.machine.afterText(m.now.state, m.now.unread[:chunkBytes])
			m.now.unread = m.now.unread[chunkBytes:]
			continue
		}
		isSettled = m.settle(m.now)
	}
	m.credit, _ = work.Left()
	if errors.Is(work.Err(), budget.ErrSteps) || errors.Is(work.Err(), budget.ErrBytes) {
		return fmt.Errorf("%w: %w", ErrTooManyWays, work.Err())
	}
	return work.Err()
}

func (m *Matcher) startAfresh() {
	m.machine, m.now.state = m.machine.afresh(m.now.state)
	m.now.guessed = nil
	clear(m.masks)
}

// placeAfter takes a place that is settled.
func (m *Matcher) placeAfter(p *place, token int) *place {
	if p.guessed[token] != nil {
		return p.guessed[token]
	}
	next := &place{state: p.state, unread: m.words.texts[token]}
	next.recent = slices.Concat(p.recent[max(0, len(p.recent)+1-contextTokens):], []int{token})
	if slices.Contains(m.words.ends, token) {
		next.state = stuck
	}
	if p.guessed == nil {
		p.guessed = map[int]*place{}
	}
	p.guessed[token] = next
	return next
}

// settle works out what may follow a place, and reports whether the budget was enough.
func (m *Matcher) settle(p *place) bool {
	if p.mask != nil {
		return true
	}
	s := m.machine.afterText(p.state, p.unread)
	if s == unknown {
		return false
	}
	p.state, p.unread = s, ""
	count, _ := m.machine.nextBytes(s, 1)
	p.goesOn = count > 0
	p.forced = m.words.forcedToken(m.machine, s, p.recent)
	var mask Mask
	if p.forced >= 0 {
		mask = m.words.newMask()
		mask.add(p.forced)
	} else {
		mask = m.maskAt(s)
		p.forced = mask.only()
	}
	if m.machine.Err() == nil {
		p.mask = mask
	}
	return p.mask != nil
}

func (m *Matcher) maskAt(s state) Mask {
	if known := m.masks[s]; known != nil {
		return known
	}
	mask := m.words.maskOf(m.machine, s)
	if len(m.masks) == maxMasks {
		clear(m.masks)
	}
	if m.machine.Err() == nil {
		m.masks[s] = mask
	}
	return mask
}

// only returns the one token of a mask, or −1 if it has none or more.
func (m Mask) only() int {
	token := -1
	for i, word := range m {
		switch {
		case word == 0:
		case token >= 0 || bits.OnesCount64(word) > 1:
			return -1
		default:
			token = 64*i + bits.TrailingZeros64(word)
		}
	}
	return token
}

// MayEnd reports whether the text so far is a whole answer.
func (m *Matcher) MayEnd() bool { return m.machine.states[m.now.state].mayEnd }

// IsFinished reports whether nothing but the end can follow.
func (m *Matcher) IsFinished() bool { return m.MayEnd() && !m.now.goesOn }

// Allowed returns the tokens that may come next. The caller must not change them.
func (m *Matcher) Allowed() Mask { return m.now.mask }

// AllowedAfter is Allowed after some guesses. It returns nil if no text can follow them, or if the pass's time is up.
func (m *Matcher) AllowedAfter(guesses []int) Mask {
	p := m.now
	for _, token := range guesses {
		p = m.placeAfter(p, token)
		if !m.settle(p) || !p.goesOn {
			return nil
		}
	}
	return p.mask
}

// Forced returns up to so many next tokens that leave no choice.
func (m *Matcher) Forced(most int) (tokens []int) {
	for p := m.now; len(tokens) < most && m.settle(p) && p.goesOn && p.forced >= 0; p = m.placeAfter(p, p.forced) {
		tokens = append(tokens, p.forced)
	}
	return tokens
}
