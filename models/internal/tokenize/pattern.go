package tokenize

import (
	"errors"
	"fmt"
	"math"
	"regexp"
	"regexp/syntax"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"
)

// A pattern is a regular expression of the simple kind that tokenizers use: the first of some alternatives that
// matches, each a row of character classes with counts. Go's own package lacks their look-ahead, and is several
// times slower.
type pattern [][]term

// A term matches from least to most characters of a class, as many as it can.
type term struct {
	class       *characterClass
	least, most int
}

// A term without a class is the look-ahead (?!\S).
var beforeSpaceOrEnd term

type characterClass struct {
	ascii  [utf8.RuneSelf]bool
	ranges []rune // the first and last of each
}

func newClass(ranges []rune) *characterClass {
	c := &characterClass{ranges: ranges}
	for r := range c.ascii {
		c.ascii[r] = c.has(rune(r))
	}
	return c
}

func (c *characterClass) has(r rune) bool {
	place, isBound := slices.BinarySearch(c.ranges, r)
	return isBound || place%2 == 1
}

const (
	trailingSpaces = `|\s+(?!\S)|\s+`
	gpt2Pattern    = `'s|'t|'re|'ve|'m|'ll|'d| ?\p{L}+| ?\p{N}+| ?[^\s\p{L}\p{N}]+` + trailingSpaces
	llama3Pattern  = `(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}{1,3}|` +
		` ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+` + trailingSpaces
	qwen2Pattern = `(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}|` +
		` ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+` + trailingSpaces
	qwen35Pattern = `(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?[\p{L}\p{M}]+|\p{N}|` +
		` ?[^\s\p{L}\p{M}\p{N}]+[\r\n]*|\s*[\r\n]+` + trailingSpaces
)

// patternSyntax is the parts of a pattern that mean the same in Go as in the reference's engine, once \s is spelt out.
var (
	patternSyntax = regexp.MustCompile(`^(\\[srnt]|\\p\{[LNMPS][a-z]?\}|\[\^?|\(\?i?:|` +
		`\(\?!\\S\)|\{\d(,\d?)?\}|[-\w '/|?*+)\]]|[^\x00-\x7f])*$`)
	patternClass = regexp.MustCompile(`\[[^\]]*\]|\\s|\\p\{N\}`)
)

func compilePattern(source string) (pattern, error) {
	const spaces = `\t-\r\x{85}\p{Z}`
	// The reference knows the digits of Unicode 16, and Go does not.
	const numbers = `\p{N}\x{10D40}-\x{10D49}\x{116D0}-\x{116E3}\x{11BF0}-\x{11BF9}` +
		`\x{16130}-\x{16139}\x{16D70}-\x{16D79}\x{1CCF0}-\x{1CCF9}\x{1E5F1}-\x{1E5FA}`
	// \b, which the syntax above keeps out, stands for the look-ahead while Go parses the rest.
	translated := patternClass.ReplaceAllStringFunc(strings.ReplaceAll(source, `(?!\S)`, `\b`),
		func(class string) string {
			return "[" + strings.NewReplacer(`\s`, spaces, `\p{N}`, numbers).Replace(strings.Trim(class, "[]")) + "]"
		})
	refusal := fmt.Errorf("its pattern %.200q is not supported", source)
	if len(source) > 1<<12 || !patternSyntax.MatchString(source) {
		return nil, refusal
	}
	tree, err := syntax.Parse(translated, syntax.Perl)
	if err != nil {
		return nil, refusal
	}
	p := flatten(tree)
	matchesNothing := func(terms []term) bool {
		return !slices.ContainsFunc(terms, func(t term) bool { return t.least > 0 })
	}
	if p == nil || slices.ContainsFunc(p, matchesNothing) {
		return nil, refusal
	}
	return p, nil
}

// literalPattern matches just a text.
func literalPattern(text string) pattern {
	return flatten(&syntax.Regexp{Op: syntax.OpLiteral, Rune: []rune(text)})
}

// flatten returns nil for an expression that is not of the simple kind.
func flatten(tree *syntax.Regexp) (p pattern) {
	const mostAlternatives = 256
	switch tree.Op {
	case syntax.OpEmptyMatch:
		return pattern{{}}
	case syntax.OpWordBoundary:
		return pattern{{beforeSpaceOrEnd}}
	case syntax.OpCharClass:
		return pattern{{{newClass(tree.Rune), 1, 1}}}
	case syntax.OpLiteral:
		var terms []term
		for _, r := range tree.Rune {
			terms = append(terms, term{classOf(r, tree.Flags&syntax.FoldCase != 0), 1, 1})
		}
		return pattern{terms}
	case syntax.OpStar, syntax.OpPlus, syntax.OpQuest, syntax.OpRepeat:
		return flattenRepeat(tree)
	case syntax.OpConcat:
		p = pattern{{}}
	case syntax.OpAlternate:
	default:
		return nil
	}
	for _, sub := range tree.Sub {
		next := flatten(sub)
		switch {
		case next == nil || len(p)*len(next) > mostAlternatives:
			return nil
		case tree.Op == syntax.OpAlternate:
			p = append(p, next...)
		default:
			p = p.followedBy(next)
		}
	}
	return p
}

func (p pattern) followedBy(next pattern) (both pattern) {
	for _, first := range p {
		for _, second := range next {
			both = append(both, slices.Concat(first, second))
		}
	}
	return both
}

func flattenRepeat(tree *syntax.Regexp) pattern {
	counts := map[syntax.Op][2]int{syntax.OpStar: {0, -1}, syntax.OpPlus: {1, -1},
		syntax.OpQuest: {0, 1}, syntax.OpRepeat: {tree.Min, tree.Max}}[tree.Op]
	if counts[1] < 0 {
		counts[1] = math.MaxInt
	}
	inner := flatten(tree.Sub[0])
	switch {
	case inner == nil || tree.Flags&syntax.NonGreedy != 0:
		return nil
	case len(inner) == 1 && len(inner[0]) == 1 && inner[0][0].least == 1 && inner[0][0].most == 1:
		return pattern{{{inner[0][0].class, counts[0], counts[1]}}}
	case tree.Op == syntax.OpQuest:
		return append(inner, nil)
	}
	return nil
}

func classOf(r rune, anyCase bool) *characterClass {
	ranges := []rune{r, r}
	for other := unicode.SimpleFold(r); anyCase && other != r; other = unicode.SimpleFold(other) {
		ranges = append(ranges, other, other)
	}
	slices.Sort(ranges)
	return newClass(ranges)
}

// A search is a pattern at work on one text. Its budget of steps keeps the time linear, whatever the pattern.
type search struct {
	pattern
	text   string
	budget int
}

var errSlowPattern = errors.New("tokenizer: the model's pattern takes too many steps on this text")

func (p pattern) in(text string) search {
	const stepsPerByte = 1 << 10
	return search{p, text, stepsPerByte * min(len(text)+1, math.MaxInt/stepsPerByte)}
}

// next returns the first match from a place on, which is empty and at the text's end if there is none.
func (s *search) next(from int) (first, end int, err error) {
	for first = from; first < len(s.text); first += characterAt(s.text[first:]) {
		for _, terms := range s.pattern {
			end = s.match(terms, first)
			if s.budget < 0 {
				return 0, 0, errSlowPattern
			}
			if end >= 0 {
				return first, end, nil
			}
		}
	}
	return len(s.text), len(s.text), nil
}

// match returns where the terms end, or −1.
func (s *search) match(terms []term, at int) int {
	if len(terms) == 0 {
		return at
	}
	t, count := terms[0], 0
	if t.class == nil {
		if r, size := utf8.DecodeRuneInString(s.text[at:]); size > 0 && !unicode.IsSpace(r) {
			return -1
		}
		return s.match(terms[1:], at)
	}
	for ; count < t.most && at < len(s.text); count++ {
		size := t.class.lengthIn(s.text[at:])
		if size == 0 {
			break
		}
		at += size
	}
	for s.budget -= count + 1; count >= t.least && s.budget >= 0; count-- {
		if end := s.match(terms[1:], at); end >= 0 {
			return end
		}
		_, size := utf8.DecodeLastRuneInString(s.text[:at])
		at -= size
	}
	return -1
}

// lengthIn returns the length of a text's first character if that is in the class, or else 0.
func (c *characterClass) lengthIn(text string) int {
	if text[0] < utf8.RuneSelf {
		if c.ascii[text[0]] {
			return 1
		}
		return 0
	}
	r, size := utf8.DecodeRuneInString(text)
	if c.has(r) {
		return size
	}
	return 0
}
