package grammar

import (
	"cmp"
	"fmt"
	"math"
	"math/big"
	"strconv"
	"strings"
)

// A decimal is a number, exactly: 0.digits × 10^exponent. Its digits neither begin nor end with 0, and 0 has none.
type decimal struct {
	isNegative bool
	digits     string
	exponent   int
}

// parseDecimal takes a number as JSON writes it.
func parseDecimal(text string) (d decimal) {
	text, d.isNegative = strings.CutPrefix(strings.ToLower(text), "-")
	mantissa, exponent, _ := strings.Cut(text, "e")
	whole, fraction, _ := strings.Cut(mantissa, ".")
	written, _ := strconv.ParseInt(exponent, 10, 32) // which is 0 if there is none, and the limit if it is past that
	digits := strings.TrimLeft(whole+fraction, "0")
	d.digits = strings.TrimRight(digits, "0")
	d.exponent = int(written) + len(digits) - len(fraction)
	if d.digits == "" {
		return decimal{}
	}
	return d
}

func decimalOf(value float64) decimal { return parseDecimal(strconv.FormatFloat(value, 'e', -1, 64)) }

var largestFloat = decimalOf(math.MaxFloat64)

// isSane reports whether it is within the range of float64, and has no more digits than an answer's number may.
func (d decimal) isSane() bool {
	const leastExponent = -323
	return d.compareMagnitude(largestFloat) <= 0 && d.exponent >= leastExponent && len(d.digits) <= maxDigits
}

func (d decimal) isZero() bool { return d.digits == "" }

func (d decimal) isInteger() bool { return len(d.digits) <= d.exponent || d.isZero() }

func (d decimal) sign() int {
	switch {
	case d.isNegative:
		return -1
	case d.isZero():
		return 0
	}
	return 1
}

func (d decimal) negated() decimal {
	d.isNegative = !d.isNegative && !d.isZero()
	return d
}

func (d decimal) compareMagnitude(other decimal) int {
	if d.isZero() || other.isZero() {
		return cmp.Compare(len(d.digits), len(other.digits))
	}
	return cmp.Or(cmp.Compare(d.exponent, other.exponent), strings.Compare(d.digits, other.digits))
}

func (d decimal) compare(other decimal) int {
	return cmp.Or(cmp.Compare(d.sign(), other.sign()), d.sign()*d.compareMagnitude(other))
}

// digit returns the one at a place among its digits, which is 0 past their end.
func (d decimal) digit(place int) byte {
	if place < len(d.digits) {
		return d.digits[place]
	}
	return '0'
}

func (d decimal) minus() string { return strings.Repeat("-", max(0, -d.sign())) }

// scientific is how Python writes it with an exponent.
func (d decimal) scientific() string {
	mantissa := strings.TrimSuffix(string(d.digit(0))+"."+d.digits[min(1, len(d.digits)):], ".")
	return fmt.Sprintf("%s%se%+03d", d.minus(), mantissa, d.exponent-1)
}

// plain has no exponent. The number must be sane.
func (d decimal) plain() string {
	switch {
	case d.isZero():
		return "0"
	case d.isInteger():
		return d.minus() + d.digits + strings.Repeat("0", d.exponent-len(d.digits))
	case d.exponent > 0:
		return d.minus() + d.digits[:d.exponent] + "." + d.digits[d.exponent:]
	}
	return d.minus() + "0." + strings.Repeat("0", -d.exponent) + d.digits
}

// spellings are how Python, Go and JavaScript write it. The number must be sane.
func (d decimal) spellings() []string {
	const leastPlain, mostPlain = -3, 21
	if d.exponent >= leastPlain && (d.exponent <= mostPlain || !d.isInteger()) {
		return []string{d.plain()}
	}
	return []string{d.plain(), d.scientific(), strings.Replace(d.scientific(), "e-0", "e-", 1)}
}

// rational needs a sane number.
func (d decimal) rational() *big.Rat {
	exact, _ := new(big.Rat).SetString(d.plain())
	return exact
}

// A bound is the least that a number may be. The most is kept as the least that its negation may be.
type bound struct {
	decimal
	isExclusive bool
}

func (b bound) admits(d decimal) bool {
	order := d.compare(b.decimal)
	return order > 0 || order == 0 && !b.isExclusive
}

// lowest returns the least number that it admits. A fraction still keeps off the bound once a program has rounded it.
func (b bound) lowest(isInteger bool) decimal {
	switch {
	case isInteger:
		exact := b.rational()
		whole := new(big.Int).Div(exact.Num(), exact.Denom())
		if b.isExclusive || !exact.IsInt() {
			whole.Add(whole, big.NewInt(1))
		}
		return parseDecimal(whole.String())
	case !b.isExclusive:
		return b.decimal
	}
	value, _ := strconv.ParseFloat(b.scientific(), 64) // it is sane
	if value == math.MaxFloat64 {
		return parseDecimal("1e309")
	}
	return decimalOf(math.Nextafter(value, math.Inf(1)))
}
