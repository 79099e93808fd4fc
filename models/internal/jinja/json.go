package jinja

import (
	"bytes"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"unicode/utf16"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/packmul/packmul/models/internal/budget"
)

// maxJSONDepth bounds the values that a caller gives.
const maxJSONDepth = 100

// FromJSON returns a value that is all the caller's, with each object's members in their order.
func FromJSON(text []byte, work *budget.Budget) (Value, error) {
	lenience := []jsontext.Options{jsontext.AllowDuplicateNames(true), jsontext.AllowInvalidUTF8(true)}
	if !jsontext.Value(text).IsValid(lenience...) {
		return nil, errors.New("it is not valid JSON")
	}
	return readJSON(jsontext.NewDecoder(bytes.NewBuffer(text), lenience...), work)
}

func readJSON(decoder *jsontext.Decoder, work *budget.Budget) (Value, error) {
	const valueSteps = 5
	if !work.Spend(valueSteps) || !work.Allocate(3, itemBytes) {
		return nil, work.Err()
	}
	token, err := decoder.ReadToken()
	switch token.Kind() {
	case '"':
		return FromCaller(token.String()), nil
	case 't', 'f':
		return Bool(token.Bool()), nil
	case '0':
		return readJSONNumber(token.String())
	case '[', '{':
		return readJSONMembers(decoder, token.Kind() == '[', work)
	}
	return None{}, err
}

func readJSONNumber(text string) (Value, error) {
	if strings.ContainsAny(text, ".eE") {
		float, err := strconv.ParseFloat(text, 64)
		return Float(float), err
	}
	if integer, err := strconv.ParseInt(text, 10, 64); err == nil {
		return Int(integer), nil
	}
	return wideInt(text), nil
}

func readJSONMembers(decoder *jsontext.Decoder, isList bool, work *budget.Budget) (Value, error) {
	if decoder.StackDepth() > maxJSONDepth {
		return nil, fmt.Errorf("it nests past the limit of %d levels", maxJSONDepth)
	}
	var items []Value
	for decoder.PeekKind() != ']' && decoder.PeekKind() != '}' {
		item, err := readJSON(decoder, work)
		if err != nil {
			return nil, err
		}
		items = append(items, item)
	}
	_, err := decoder.ReadToken()
	if isList {
		return NewList(items...), err
	}
	work.Allocate(4, itemBytes)
	dict := NewDict()
	for i := 0; i < len(items); i += 2 {
		key, _ := items[i].(*Text) // the decoder allows no other
		dict.Set(key, items[i+1])
	}
	return dict, err
}

// A jsonWriter is Python's json.dumps.
type jsonWriter struct {
	*run
	out                 *builder
	onlyASCII, sorts    bool
	indent              *Text // nil: all is on one line
	afterItem, afterKey *Text
}

func toJSONFilter(r *run, value Value, a arguments) Value {
	given := a.bind(r, 0, "ensure_ascii", "indent", "separators", "sort_keys")
	w := &jsonWriter{run: r, out: r.newBuilder(), onlyASCII: r.flag(given[0]), sorts: r.flag(given[3])}
	w.afterItem, w.afterKey = Own(", "), Own(": ")
	if !isAbsent(given[1]) {
		w.indent, w.afterItem = r.indentation(a.callee, given[1]), Own(",")
	}
	if !isAbsent(given[2]) {
		separators := r.items(given[2])
		if len(separators) != 2 {
			r.fail("tojson takes two separators, not %d", len(separators))
		}
		w.afterItem, w.afterKey = r.text(a.callee, separators[0]), r.text(a.callee, separators[1])
	}
	w.write(value, 0)
	return w.out.text()
}

// indentation reads a string, or a number of spaces.
func (r *run) indentation(use string, width Value) *Text {
	if _, isText := width.(*Text); isText {
		return r.text(use, width)
	}
	b := r.newBuilder()
	b.repeat(" ", r.integer(use, width))
	return b.text()
}

func (w *jsonWriter) write(value Value, depth int) {
	w.descend()
	defer w.ascend()
	switch v := value.(type) {
	case None:
		w.out.own("null")
	case Bool:
		w.out.own(fmt.Sprint(bool(v)))
	case Int, wideInt, Float:
		w.writeRepr(w.out, value)
	case *Text:
		w.out.own(`"`)
		w.out.addEscaped(v, w.escapeCharacter)
		w.out.own(`"`)
	case *List:
		if v.kind > tupleKind {
			w.failOn("tojson", value)
		}
		w.writeEach("[]", v.items, depth, func(item Value) { w.write(item, depth+1) })
	case *Dict:
		keys := v.keys
		if w.sorts {
			keys = w.sorted(keys, false, func(key Value) Value { return key })
		}
		w.writeEach("{}", keys, depth, func(key Value) {
			w.writeKey(key)
			w.out.add(w.afterKey)
			w.write(w.get(v, key), depth+1)
		})
	default:
		w.failOn("tojson", value)
	}
}

func (w *jsonWriter) writeKey(key Value) {
	if _, isText := key.(*Text); isText {
		w.write(key, 0)
		return
	}
	w.out.own(`"`)
	w.write(key, 0)
	w.out.own(`"`)
}

func (w *jsonWriter) writeEach(brackets string, items []Value, depth int, write func(Value)) {
	w.out.own(brackets[:1])
	for i, item := range items {
		if i > 0 {
			w.out.add(w.afterItem)
		}
		w.breakLine(depth + 1)
		write(item)
	}
	if len(items) > 0 {
		w.breakLine(depth)
	}
	w.out.own(brackets[1:])
}

func (w *jsonWriter) breakLine(depth int) {
	if w.indent == nil {
		return
	}
	w.out.own("\n")
	w.spend(depth)
	for range depth {
		w.out.add(w.indent)
	}
}

func (w *jsonWriter) escapeCharacter(c rune) string {
	const named, names = "\"\\\n\r\t\b\f", `"\nrtbf`
	switch {
	case c >= ' ' && c != '"' && c != '\\' && (c < 0x7f || !w.onlyASCII):
		return ""
	case strings.ContainsRune(named, c):
		return `\` + string(names[strings.IndexRune(named, c)])
	case c > 0xffff:
		high, low := utf16.EncodeRune(c)
		return fmt.Sprintf(`\u%04x\u%04x`, high, low)
	}
	return fmt.Sprintf(`\u%04x`, c)
}
