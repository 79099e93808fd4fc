package jinja

import (
	"math"
	"regexp"
	"strconv"
	"strings"
	"unicode"
)

type filter func(r *run, value Value, a arguments) Value

// filterNamed returns nil for a filter that is not supported.
func filterNamed(name string) filter {
	switch name {
	case "default", "d":
		return defaultFilter
	case "length", "count":
		return lengthFilter
	case "string", "safe", "escape", "e":
		return stringFilter
	case "trim":
		return trimFilter
	case "lower", "upper", "capitalize":
		return func(r *run, value Value, a arguments) Value { return caseMethod(r, r.plain(a, value), a) }
	case "title":
		return titleFilter
	case "replace":
		return replaceFilter
	case "indent":
		return indentFilter
	case "format":
		return formatFilter
	case "tojson":
		return toJSONFilter
	case "abs":
		return absFilter
	case "int":
		return intFilter
	case "float":
		return floatFilter
	case "round":
		return roundFilter
	}
	return sequenceFilterNamed(name)
}

// otherFilters are the rest of Jinja's.
const otherFilters = "attr batch center filesizeformat forceescape groupby pprint random slice striptags truncate " +
	"urlencode urlize wordcount wordwrap xmlattr"

func isJinjaFilter(name string) bool { return filterNamed(name) != nil || hasWord(otherFilters, name) }

func (r *run) applyFilter(value Value, a arguments) Value {
	apply := filterNamed(a.callee)
	if apply == nil {
		r.refuse("the filter %.40q", a.callee)
	}
	r.descend()
	defer r.ascend()
	return apply(r, value, a)
}

// plain returns the string that a filter works on.
func (r *run) plain(a arguments, value Value) *Text { return r.text(a.callee, r.str(value)) }

func defaultFilter(r *run, value Value, a arguments) Value {
	given := a.bind(r, 0, "default_value", "boolean")
	_, isUndefined := value.(undefined)
	if isUndefined || r.flag(given[1]) && !r.isTrue(value) {
		return or(given[0], Own(""))
	}
	return value
}

func lengthFilter(r *run, value Value, a arguments) Value {
	a.none(r)
	return Int(r.length(value))
}

func stringFilter(r *run, value Value, a arguments) Value {
	a.none(r)
	switch a.callee {
	case "string":
		return r.str(value)
	case "safe":
		return markSafe(r.str(value))
	}
	return r.escape(r.str(value))
}

func trimFilter(r *run, value Value, a arguments) Value {
	text, characters := r.str(value), a.bind(r, 0, "chars")[0]
	if text.isMarkup && characters == nil {
		return markSafe(r.strip(text, nil, true, true))
	}
	return r.strip(r.plain(a, text), characters, true, true)
}

func titleFilter(r *run, value Value, a arguments) Value {
	a.none(r)
	endsWord := func(c rune) bool { return isSpace(c) || strings.ContainsRune("-({[<", c) }
	return r.startWords(r.plain(a, value), unicode.ToUpper, endsWord)
}

func replaceFilter(r *run, value Value, a arguments) Value {
	given := a.bind(r, 2, "old", "new", "count")
	count := -1
	if !isAbsent(given[2]) {
		count = r.integer(a.callee, given[2])
	}
	return r.replace(r.str(value), r.str(given[0]).String, r.str(given[1]), count)
}

func indentFilter(r *run, value Value, a arguments) Value {
	given := a.bind(r, 0, "width", "first", "blank")
	indent := r.indentation(a.callee, or(given[0], Int(4)))
	b := r.newBuilder()
	for i, item := range r.lines(r.concatenate(r.text(a.callee, value), Own("\n")), false) {
		line, _ := item.(*Text)
		isIndented := r.flag(given[1])
		if i > 0 {
			b.own("\n")
			isIndented = line.String != "" || r.flag(given[2])
		}
		if isIndented {
			b.add(indent)
		}
		b.add(line)
	}
	return b.text()
}

func formatFilter(r *run, value Value, a arguments) Value {
	values := a.positionalOnly(r, 0, len(a.positional))
	return r.formatWithPercent(r.plain(a, value), r.newList(tupleKind, values))
}

func absFilter(r *run, value Value, a arguments) Value {
	a.none(r)
	x, isNumber := asFloat(value)
	if !isNumber {
		r.failOn(a.callee, value)
	}
	if math.Signbit(x) {
		return r.calculate("*", value, Int(-1))
	}
	return r.calculate("*", value, Int(1))
}

var (
	plainNumber = regexp.MustCompile(`^[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?$`)
	// oddNumber matches all other spellings that Python might read as a number.
	oddNumber = regexp.MustCompile(`(?i)^[-+]?(inf|infinity|nan|[\p{Nd}_.e+-]*\p{Nd}[\p{Nd}_.e+-]*)$`)
)

// toNumber returns nil for a value that Python cannot make a number of.
func (r *run) toNumber(use string, value Value) Value {
	switch v := value.(type) {
	case undefined, wideInt:
		r.failOn(use, value)
	case Int, Float, Bool:
		return value
	case *Text:
		r.spend(4 * len(v.String))
		digits := strings.TrimFunc(v.String, unicode.IsSpace)
		if n, err := strconv.ParseInt(digits, 10, 64); err == nil && (n != 0 || digits[0] != '-') {
			return Int(n)
		}
		if plainNumber.MatchString(digits) {
			x, _ := strconv.ParseFloat(digits, 64) // too large a number is infinite
			return r.finite(x)
		}
		if oddNumber.MatchString(strings.TrimFunc(digits, isSpace)) {
			r.refuse("%s on a string such as %.40q", use, digits)
		}
	}
	return nil
}

func intFilter(r *run, value Value, a arguments) Value {
	byDefault := or(a.bind(r, 0, "default")[0], Int(0))
	switch number := r.toNumber(a.callee, value).(type) {
	case nil:
		return byDefault
	case Float:
		if math.Abs(float64(number)) >= 1<<63 {
			r.refuse("int on a number this large")
		}
		return Int(number)
	default:
		n, _ := asInt(number)
		return Int(n)
	}
}

func floatFilter(r *run, value Value, a arguments) Value {
	byDefault := or(a.bind(r, 0, "default")[0], Float(0))
	x, isNumber := asFloat(r.toNumber(a.callee, value))
	if !isNumber {
		return byDefault
	}
	return Float(x)
}

func roundFilter(r *run, value Value, a arguments) Value {
	const mostDigits = 20
	digits := r.integer(a.callee, or(a.bind(r, 0, "precision")[0], Int(0)))
	if digits < 0 || digits > mostDigits {
		r.refuse("round to %d digits", digits)
	}
	if n, isInteger := asInt(value); isInteger {
		return Int(n)
	}
	x, isNumber := asFloat(value)
	if !isNumber {
		r.failOn(a.callee, value)
	}
	r.spend(32)
	rounded, _ := strconv.ParseFloat(strconv.FormatFloat(x, 'f', digits, 64), 64) // it reads its own output
	return Float(rounded)
}
