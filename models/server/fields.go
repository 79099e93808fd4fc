package server

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"iter"
	"maps"
	"slices"
	"strings"

	"github.com/go-json-experiment/json/jsontext"
)

// These keep what a body becomes within a few times its size.
const (
	maxMembers = 1024   // of an object
	maxObjects = 16_384 // in all of a body's lists
)

// fields are the members of a JSON object that have not been read yet. A null is as if it were missing.
// Each is a part of the body's own bytes, and a list is counted before any of it is read.
type fields struct {
	path    string // comes before a member's name in an error
	members map[string]json.RawMessage
	*reading
}

// A reading is what all the objects of one body share.
type reading struct {
	err         error // the first
	objectsLeft int
}

// lenience is that of encoding/json, which reads the values.
var lenience = []jsontext.Options{jsontext.AllowDuplicateNames(true), jsontext.AllowInvalidUTF8(true)}

func newFields(text []byte) (*fields, error) {
	if value := jsontext.Value(text); !value.IsValid(lenience...) || value.Kind() != '{' {
		const why = "the body is not a JSON object: %v"
		return nil, badRequest("", why, cmp.Or(json.Unmarshal(text, new(struct{})), errors.New("it is null")))
	}
	body := &fields{reading: &reading{objectsLeft: maxObjects}}
	body.members = body.membersOf("the body", text)
	return body, body.err
}

// itemsOf takes a valid object or list. It yields each value, with its key as JSON if it has one.
func itemsOf(text json.RawMessage) iter.Seq2[json.RawMessage, json.RawMessage] {
	return func(yield func(key, value json.RawMessage) bool) {
		decoder := jsontext.NewDecoder(bytes.NewBuffer(text), lenience...)
		next := func() json.RawMessage {
			value, _ := decoder.ReadValue() // it is valid
			return text[int(decoder.InputOffset())-len(value) : decoder.InputOffset()]
		}
		opening, _ := decoder.ReadToken()
		for isObject := opening.Kind() == '{'; !slices.Contains([]jsontext.Kind{'}', ']', 0}, decoder.PeekKind()); {
			var key json.RawMessage
			if isObject {
				key = next()
			}
			if !yield(key, next()) {
				return
			}
		}
	}
}

// countOf stops soon after a limit.
func countOf(text json.RawMessage, most int) (count int) {
	for range itemsOf(text) {
		count++
		if count > most {
			break
		}
	}
	return count
}

// unquote takes a valid string.
func unquote(text json.RawMessage) string {
	if bytes.IndexByte(text, '\\') < 0 {
		return string(text[1 : len(text)-1])
	}
	plain, _ := jsontext.AppendUnquote(make([]byte, 0, len(text)), text) // half a surrogate pair becomes U+FFFD
	return string(plain)
}

func (f *fields) membersOf(name string, text json.RawMessage) map[string]json.RawMessage {
	members := map[string]json.RawMessage{}
	for key, value := range itemsOf(text) {
		members[unquote(key)] = value
		if len(members) > maxMembers {
			f.refuse(name, fmt.Sprintf("has over %d members", maxMembers))
			return nil
		}
	}
	return members
}

// refuse takes a name of the API's, and a reason that quotes anything of the client's.
func (f *fields) refuse(name, reason string) {
	f.err = cmp.Or(f.err, error(badRequest(f.path+name, "%s%s %s", f.path, name, reason)))
}

const wrongType = "has a value of the wrong type"

func (f *fields) has(name string) bool {
	return f.members[name] != nil && string(f.members[name]) != "null"
}

func (f *fields) startsWith(name string, start byte) bool {
	return f.has(name) && f.members[name][0] == start
}

// raw returns nil for a member that is missing.
func (f *fields) raw(name string) (value json.RawMessage) {
	if f.has(name) {
		value = f.members[name]
	}
	delete(f.members, name)
	return value
}

// take is raw for a member that must begin with a quote or a bracket.
func (f *fields) take(name string, start byte) json.RawMessage {
	value := f.raw(name)
	if value != nil && value[0] != start {
		f.refuse(name, wrongType)
		return nil
	}
	return value
}

func (f *fields) need(name string) *fields {
	if !f.has(name) {
		f.refuse(name, "is missing")
	}
	return f
}

// text returns "" for a member that is missing.
func (f *fields) text(name string) string {
	if value := f.take(name, '"'); value != nil {
		return unquote(value)
	}
	return ""
}

type scalar interface {
	bool | int | int64 | float32
}

func get[T scalar](f *fields, name string, value T) T {
	if text := f.raw(name); text != nil && json.Unmarshal(text, &value) != nil {
		f.refuse(name, wrongType)
	}
	return value
}

// within reads a number that has bounds. The default need not be within them.
func within[T int | float32](f *fields, name string, byDefault, least, most T) T {
	if !f.has(name) {
		return byDefault
	}
	value := get(f, name, least)
	if value < least || value > most {
		f.refuse(name, fmt.Sprintf("must be from %v to %v", least, most))
	}
	return value
}

// oneOf reads a word, which by default is the first.
func (f *fields) oneOf(name string, words ...string) string {
	if !f.has(name) {
		return words[0]
	}
	word := f.text(name)
	if !slices.Contains(words, word) {
		f.refuse(name, fmt.Sprintf("is %.40q, and only these can be followed: %s", word, strings.Join(words, ", ")))
	}
	return word
}

// texts reads a string, or a list of up to so many.
func (f *fields) texts(name string, most int) (texts []string) {
	if f.startsWith(name, '"') {
		return []string{f.text(name)}
	}
	for _, item := range itemsOf(f.take(name, '[')) {
		switch {
		case item[0] != '"':
			f.refuse(name, "must be a text or a list of texts")
			return nil
		case len(texts) == most:
			f.refuse(name, fmt.Sprintf("may have up to %d texts", most))
			return nil
		}
		texts = append(texts, unquote(item))
	}
	return texts
}

func (f *fields) object(name string) *fields {
	return &fields{f.path + name + ".", f.membersOf(name, f.take(name, '{')), f.reading}
}

// objects yields those of a list, until there is an error.
func (f *fields) objects(name string) iter.Seq[*fields] {
	list := f.take(name, '[')
	f.objectsLeft -= countOf(list, f.objectsLeft)
	if f.objectsLeft < 0 {
		f.refuse(name, fmt.Sprintf("is too long, since a body's lists may have %d objects in all", maxObjects))
	}
	return func(yield func(*fields) bool) {
		i := 0
		for _, item := range itemsOf(list) {
			own := fmt.Sprintf("%s[%d]", name, i)
			if item[0] != '{' {
				f.refuse(own, wrongType)
			}
			if f.err != nil || !yield(&fields{f.path + own + ".", f.membersOf(own, item), f.reading}) {
				return
			}
			i++
		}
	}
}

// only allows a member just with a value that changes nothing.
func (f *fields) only(name string, values ...string) {
	if value := f.raw(name); value != nil && !slices.Contains(values, string(value)) {
		f.refuse(name, "is not supported, or not with this value")
	}
}

// finish refuses the members that are left, but for some that cannot change the answer.
func (f *fields) finish(harmless ...string) error {
	for _, name := range slices.Sorted(maps.Keys(f.members)) {
		if f.raw(name) != nil && !slices.Contains(harmless, name) && f.err == nil {
			refusal := badRequest(fmt.Sprintf("%s%.60s", f.path, name), "%s%.60s is not supported", f.path, name)
			refusal.logged = f.path + "(another field) is not supported" // whose name may be any text
			f.err = refusal
		}
	}
	return f.err
}
