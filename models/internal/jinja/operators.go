package jinja

import (
	"cmp"
	"math"
	"math/big"
	"slices"
	"strings"
)

func (r *run) calculate(operator string, left, right Value) Value {
	if operator == "~" {
		return r.concatenate(r.str(left), r.str(right))
	}
	a, leftIsInteger := asInt(left)
	b, rightIsInteger := asInt(right)
	x, leftIsNumber := asFloat(left)
	y, rightIsNumber := asFloat(right)
	switch {
	case leftIsNumber && rightIsNumber && y == 0 && (operator[0] == '/' || operator == "%"):
		r.fail("%s divides by zero", operator)
	case operator == "**" && (!leftIsInteger || !rightIsInteger || a < 0 || b < 0):
		r.refuse("** on anything but integers from 0 up")
	case leftIsInteger && rightIsInteger:
		return r.calculateIntegers(operator, a, b)
	case leftIsNumber && rightIsNumber:
		return r.finite(calculateFloats(operator, x, y))
	case operator == "+":
		return r.addSequences(left, right)
	case operator == "*" && rightIsInteger:
		return r.repeat(left, r.integer("*", right))
	case operator == "*" && leftIsInteger:
		return r.repeat(right, r.integer("*", left))
	case operator == "%":
		return r.formatWithPercent(r.text("%", left), right)
	case leftIsNumber:
		r.failOn(operator, right)
	}
	r.failOn(operator, left)
	return nil
}

func (r *run) finite(x float64) Float {
	if math.IsInf(x, 0) || math.IsNaN(x) {
		r.refuse("a number that is not finite")
	}
	return Float(x)
}

// exactInFloat is the largest integer up to which a float holds every one.
const exactInFloat = 1 << 53

func (r *run) calculateIntegers(operator string, a, b int64) Value {
	const small = 1 << 31
	isSmall := a > -small && a < small && b > -small && b < small
	switch {
	case operator == "/" && min(a, b) >= -exactInFloat && max(a, b) <= exactInFloat:
		return Float(float64(a) / float64(b))
	case operator == "+" && isSmall:
		return Int(a + b)
	case operator == "-" && isSmall:
		return Int(a - b)
	}
	r.spend(4)
	x, y := big.NewInt(a), big.NewInt(b)
	switch {
	case operator == "+":
		x.Add(x, y)
	case operator == "-":
		x.Sub(x, y)
	case operator == "*":
		x.Mul(x, y)
	case operator == "//":
		x = floorQuotient(x, y)
	case operator == "%":
		x.Sub(x, new(big.Int).Mul(floorQuotient(x, y), y))
	case operator == "**" && (a <= 1 || b < 64):
		x.Exp(x, y, nil)
	default:
		x = nil
	}
	if x == nil || !x.IsInt64() {
		r.refuse("%s with integers this large", operator)
	}
	return Int(x.Int64())
}

func floorQuotient(x, y *big.Int) *big.Int {
	quotient, remainder := new(big.Int).QuoRem(x, y, new(big.Int))
	if remainder.Sign()*y.Sign() < 0 {
		quotient.Sub(quotient, big.NewInt(1))
	}
	return quotient
}

func calculateFloats(operator string, x, y float64) float64 {
	switch operator {
	case "+":
		return x + y
	case "-":
		return x - y
	case "*":
		return x * y
	case "/":
		return x / y
	}
	// The remainder has the divisor's sign, and the quotient is the whole number that goes with it.
	remainder := math.Mod(x, y)
	quotient := (x - remainder) / y
	if remainder != 0 && remainder < 0 != (y < 0) {
		remainder += y
		quotient--
	}
	if operator == "%" {
		return math.Copysign(remainder, y)
	}
	whole := math.Floor(quotient)
	if quotient-whole > 0.5 {
		whole++
	}
	return math.Copysign(whole, x/y)
}

func (r *run) addSequences(left, right Value) Value {
	switch a := left.(type) {
	case *Text:
		b, isText := right.(*Text)
		if isText && (a.isMarkup || b.isMarkup) {
			return markSafe(r.concatenate(r.escape(a), r.escape(b)))
		}
		if isText {
			return r.concatenate(a, b)
		}
	case *List:
		if b, isList := right.(*List); isList && a.kind == b.kind && a.kind <= tupleKind {
			r.allocate(len(a.items)+len(b.items), itemBytes/4)
			return r.newList(a.kind, slices.Concat(a.items, b.items))
		}
	case undefined:
		r.failOn("+", left)
	}
	r.failOn("+ after a value of type "+left.typeName(), right)
	return nil
}

func (r *run) repeat(sequence Value, count int) Value {
	count = max(count, 0)
	if list, isList := sequence.(*List); isList && list.kind <= tupleKind {
		r.allocate(count, len(list.items)*itemBytes/4)
		return r.newList(list.kind, slices.Repeat(list.items, count))
	}
	text := r.text("*", sequence)
	if len(text.Caller) == 0 {
		b := r.newBuilder()
		b.repeat(text.String, count)
		return b.text()
	}
	return r.join(Own(""), count, func(int) *Text { return text })
}

func (r *run) compare(operator string, left, right Value) bool {
	switch operator {
	case "==":
		return r.equal(left, right)
	case "!=":
		return !r.equal(left, right)
	case "in":
		return r.contains(right, left)
	case "not in":
		return !r.contains(right, left)
	case "<":
		return r.order(left, right) < 0
	case "<=":
		return r.order(left, right) <= 0
	case ">":
		return r.order(left, right) > 0
	}
	return r.order(left, right) >= 0
}

// orderNumbers is exact even for integers that no float holds.
func orderNumbers(left, right Value) (order int, areNumbers bool) {
	x, leftIsNumber := asFloat(left)
	y, rightIsNumber := asFloat(right)
	if !leftIsNumber || !rightIsNumber || x != y || math.Abs(x) < exactInFloat {
		return cmp.Compare(x, y), leftIsNumber && rightIsNumber
	}
	exact := func(value Value, near float64) *big.Float {
		if n, isInteger := asInt(value); isInteger {
			return new(big.Float).SetInt64(n)
		}
		return big.NewFloat(near)
	}
	return exact(left, x).Cmp(exact(right, y)), true
}

func (r *run) equal(left, right Value) bool {
	r.descend()
	defer r.ascend()
	if order, areNumbers := orderNumbers(left, right); areNumbers {
		return order == 0
	}
	_, leftIsWide := left.(wideInt)
	_, rightIsWide := right.(wideInt)
	if leftIsWide && right.typeName() == "float" || rightIsWide && left.typeName() == "float" {
		r.refuse("comparing a float with a number this large")
	}
	if left.typeName() != right.typeName() {
		return false
	}
	switch a := left.(type) {
	case None, undefined:
		return true
	case *Text:
		b, _ := right.(*Text)
		r.scan(a.String[:min(len(a.String), len(b.String))])
		return a.String == b.String
	case *List:
		b, _ := right.(*List)
		if a.kind != viewKind {
			return slices.EqualFunc(a.items, b.items, r.equal)
		}
	case *Dict:
		b, _ := right.(*Dict)
		return r.equalDicts(a, b)
	case Int, wideInt, *namespace, *generator, *loop:
		return left == right
	}
	r.refuse("comparing two values of type %s", left.typeName())
	return false
}

func (r *run) equalDicts(a, b *Dict) bool {
	if len(a.keys) != len(b.keys) {
		return false
	}
	for i, key := range a.keys {
		other := r.get(b, key)
		if other == nil || !r.equal(a.values[i], other) {
			return false
		}
	}
	return true
}

func (r *run) order(left, right Value) int {
	r.descend()
	defer r.ascend()
	if order, areNumbers := orderNumbers(left, right); areNumbers {
		return order
	}
	switch a := left.(type) {
	case *Text:
		if b, isText := right.(*Text); isText {
			r.scan(a.String)
			return strings.Compare(a.String, b.String)
		}
	case *List:
		if b, isList := right.(*List); isList && a.kind == b.kind && a.kind <= tupleKind {
			return slices.CompareFunc(a.items, b.items, r.orderItems)
		}
	}
	r.failOn("ordering against a value of type "+left.typeName(), right)
	return 0
}

// orderItems lets equal items pass, even if their type has no order.
func (r *run) orderItems(left, right Value) int {
	if r.equal(left, right) {
		return 0
	}
	return r.order(left, right)
}

func (r *run) contains(container, item Value) bool {
	switch c := container.(type) {
	case *Text:
		part, isText := item.(*Text)
		if !isText {
			r.failOn("in, with a string,", item)
		}
		return r.find(c.String, part.String) >= 0
	case *Dict:
		return r.get(c, item) != nil
	case *List:
		if c.kind == viewKind && !isScalar(item) {
			r.refuse("looking for a value of type %s in a dict view", item.typeName())
		}
	}
	pull := r.iterate(container)
	for next := pull(); next != nil; next = pull() {
		if r.equal(next, item) {
			return true
		}
	}
	return false
}

func isScalar(value Value) bool {
	switch value.(type) {
	case *List, *Dict:
		return false
	}
	return true
}

// find is strings.Index, and pays for the bytes that it reads.
func (r *run) find(text, part string) int {
	at := strings.Index(text, part)
	if at < 0 {
		r.spend(1 + len(text)/4)
	} else {
		r.spend(1 + (at+len(part))/4)
	}
	return at
}
