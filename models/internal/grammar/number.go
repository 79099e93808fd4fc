package grammar

import "cmp"

const (
	// maxDigits keeps a number from running on. It leaves room for any float64 with no exponent.
	maxDigits         = 400
	maxExponentDigits = 3
)

// A span is the magnitudes that one sign allows.
type span struct {
	least, most decimal
	exists      bool
}

// A numberSet is the numbers between two bounds. An integer has neither a point nor an exponent, as Go's types demand.
type numberSet struct {
	positive, negative span
	isInteger          bool
}

// newNumberSet takes inclusive bounds, which for integers are whole. It returns nil if no number fits.
func newNumberSet(least, most decimal, isInteger bool) Rule {
	if least.compare(most) > 0 {
		return nil
	}
	spanOf := func(least, most decimal) span {
		if least.isNegative {
			least = decimal{}
		}
		return span{least, most, !most.isNegative}
	}
	s := &numberSet{positive: spanOf(least, most), isInteger: isInteger}
	if least.isNegative {
		s.negative = spanOf(most.negated(), least.negated())
	}
	return numberStart{s}
}

type numberStart struct{ *numberSet }

func (n numberStart) step(m *machine, b byte, rest *stacks) {
	switch {
	case b == '-' && n.negative.exists:
		m.keep(rest, mantissa{span: &n.negative, isInteger: n.isInteger})
	case n.positive.exists:
		mantissa{span: &n.positive, isInteger: n.isInteger}.step(m, b, rest)
	}
}

func (numberStart) mayBeEmpty() bool { return false }

// A mantissa is a number's digits so far.
type mantissa struct {
	*span
	isInteger bool
	part      numberPart
	// significant counts the digits from the first that is not 0. Those stand for 0.digits × 10^scale.
	significant, scale int
	// toLeast and toMost compare them with the first digits of each bound.
	toLeast, toMost int
	// mayScale says that it has one digit before its point, so that an exponent may yet bring it within the bounds.
	mayScale bool
}

type numberPart uint8

const (
	beforeDigits numberPart = iota
	inWhole
	afterPoint
	inDecimals
)

func (n mantissa) step(m *machine, b byte, rest *stacks) {
	hasDigit := n.part == inWhole || n.part == inDecimals
	switch {
	case b >= '0' && b <= '9':
		if next, isAlive := n.afterDigit(b); isAlive {
			m.keep(rest, next)
		}
	case b == '.' && n.part == inWhole && !n.isInteger:
		n.part = afterPoint
		if n.canEnd() {
			m.keep(rest, n)
		}
		return
	case (b == 'e' || b == 'E') && hasDigit && !n.isInteger:
		least, most := n.exponents(true)
		if e := (exponentRest{least: least - n.scale, most: most - n.scale, maySign: true}); e.canEnd() {
			m.keep(rest, e)
		}
	}
	if n.mayBeEmpty() {
		m.feed(b, rest)
	}
}

func (n mantissa) afterDigit(digit byte) (mantissa, bool) {
	isWholePart := n.part <= inWhole
	if n.part == inWhole && n.significant == 0 || max(n.significant, -n.scale) >= maxDigits {
		return n, false
	}
	if isWholePart {
		n.mayScale = n.part == beforeDigits && digit != '0' && !n.isInteger
		n.part = inWhole
	} else {
		n.part = inDecimals
	}
	switch {
	case n.significant > 0 || digit != '0':
		n.toLeast = cmp.Or(n.toLeast, cmp.Compare(digit, n.least.digit(n.significant)))
		n.toMost = cmp.Or(n.toMost, cmp.Compare(digit, n.most.digit(n.significant)))
		n.significant++
		if isWholePart {
			n.scale++
		}
	case !isWholePart:
		n.scale--
	}
	return n, n.canEnd()
}

// exponents returns the range of e for which 0.digits × 10^e can be within the bounds. isLast allows no more digits.
func (n mantissa) exponents(isLast bool) (least, most int) {
	switch {
	case n.significant == 0 && n.least.isZero():
		return -never, never
	case n.significant == 0 || n.most.isZero():
		return never, -never
	}
	least, most = n.least.exponent, n.most.exponent
	if n.least.isZero() {
		least = -never
	} else if n.toLeast < 0 || n.toLeast == 0 && isLast && n.significant < len(n.least.digits) {
		least++
	}
	if n.toMost > 0 {
		most--
	}
	return least, most
}

func (n mantissa) canEnd() bool {
	least, most := n.exponents(false)
	switch {
	case n.significant == 0: // its first digit may yet come, at any later place
		return n.least.isZero() || n.least.exponent <= n.scale
	case n.mayScale:
		return least <= most
	case n.part == inWhole:
		return max(least, n.scale) <= most
	}
	return least <= n.scale && n.scale <= most
}

func (n mantissa) mayBeEmpty() bool {
	least, most := n.exponents(true)
	return (n.part == inWhole || n.part == inDecimals) && least <= n.scale && n.scale <= most
}

// An exponentRest is what is left of an exponent. After a minus, its bounds are those of the negation.
type exponentRest struct {
	least, most   int
	value, digits int
	maySign       bool
}

func (e exponentRest) step(m *machine, b byte, rest *stacks) {
	next := e
	next.maySign = false
	switch {
	case b == '+' && e.maySign:
	case b == '-' && e.maySign:
		next.least, next.most = -e.most, -e.least
	case b >= '0' && b <= '9' && e.digits < maxExponentDigits:
		next.value = 10*e.value + int(b-'0')
		next.digits++
	default:
		if e.mayBeEmpty() {
			m.feed(b, rest)
		}
		return
	}
	if next.canEnd() {
		m.keep(rest, next)
	}
}

func (e exponentRest) canEnd() bool {
	if e.maySign {
		return max(e.least, -999) <= min(e.most, 999)
	}
	for unit, digits := 1, e.digits; digits <= maxExponentDigits; unit, digits = 10*unit, digits+1 {
		if max(e.least, e.value*unit) <= min(e.most, (e.value+1)*unit-1) {
			return true
		}
	}
	return false
}

func (e exponentRest) mayBeEmpty() bool {
	return e.digits > 0 && e.least <= e.value && e.value <= e.most
}
