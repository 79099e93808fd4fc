package grammar

import (
	"regexp"
	"regexp/syntax"
	"slices"
	"strings"
	"unicode"

	"github.com/packmul/packmul/models/internal/budget"
)

// A pattern is a regular expression, which may match anywhere in a text.
type pattern struct {
	program *syntax.Prog
	names   []string // of its groups
	// whole is its DFA, or nil if that was too large.
	whole *automaton
}

var (
	caseFlag  = regexp.MustCompile(`\(\?[msU]*i`)
	wideRange = regexp.MustCompile(`-(\\x|[^\x00-\x7f])`)
)

// parsePattern pays first, since Go's parser and compiler cannot be stopped.
func parsePattern(source string, work *budget.Budget) (*pattern, error) {
	const sourceSteps, byteSteps, propertySteps, foldingSteps = 200, 30, 10_000, 100_000
	if !work.Spend(sourceSteps + byteSteps*len(source)) {
		return nil, work.Err()
	}
	source = fromECMA(source)
	work.Spend(4*len(source) + propertySteps*strings.Count(strings.ToLower(source), `\p`))
	if caseFlag.MatchString(source) {
		work.Spend(foldingSteps * len(wideRange.FindAllStringIndex(source, -1)))
	}
	const byteBytes = 100
	if !work.Allocate(len(source), byteBytes) {
		return nil, work.Err()
	}
	tree, err := syntax.Parse(source, syntax.Perl)
	if err != nil {
		return nil, err
	}
	const instructionSteps, instructionBytes = 10, 300
	if size := sizeOf(tree); !work.Spend(instructionSteps*size) || !work.Allocate(size, instructionBytes) {
		return nil, work.Err()
	}
	program, err := syntax.Compile(tree.Simplify())
	return &pattern{program: program, names: tree.CapNames()}, err
}

// sizeOf returns about how many instructions an expression takes.
func sizeOf(tree *syntax.Regexp) int {
	size := 1
	if tree.Op == syntax.OpLiteral {
		size = len(tree.Rune)
	}
	for _, part := range tree.Sub {
		size += sizeOf(part)
	}
	if tree.Op == syntax.OpRepeat {
		size *= max(1, tree.Min, tree.Max)
	}
	return size
}

// automaton returns the DFA of the texts that it matches.
func (p *pattern) automaton(work *budget.Budget) *automaton {
	s := newSearch(p, work)
	return explore(walk[position]{classes: p.classes(work), start: s.start(), next: s.next, accepts: s.accepts}, work)
}

func (p *pattern) matches(text string, work *budget.Budget) bool {
	if p.whole != nil {
		return work.Spend(1+len(text)) && p.whole.matches(text)
	}
	s := newSearch(p, work)
	at := s.start()
	for _, r := range text {
		next, isAlive := s.next(at, r)
		if !isAlive {
			return false
		}
		at = next
	}
	return s.accepts(at)
}

// classes returns the characters at which its treatment of them may change.
func (p *pattern) classes(work *budget.Budget) (classes []rune) {
	isSeen := map[*rune]bool{} // a class that is repeated shares its ranges
	for _, inst := range p.program.Inst {
		if len(inst.Rune) == 0 || isSeen[&inst.Rune[0]] || !work.Spend(2+len(inst.Rune)) {
			continue
		}
		first := inst.Rune[0]
		isSeen[&inst.Rune[0]] = true
		if len(inst.Rune) > 1 {
			for bounds := range slices.Chunk(inst.Rune, 2) {
				classes = append(classes, bounds[0], bounds[1]+1)
			}
			continue
		}
		classes = append(classes, first, first+1)
		for r := unicode.SimpleFold(first); r != first; r = unicode.SimpleFold(r) {
			classes = append(classes, r, r+1)
		}
	}
	if p.looksAround() {
		classes = append(classes, '\n', '\n'+1, '0', '9'+1, 'A', 'Z'+1, '_', '_'+1, 'a', 'z'+1)
	}
	return classes
}

// looksAround reports whether it asks for the edge of a word or of a line.
func (p *pattern) looksAround() bool {
	return slices.ContainsFunc(p.program.Inst, func(inst syntax.Inst) bool {
		return inst.Op == syntax.InstEmptyWidth &&
			syntax.EmptyOp(inst.Arg)&^(syntax.EmptyBeginText|syntax.EmptyEndText) != 0
	})
}
