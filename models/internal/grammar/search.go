package grammar

import (
	"cmp"
	"encoding/binary"
	"regexp/syntax"
	"slices"

	"github.com/packmul/packmul/models/internal/budget"
)

// A search runs a pattern's NFA. A lookahead is a search of its own, which a thread carries as a condition.
type search struct {
	*pattern
	work        *budget.Budget
	looksAround bool
	threadSets  table[thread]
	conditions  table[condition]
	closures    map[closureKey][]thread
	afterGroup  map[uint32]uint32 // by the instruction that opens a lookahead
}

// A position is where a search stands in a text.
type position struct {
	threads  uint32
	previous rune // stands for the last character, or is −1
}

// A thread has matched if it gets to the end of its expression, and its conditions hold. 0 is no conditions.
type thread struct{ pc, conditions uint32 }

// hasMatched is the pc of a thread that has got to the end.
const hasMatched = 1<<32 - 1

// A condition says that some threads must match, or if isNegated is 1, that they must not.
type condition struct{ threads, isNegated uint32 }

// Every table numbers the empty set so. For threads, the second is the set that has matched for certain.
const noThreads, certainMatch = 0, 1

type pair interface {
	comparable
	packed() uint64
}

func (t thread) packed() uint64 { return uint64(t.pc)<<32 | uint64(t.conditions) }

func (c condition) packed() uint64 { return uint64(c.threads)<<32 | uint64(c.isNegated) }

// A table numbers sets of pairs.
type table[Pair pair] struct {
	numbers map[string]uint32
	sets    [][]Pair
	key     []byte
}

// numberOf may reorder the pairs.
func (t *table[Pair]) numberOf(pairs []Pair, work *budget.Budget) uint32 {
	work.Spend(2 + len(pairs))
	slices.SortFunc(pairs, func(a, b Pair) int { return cmp.Compare(a.packed(), b.packed()) })
	pairs = slices.Compact(pairs)
	t.key = t.key[:0]
	for _, p := range pairs {
		t.key = binary.LittleEndian.AppendUint64(t.key, p.packed())
	}
	number, isKnown := t.numbers[string(t.key)]
	if !isKnown {
		const setSteps, setBytes = 6, 100
		work.Spend(setSteps)
		work.Allocate(1, setBytes+2*len(t.key))
		number = uint32(len(t.sets))
		t.numbers[string(t.key)] = number
		t.sets = append(t.sets, slices.Clone(pairs))
	}
	return number
}

func newSearch(p *pattern, work *budget.Budget) *search {
	work.Spend(20 + len(p.program.Inst)/8)
	s := &search{pattern: p, work: work, looksAround: p.looksAround()}
	s.closures = map[closureKey][]thread{}
	s.afterGroup = map[uint32]uint32{}
	s.threadSets.numbers = map[string]uint32{}
	s.conditions.numbers = map[string]uint32{}
	s.setOfConditions(nil)
	s.setOfThreads(nil)
	s.setOfThreads([]thread{{pc: hasMatched}})
	return s
}

func (s *search) setOfThreads(threads []thread) uint32 {
	if slices.Contains(threads, thread{pc: hasMatched}) {
		threads = []thread{{pc: hasMatched}}
	}
	return s.threadSets.numberOf(threads, s.work)
}

func (s *search) setOfConditions(all []condition) uint32 {
	return s.conditions.numberOf(all, s.work)
}

func (s *search) start() position {
	return position{s.setOfThreads([]thread{{pc: uint32(s.program.Start)}}), -1}
}

func (s *search) next(at position, r rune) (position, bool) {
	threads := s.advance(at.threads, syntax.EmptyOpContext(at.previous, s.kindOf(r)), r)
	if s.program.StartCond()&syntax.EmptyBeginText == 0 { // so a match may also begin here
		threads = append(threads, thread{pc: uint32(s.program.Start)})
	}
	return position{s.setOfThreads(threads), s.kindOf(r)}, len(threads) > 0 && s.work.Err() == nil
}

// kindOf returns one character for all that the pattern's assertions treat alike.
func (s *search) kindOf(r rune) rune {
	switch {
	case s.looksAround && r == '\n':
		return r
	case s.looksAround && syntax.IsWordChar(r):
		return 'a'
	}
	return ' '
}

func (s *search) accepts(at position) bool {
	return s.matchesAtEnd(at.threads, syntax.EmptyOpContext(at.previous, -1))
}

func (s *search) matchesAtEnd(threads uint32, context syntax.EmptyOp) bool {
	fails := func(c condition) bool { return s.matchesAtEnd(c.threads, context) == (c.isNegated == 1) }
	return slices.ContainsFunc(s.closure(threads, context), func(t thread) bool {
		return s.work.Spend(1) && t.pc == hasMatched && !slices.ContainsFunc(s.conditions.sets[t.conditions], fails)
	})
}

// advance returns the threads that take a character.
func (s *search) advance(threads uint32, context syntax.EmptyOp, r rune) (next []thread) {
	waiting := s.closure(threads, context)
	if !s.work.Spend(2 + len(waiting)/2) {
		return nil
	}
	next = make([]thread, 0, len(waiting)+1)
	for _, t := range waiting {
		if t.pc != hasMatched {
			inst := &s.program.Inst[t.pc]
			if !inst.MatchRune(r) {
				continue
			}
			t.pc = inst.Out
		}
		conditions, mayHold := s.advanceConditions(t.conditions, context, r)
		if mayHold {
			next = append(next, thread{t.pc, conditions})
		}
	}
	return next
}

func (s *search) advanceConditions(number uint32, context syntax.EmptyOp, r rune) (next uint32, mayHold bool) {
	if number == 0 {
		return 0, true
	}
	var open []condition
	for _, c := range s.conditions.sets[number] {
		c.threads = s.setOfThreads(s.advance(c.threads, context, r))
		switch {
		case c.threads > certainMatch:
			open = append(open, c)
		case (c.threads == noThreads) != (c.isNegated == 1):
			return 0, false
		}
	}
	return s.setOfConditions(open), true
}

type closureKey struct {
	threads uint32
	context syntax.EmptyOp
}

// closure returns the threads that wait for a character or have matched, once some have gone as far as they can.
func (s *search) closure(threads uint32, context syntax.EmptyOp) []thread {
	key := closureKey{threads, context}
	waiting, isKnown := s.closures[key]
	if isKnown {
		return waiting
	}
	isSeen := map[thread]bool{}
	for todo := slices.Clone(s.threadSets.sets[threads]); len(todo) > 0 && s.work.Spend(2); {
		t := todo[len(todo)-1]
		todo = todo[:len(todo)-1]
		if isSeen[t] {
			continue
		}
		isSeen[t] = true
		if t.pc == hasMatched || len(s.program.Inst[t.pc].Rune) > 0 {
			waiting = append(waiting, t)
		} else {
			todo = s.appendFollowers(todo, t, context)
		}
	}
	const maxClosures = 1024 // each is needed for the moves of one state, and seldom later
	if len(s.closures) == maxClosures {
		clear(s.closures)
	}
	s.closures[key] = waiting
	return waiting
}

// appendFollowers takes a thread at an instruction that reads no character.
func (s *search) appendFollowers(threads []thread, t thread, context syntax.EmptyOp) []thread {
	inst := &s.program.Inst[t.pc]
	next := thread{inst.Out, t.conditions}
	switch {
	case inst.Op == syntax.InstAlt || inst.Op == syntax.InstAltMatch:
		return append(threads, next, thread{inst.Arg, t.conditions})
	case inst.Op == syntax.InstEmptyWidth && syntax.EmptyOp(inst.Arg)&^context != 0,
		inst.Op == syntax.InstFail, inst.Op == syntax.InstRune:
		return threads
	case inst.Op == syntax.InstMatch || s.isLookahead(inst) && inst.Arg%2 == 1:
		next.pc = hasMatched
	case s.isLookahead(inst):
		own := condition{threads: s.setOfThreads([]thread{{pc: inst.Out}})}
		if s.names[inst.Arg/2] == notAheadGroup {
			own.isNegated = 1
		}
		all := append(slices.Clone(s.conditions.sets[t.conditions]), own)
		next = thread{s.instructionAfterGroup(t.pc), s.setOfConditions(all)}
	}
	return append(threads, next)
}

// isLookahead reports whether an instruction opens or closes one.
func (s *search) isLookahead(inst *syntax.Inst) bool {
	return inst.Op == syntax.InstCapture && (s.names[inst.Arg/2] == aheadGroup || s.names[inst.Arg/2] == notAheadGroup)
}

// instructionAfterGroup relies on Go's compiler, which writes a group's instructions between its two captures.
func (s *search) instructionAfterGroup(opening uint32) uint32 {
	if after, isKnown := s.afterGroup[opening]; isKnown {
		return after
	}
	closing := s.program.Inst[opening].Arg + 1
	rest := s.program.Inst[opening:]
	closes := func(inst syntax.Inst) bool { return inst.Op == syntax.InstCapture && inst.Arg == closing }
	at := slices.IndexFunc(rest, closes)
	s.work.Spend(at / 8)
	s.afterGroup[opening] = rest[at].Out
	return rest[at].Out
}
