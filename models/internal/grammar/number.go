package grammar

import (
	"cmp"
	"math/big"
	"strings"
)

const (
	// A number has at most so many digits, unless a bound needs more. So it cannot run on, and an integer fits int64.
	usualWholeDigits, usualFractionDigits = 18, 20
	// maxExponentDigits keeps a number within float64. Only a number with no bounds has an exponent.
	maxExponentDigits = 2
	maxBoundDigits    = 400
)

// numberBounds are inclusive, and nil where there is none.
type numberBounds struct {
	least, most *big.Rat
	isInteger   bool
}

// A decimal is a magnitude's digits.
type decimal struct{ whole, fraction string }

// A span is the magnitudes that one sign allows.
type span struct {
	least, most decimal
	exists      bool
}

// A numeral is a number that has been read in part.
type numeral struct {
	part       numberPart
	isNegative bool
	digits     int // of this part
	// toLeast and toMost compare the digits so far with the first ones of each bound.
	toLeast, toMost int
}

type numberPart uint8

const (
	beforeSign numberPart = iota
	inWhole
	afterZero
	inDecimals
	beforeExponent
	inExponent
)

type numberWalk struct {
	positive, negative span
	fractionDigits     int
	hasExponent        bool
}

// rule returns nil if no number fits.
func (b numberBounds) rule(work *budget) (Rule, error) {
	w := b.walk()
	if b.least != nil && b.most != nil && b.least.Cmp(b.most) == 0 && (b.least.IsInt() || !b.isInteger) {
		digits, _ := b.least.FloatPrec()
		return Literal(b.least.FloatString(digits)), nil
	}
	a, err := explore(walk[numeral]{classes: singly("0123456789+-.eE"), next: w.next, accepts: w.accepts}, work)
	if err != nil {
		return nil, err
	}
	distances := a.distancesToEnd()
	if distances[0] == never {
		return nil, nil
	}
	for i, to := range a.moves {
		if to != dead && distances[to] == never {
			a.moves[i] = dead
		}
	}
	return numberRest{automaton: a}, nil
}

func (b numberBounds) walk() *numberWalk {
	w := &numberWalk{hasExponent: b.least == nil && b.most == nil && !b.isInteger}
	wholeDigits := usualWholeDigits
	w.fractionDigits = usualFractionDigits
	for _, bound := range []*big.Rat{b.least, b.most} {
		if bound != nil {
			digits, _ := bound.FloatPrec()
			w.fractionDigits = max(w.fractionDigits, digits)
			wholeDigits = max(wholeDigits, len(bound.FloatString(0))+1)
		}
	}
	largest, _ := new(big.Rat).SetString(strings.Repeat("9", wholeDigits))
	least := cmp.Or(b.least, new(big.Rat).Neg(largest))
	most := cmp.Or(b.most, largest)
	w.positive = w.spanOf(least, most)
	if least.Sign() < 0 {
		w.negative = w.spanOf(new(big.Rat).Neg(most), new(big.Rat).Neg(least))
	}
	if b.isInteger {
		w.fractionDigits = 0
	}
	return w
}

func (w *numberWalk) spanOf(least, most *big.Rat) span {
	digitsOf := func(value *big.Rat) (d decimal) {
		d.whole, d.fraction, _ = strings.Cut(value.FloatString(w.fractionDigits), ".")
		return d
	}
	if least.Sign() < 0 {
		least = new(big.Rat)
	}
	return span{least: digitsOf(least), most: digitsOf(most), exists: least.Cmp(most) <= 0}
}

func (w *numberWalk) spanFor(n numeral) *span {
	if n.isNegative {
		return &w.negative
	}
	return &w.positive
}

func (w *numberWalk) next(n numeral, r rune) (numeral, bool) {
	isDigit := r >= '0' && r <= '9'
	switch {
	case n.part == beforeSign && r == '-':
		return numeral{part: inWhole, isNegative: true}, true
	case n.part == beforeExponent && (r == '-' || r == '+'):
		return numeral{part: inExponent}, true
	case n.part >= beforeExponent:
		return numeral{part: inExponent, digits: n.digits + 1}, isDigit && n.digits < maxExponentDigits
	case isDigit:
		return w.addDigit(n, byte(r))
	case r == '.' && n.part != inDecimals && n.digits > 0:
		return w.endWhole(n), true
	}
	return numeral{part: beforeExponent}, (r == 'e' || r == 'E') && w.hasExponent && n.digits > 0
}

func (w *numberWalk) addDigit(n numeral, digit byte) (numeral, bool) {
	s := w.spanFor(n)
	least, most, room := s.least.whole, s.most.whole, len(s.most.whole)
	switch {
	case n.part == afterZero || !s.exists:
		return n, false
	case n.part == inDecimals:
		least, most, room = s.least.fraction, s.most.fraction, w.fractionDigits
	case n.digits == 0 && digit == '0':
		n.part = afterZero
	default:
		n.part = inWhole
	}
	if n.digits == room {
		return n, false
	}
	if n.toLeast == 0 && n.digits < len(least) {
		n.toLeast = cmp.Compare(digit, least[n.digits])
	}
	if n.toMost == 0 {
		n.toMost = cmp.Compare(digit, most[n.digits])
	}
	n.digits++
	return n, true
}

// endWhole lets the longer whole part be the larger.
func (w *numberWalk) endWhole(n numeral) numeral {
	s := w.spanFor(n)
	n.toLeast = cmp.Or(cmp.Compare(n.digits, len(s.least.whole)), n.toLeast)
	n.toMost = cmp.Or(cmp.Compare(n.digits, len(s.most.whole)), n.toMost)
	n.part = inDecimals
	n.digits = 0
	return n
}

func (w *numberWalk) accepts(n numeral) bool {
	switch {
	case n.digits == 0:
		return false
	case n.part == inExponent:
		return true
	case n.part != inDecimals:
		n = w.endWhole(n)
	}
	isLeastLarger := strings.Trim(w.spanFor(n).least.fraction[n.digits:], "0") != ""
	return n.toMost <= 0 && (n.toLeast > 0 || n.toLeast == 0 && !isLeastLarger)
}

// A numberRest is what is left of a number.
type numberRest struct {
	*automaton
	state int32
}

func (n numberRest) step(m *machine, b byte, rest *stack) {
	if next := n.next(n.state, rune(b)); next != dead {
		m.keep(rest, numberRest{n.automaton, next})
	}
	if n.mayBeEmpty() {
		m.feed(b, rest)
	}
}

func (n numberRest) mayBeEmpty() bool { return n.accepts[n.state] }
