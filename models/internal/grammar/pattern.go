package grammar

import (
	"cmp"
	"encoding/binary"
	"errors"
	"regexp"
	"regexp/syntax"
	"slices"
	"unicode"
)

// unicodeEscape also matches an escaped backslash, so that what follows one is left alone.
var unicodeEscape = regexp.MustCompile(`\\\\|\\u([[:xdigit:]]{4})`)

// patternAutomaton accepts the texts in which a regular expression matches somewhere.
func patternAutomaton(pattern string, work *budget) (*automaton, error) {
	pattern = unicodeEscape.ReplaceAllStringFunc(pattern, func(escape string) string {
		if escape == `\\` {
			return escape
		}
		return `\x{` + escape[2:] + "}"
	})
	tree, err := syntax.Parse(pattern, syntax.Perl)
	if err != nil {
		return nil, err
	}
	program, err := syntax.Compile(tree.Simplify())
	if err != nil {
		return nil, err
	}
	s := search{program: program, work: work, visits: make([]int, len(program.Inst))}
	classes, err := s.classes()
	if err != nil {
		return nil, err
	}
	a, err := explore(walk[string]{classes: classes, start: atStart, next: s.next, accepts: s.accepts}, work)
	return a, cmp.Or(err, work.spend(0))
}

// A search runs a regular expression's NFA. A state is a list of its instructions, or one of these.
const atStart, matched = "^", "!"

type search struct {
	program *syntax.Prog
	work    *budget
	visits  []int // when each instruction was last reached
	now     int

	// explore asks for all of a state's moves in turn.
	state   string
	waiting []uint32
	isFound bool
	isValid bool
}

func (s *search) classes() (classes []rune, err error) {
	for _, inst := range s.program.Inst {
		switch {
		case inst.Op == syntax.InstEmptyWidth &&
			syntax.EmptyOp(inst.Arg)&^(syntax.EmptyBeginText|syntax.EmptyEndText) != 0:
			return nil, errors.New(`neither \b, \B nor the flag m can be followed`)
		case len(inst.Rune) == 1:
			first := inst.Rune[0]
			classes = append(classes, first, first+1)
			for r := unicode.SimpleFold(first); r != first; r = unicode.SimpleFold(r) {
				classes = append(classes, r, r+1)
			}
		default:
			for bounds := range slices.Chunk(inst.Rune, 2) {
				classes = append(classes, bounds[0], bounds[1]+1)
			}
		}
		if err := s.work.spend(1 + 5*len(inst.Rune)); err != nil {
			return nil, err
		}
	}
	return classes, nil
}

// follow finds the instructions that wait for a character in a state, and whether it has a match.
func (s *search) follow(state string, allowed syntax.EmptyOp) {
	todo := []uint32{uint32(s.program.Start)}
	if state == atStart {
		allowed |= syntax.EmptyBeginText
	} else {
		for pc := range slices.Chunk([]byte(state), 4) {
			todo = append(todo, binary.LittleEndian.Uint32(pc))
		}
	}
	s.now++
	s.waiting = s.waiting[:0]
	s.isFound = false
	for len(todo) > 0 {
		pc := todo[len(todo)-1]
		todo = todo[:len(todo)-1]
		if s.visits[pc] == s.now {
			continue
		}
		s.visits[pc] = s.now
		*s.work--
		switch inst := &s.program.Inst[pc]; inst.Op {
		case syntax.InstAlt, syntax.InstAltMatch:
			todo = append(todo, inst.Out, inst.Arg)
		case syntax.InstCapture, syntax.InstNop:
			todo = append(todo, inst.Out)
		case syntax.InstEmptyWidth:
			if syntax.EmptyOp(inst.Arg)&^allowed == 0 {
				todo = append(todo, inst.Out)
			}
		case syntax.InstMatch:
			s.isFound = true
		case syntax.InstFail:
		default:
			s.waiting = append(s.waiting, pc)
		}
	}
	slices.Sort(s.waiting)
}

func (s *search) accepts(state string) bool {
	if state == matched {
		return true
	}
	s.follow(state, syntax.EmptyEndText)
	s.isValid = false
	return s.isFound
}

func (s *search) next(state string, r rune) (string, bool) {
	if state == matched {
		return matched, true
	}
	if !s.isValid || state != s.state {
		s.follow(state, 0)
		s.state = state
		s.isValid = true
	}
	if s.isFound {
		return matched, true
	}
	*s.work -= budget(len(s.waiting))
	var next []byte
	for _, pc := range s.waiting {
		if inst := &s.program.Inst[pc]; inst.MatchRune(r) {
			next = binary.LittleEndian.AppendUint32(next, inst.Out)
		}
	}
	return string(next), *s.work >= 0
}
