package server

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"net/http"
	"slices"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/packmul/packmul/internal/files/textfile"
)

const (
	maxNesting = 100
	// bodiesInHand is how many bodies of the largest size may be held at once.
	bodiesInHand = 32
)

// A meteredBody counts a request's bytes against what all may hold together.
type meteredBody struct {
	io.Reader
	server   *server
	exchange *exchange
}

func (b meteredBody) Read(into []byte) (int, error) {
	n, err := b.Reader.Read(into)
	b.exchange.bodyBytes += int64(n)
	if b.server.bodyBytes.Add(int64(n))/bodiesInHand > b.server.opts.MaxBodyBytes {
		return n, errBusy
	}
	return n, err
}

func (s *server) readBody(x *exchange) (*fields, error) {
	limit := s.opts.MaxBodyBytes
	tooLarge := &failure{
		status: http.StatusRequestEntityTooLarge, message: fmt.Sprintf("the body is past the limit of %d bytes", limit),
	}
	if x.request.ContentLength > limit {
		return nil, tooLarge
	}
	text, err := io.ReadAll(textfile.NewReader(meteredBody{http.MaxBytesReader(x.writer, x.request.Body, limit), s, x}))
	_, isTooLarge := errors.AsType[*http.MaxBytesError](err)
	switch {
	case isTooLarge:
		return nil, tooLarge
	case errors.Is(err, errBusy):
		return nil, err
	case err != nil:
		return nil, badRequest("", "the body did not arrive whole")
	}
	x.allowReading(time.Time{}) // or the deadline would end a long answer
	return parseBody(text)
}

func parseBody(text []byte) (*fields, error) {
	body := &fields{err: new(error)}
	switch {
	case !utf8.Valid(text):
		return nil, badRequest("", "the body is not UTF-8")
	case nestingOf(text) > maxNesting:
		return nil, badRequest("", "the body nests past the limit of %d levels", maxNesting)
	}
	if err := json.Unmarshal(text, &body.members); err != nil {
		return nil, badRequest("", "the body is not a JSON object: %v", err)
	}
	return body, nil
}

func nestingOf(text []byte) (deepest int) {
	depth, isInString := 0, false
	for i := 0; i < len(text); i++ {
		switch c := text[i]; {
		case c == '"':
			isInString = !isInString
		case c == '\\':
			i++
		case isInString:
		case c == '[' || c == '{':
			depth++
			deepest = max(deepest, depth)
		case c == ']' || c == '}':
			depth--
		}
	}
	return deepest
}

// fields are the members of a JSON object that have not been read yet. A null is as if it were missing.
type fields struct {
	path    string // comes before a member's name in an error
	members map[string]json.RawMessage
	err     *error // the first in the whole body
}

func (f *fields) refuse(name, reason string) {
	name = fmt.Sprintf("%s%.60s", f.path, name)
	*f.err = cmp.Or(*f.err, error(badRequest(name, "%s %s", name, reason)))
}

func (f *fields) has(name string) bool {
	return f.members[name] != nil && string(f.members[name]) != "null"
}

func (f *fields) startsWith(name, start string) bool {
	return strings.HasPrefix(string(f.members[name]), start)
}

// optional returns nil for a member that is missing.
func optional[T any](f *fields, name string) (value *T) {
	if f.has(name) && json.Unmarshal(f.members[name], &value) != nil {
		f.refuse(name, "has a value of the wrong type")
		value = nil
	}
	delete(f.members, name)
	return value
}

func get[T any](f *fields, name string, byDefault T) T {
	return *cmp.Or(optional[T](f, name), &byDefault)
}

func required[T any](f *fields, name string) (value T) {
	if !f.has(name) {
		f.refuse(name, "is missing")
	}
	return get(f, name, value)
}

// within reads a number that has bounds. It returns 0 for one that is missing.
func within[T int | float32](f *fields, name string, least, most T) T {
	value := optional[T](f, name)
	if value == nil {
		return 0
	}
	if *value < least || *value > most {
		f.refuse(name, fmt.Sprintf("must be from %v to %v", least, most))
	}
	return *value
}

// oneOf reads a word, which by default is the first.
func (f *fields) oneOf(name string, words ...string) string {
	word := get(f, name, words[0])
	if !slices.Contains(words, word) {
		f.refuse(name, fmt.Sprintf("is %.40q, and only these can be followed: %s", word, strings.Join(words, ", ")))
	}
	return word
}

// texts reads a string or a list of them.
func (f *fields) texts(name string) (texts []string) {
	if f.startsWith(name, `"`) {
		return []string{get(f, name, "")}
	}
	for _, text := range get[[]*string](f, name, nil) {
		if text == nil {
			f.refuse(name, "has a null among its texts")
			return nil
		}
		texts = append(texts, *text)
	}
	return texts
}

func (f *fields) object(name string) *fields {
	return &fields{f.path + name + ".", get[map[string]json.RawMessage](f, name, nil), f.err}
}

func (f *fields) objects(name string) (all []*fields) {
	for i, members := range get[[]map[string]json.RawMessage](f, name, nil) {
		all = append(all, &fields{fmt.Sprintf("%s%s[%d].", f.path, name, i), members, f.err})
	}
	return all
}

// only allows a member whose value changes nothing.
func (f *fields) only(name string, values ...string) {
	if slices.Contains(values, string(f.members[name])) {
		delete(f.members, name)
	}
}

// finish refuses the members that are left, but for some that cannot change the answer.
func (f *fields) finish(harmless ...string) error {
	for _, name := range slices.Sorted(maps.Keys(f.members)) {
		if f.has(name) && !slices.Contains(harmless, name) {
			f.refuse(name, "is not supported, or not with this value")
		}
	}
	return *f.err
}
