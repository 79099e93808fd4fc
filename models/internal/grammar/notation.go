package grammar

import (
	"fmt"
	"slices"
	"strings"
)

// A notation is a way to write JSON's values. The zero value is JSON's own.
type notation struct {
	// Unless closeText is empty, a string has no escapes, and ends at the first closeText.
	openText, closeText string
	// Unless closeKey is empty, a key has no quotes, and members come in the order of their names.
	closeKey string
}

// bareKey is what a key with no quotes may be, if the schema does not name it.
const bareKey = `^[^\s:,{}\[\]<>"]+$`

func (s notation) quote(text string) (Literal, bool) {
	if s.closeText == "" {
		return Quoted(text), true
	}
	return Literal(s.openText + text + s.closeText), !strings.Contains(text, s.closeText)
}

// key returns a member's key with its colon, but without any first quote.
func (s notation) key(name string) (Literal, error) {
	if s.closeKey == "" {
		return Quoted(name)[1:] + ":", nil
	}
	if name == "" || strings.Contains(name, s.closeKey) || strings.ContainsAny(name[:1], " }") {
		return "", fmt.Errorf("this model cannot write the name %.40q", name)
	}
	return Literal(name + s.closeKey), nil
}

func (s notation) sort(names []string) {
	if s.closeKey != "" {
		slices.SortStableFunc(names, func(a, b string) int {
			return strings.Compare(strings.ToLower(a), strings.ToLower(b))
		})
	}
}

// matchedAfter returns how much of a marker a text ends with, once a byte follows so much of it.
func matchedAfter(marker string, matched int, b byte) int {
	seen := marker[:matched] + string([]byte{b})
	for !strings.HasPrefix(marker, seen) {
		seen = seen[1:]
	}
	return len(seen)
}

// accepts reports whether a whole text is one of a rule's.
func accepts(r Rule, text string) bool {
	var m machine
	m.forget()
	s := m.stateOf([]*stack{m.push(nil, r)})
	for i := range len(text) {
		m.work = 0
		s = m.after(s, text[i])
	}
	return s.mayEnd()
}
