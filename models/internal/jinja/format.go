package jinja

import (
	"fmt"
	"math"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"unicode"
)

// str is Python's str.
func (r *run) str(value Value) *Text {
	switch v := value.(type) {
	case *Text:
		return v
	case undefined:
		return Own("")
	}
	return r.repr(value)
}

func (r *run) repr(value Value) *Text {
	b := r.newBuilder()
	r.writeRepr(b, value)
	return b.text()
}

func (r *run) writeRepr(b *builder, value Value) {
	r.descend()
	defer r.ascend()
	switch v := value.(type) {
	case None:
		b.own("None")
	case undefined:
		b.own("Undefined")
	case Bool:
		b.own(map[Bool]string{true: "True", false: "False"}[v])
	case Int:
		b.own(strconv.FormatInt(int64(v), 10))
	case wideInt:
		b.own(string(v))
	case Float:
		r.spend(4)
		b.own(formatFloat(float64(v)))
	case *Text:
		writeQuoted(b, r.text("repr", v))
	case *List:
		r.writeListRepr(b, v)
	case *Dict:
		b.own("{")
		for i, key := range v.keys {
			if i > 0 {
				b.own(", ")
			}
			r.writeRepr(b, key)
			b.own(": ")
			r.writeRepr(b, v.values[i])
		}
		b.own("}")
	default:
		r.refuse("printing a value of type %s", value.typeName())
	}
}

func (r *run) writeListRepr(b *builder, list *List) {
	opening, closing := "[", "]"
	switch {
	case list.kind > tupleKind:
		r.refuse("printing a value of type %s", list.typeName())
	case list.kind == tupleKind && len(list.items) == 1:
		opening, closing = "(", ",)"
	case list.kind == tupleKind:
		opening, closing = "(", ")"
	}
	b.own(opening)
	for i, item := range list.items {
		if i > 0 {
			b.own(", ")
		}
		r.writeRepr(b, item)
	}
	b.own(closing)
}

func writeQuoted(b *builder, t *Text) {
	quote := '\''
	if strings.Contains(t.String, "'") && !strings.Contains(t.String, `"`) {
		quote = '"'
	}
	b.own(string(quote))
	b.addEscaped(t, func(c rune) string {
		switch {
		case c == quote || c == '\\':
			return `\` + string(c)
		case c == '\n' || c == '\r' || c == '\t':
			return strings.Trim(strconv.QuoteRune(c), "'")
		case unicode.IsPrint(c):
			return ""
		case c <= 0xff:
			return fmt.Sprintf(`\x%02x`, c)
		}
		return strings.Trim(strconv.QuoteRuneToASCII(c), "'")
	})
	b.own(string(quote))
}

func formatFloat(x float64) string {
	if size := math.Abs(x); size != 0 && (size < 1e-4 || size >= 1e16) {
		return strconv.FormatFloat(x, 'e', -1, 64)
	}
	digits := strconv.FormatFloat(x, 'f', -1, 64)
	if !strings.Contains(digits, ".") {
		return digits + ".0"
	}
	return digits
}

var percentField = regexp.MustCompile(`(?s)^%(?:\((\w+)\))?([-0]?)([1-9]\d{0,5})?(\.\d{1,2})?(.?)`)

// formatWithPercent is Python's % on a string.
func (r *run) formatWithPercent(format *Text, operand Value) *Text {
	values := []Value{operand}
	if tuple, isList := operand.(*List); isList && tuple.kind == tupleKind {
		values = tuple.items
	}
	b := r.newBuilder()
	for at := 0; ; {
		length := r.find(format.String[at:], "%")
		if length < 0 {
			b.add(r.cut(format, at, len(format.String)))
			break
		}
		b.add(r.cut(format, at, at+length))
		at += length
		r.spend(16)
		field := percentField.FindStringSubmatch(format.String[at:])
		byName, isDict := operand.(*Dict)
		switch {
		case field[0] == "%%":
			b.add(r.cut(format, at, at+1))
		case field[1] != "" && isDict && r.get(byName, Own(field[1])) != nil:
			r.writeField(b, field, r.get(byName, Own(field[1])))
			values = nil
		case field[1] != "" || len(values) == 0:
			r.fail("the format %.40q has no value", field[0])
		default:
			r.writeField(b, field, values[0])
			values = values[1:]
		}
		at += len(field[0])
	}
	// Python takes whatever has items for a mapping, of which a format may use none.
	if len(values) > 0 && !slices.Contains([]string{"dict", "list", "range", "undefined"}, operand.typeName()) {
		r.fail("%% has more values than its format takes")
	}
	return b.text()
}

// writeField writes a value as a match of percentField says.
func (r *run) writeField(b *builder, field []string, value Value) {
	flag, width, precision, verb := field[2], field[3], field[4], field[5]
	integer, isInteger := asInt(value)
	float, isNumber := asFloat(value)
	switch {
	case (verb == "s" || verb == "r") && precision == "":
		text := r.str(value)
		if verb == "r" {
			text = r.repr(value)
		}
		columns, _ := strconv.Atoi(width) // 0 if there is none
		if flag != "-" {
			b.repeat(" ", columns-r.length(text))
		}
		b.add(text)
		if flag == "-" {
			b.repeat(" ", columns-r.length(text))
		}
	case (verb == "d" || verb == "i") && precision == "" && isInteger:
		b.own(fmt.Sprintf("%"+flag+width+"d", integer))
	case verb == "f" && isNumber:
		b.own(fmt.Sprintf("%"+flag+width+precision+"f", float))
	default:
		r.refuse("the format %.40q with a value of type %s", field[0], value.typeName())
	}
}

var braceField = regexp.MustCompile(`\{\{|\}\}|\{(\d{0,3}|[a-zA-Z_]\w*)\}|[{}]`)

// formatMethod is str.format, for fields with no conversion and no specification.
func formatMethod(r *run, format *Text, a arguments) Value {
	r.spend(2 * len(format.String))
	b := r.newBuilder()
	at, next := 0, 0
	hasNumbers := false
	for _, found := range braceField.FindAllStringIndex(format.String, -1) {
		b.add(r.cut(format, at, found[0]))
		at = found[1]
		field := format.String[found[0]:at]
		name := strings.Trim(field, "{}")
		place, err := strconv.Atoi(name)
		hasNumbers = hasNumbers || err == nil
		if field == "{}" {
			place, err = next, nil
			next++
		}
		switch {
		case field == "{{" || field == "}}":
			b.add(r.cut(format, at-1, at))
		case len(field) == 1 || hasNumbers && next > 0:
			r.refuse("format with the field %.20q", format.String[found[0]:])
		case err == nil && place < len(a.positional):
			b.add(r.str(a.positional[place]))
		case slices.Contains(a.names, name):
			b.add(r.str(a.named[slices.Index(a.names, name)]))
		default:
			r.fail("format has no value for %.40s", field)
		}
	}
	b.add(r.cut(format, at, len(format.String)))
	return b.text()
}
