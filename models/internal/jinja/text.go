package jinja

import (
	"iter"
	"sort"
	"strings"
	"unicode/utf8"
)

// A Text is a string that knows which of its bytes came from the caller.
type Text struct {
	String string
	Caller []Span // in order, and none is empty

	isMarkup bool // whether the filter safe or escape has made it
}

// A Span is the bytes from Start up to End.
type Span struct{ Start, End int }

// Own returns a text that counts as the template's own.
func Own(s string) *Text { return &Text{String: s} }

// FromCaller returns a text that is all the caller's.
func FromCaller(s string) *Text {
	if s == "" {
		return Own("")
	}
	return &Text{String: s, Caller: []Span{{0, len(s)}}}
}

// Pieces yields a text's pieces in order, and whether each is the caller's.
func (t *Text) Pieces() iter.Seq2[string, bool] {
	return func(yield func(string, bool) bool) {
		at := 0
		for _, span := range t.Caller {
			if at < span.Start && !yield(t.String[at:span.Start], false) {
				return
			}
			if !yield(t.String[span.Start:span.End], true) {
				return
			}
			at = span.End
		}
		if at < len(t.String) {
			yield(t.String[at:], false)
		}
	}
}

// derive returns a string that was made from t. Unless its bytes correspond, it is the caller's if any of t is.
func (r *run) derive(t *Text, s string) *Text {
	r.allocate(1, itemBytes+len(s))
	switch {
	case len(t.Caller) == 0:
		return Own(s)
	case len(s) == len(t.String) && isASCII(t.String):
		return &Text{String: s, Caller: t.Caller}
	}
	return FromCaller(s)
}

func isASCII(s string) bool {
	return !strings.ContainsFunc(s, func(r rune) bool { return r >= utf8.RuneSelf })
}

// cut returns some of a text's bytes.
func (r *run) cut(t *Text, start, end int) *Text {
	r.allocate(1, itemBytes)
	part := Own(t.String[start:end])
	first := sort.Search(len(t.Caller), func(i int) bool { return t.Caller[i].End > start })
	for _, span := range t.Caller[first:] {
		if span.Start >= end || start == end {
			break
		}
		r.allocate(1, itemBytes/2)
		part.Caller = append(part.Caller, Span{max(span.Start, start) - start, min(span.End, end) - start})
	}
	return part
}

func (r *run) characters(t *Text) iterator {
	at := 0
	return func() Value {
		if at == len(t.String) {
			return nil
		}
		_, size := utf8.DecodeRuneInString(t.String[at:])
		at += size
		return r.cut(t, at-size, at)
	}
}

// A builder joins pieces, and pays for each first.
type builder struct {
	*meter
	joined strings.Builder
	caller []Span
}

func (r *run) newBuilder() *builder {
	r.allocate(1, itemBytes)
	return &builder{meter: &r.meter}
}

func (b *builder) write(piece string, isCallers bool) {
	start := b.joined.Len()
	end := start + len(piece)
	if end > maxTextBytes {
		b.failToGrow()
	}
	b.allocate(1, len(piece))
	b.joined.Grow(len(piece)) // which doubles, and so leaves less garbage than append does
	b.joined.WriteString(piece)
	last := len(b.caller) - 1
	switch {
	case !isCallers || piece == "":
	case last >= 0 && b.caller[last].End == start:
		b.caller[last].End = end
	default:
		b.allocate(1, itemBytes/2)
		b.caller = append(b.caller, Span{start, end})
	}
}

func (b *builder) own(piece string) { b.write(piece, false) }

func (b *builder) add(t *Text) {
	for piece, isCallers := range t.Pieces() {
		b.write(piece, isCallers)
	}
}

// addEscaped adds a text in which escape replaces some characters. It returns "" for those that stay.
func (b *builder) addEscaped(t *Text, escape func(r rune) string) {
	for piece, isCallers := range t.Pieces() {
		b.spend(len(piece) / 4)
		written := 0
		for at, character := range piece {
			if replacement := escape(character); replacement != "" {
				_, size := utf8.DecodeRuneInString(piece[at:])
				b.write(piece[written:at], isCallers)
				b.write(replacement, isCallers)
				written = at + size
			}
		}
		b.write(piece[written:], isCallers)
	}
}

func (b *builder) repeat(piece string, count int) {
	b.allocate(max(count, 0), len(piece))
	b.own(strings.Repeat(piece, max(count, 0)))
}

func (b *builder) text() *Text { return &Text{String: b.joined.String(), Caller: b.caller} }

func (r *run) concatenate(left, right *Text) *Text {
	b := r.newBuilder()
	_, bytesLeft := b.work.Left()
	b.joined.Grow(min(len(left.String)+len(right.String), bytesLeft))
	b.add(left)
	b.add(right)
	return b.text()
}

func (r *run) join(separator *Text, count int, part func(i int) *Text) *Text {
	b := r.newBuilder()
	for i := range count {
		r.spend(1)
		if i > 0 {
			b.add(separator)
		}
		b.add(part(i))
	}
	return b.text()
}

var htmlEscapes = map[rune]string{'&': "&amp;", '<': "&lt;", '>': "&gt;", '\'': "&#39;", '"': "&#34;"}

// escape makes a text safe for HTML, unless it is marked as safe.
func (r *run) escape(t *Text) *Text {
	if t.isMarkup {
		return t
	}
	b := r.newBuilder()
	b.addEscaped(t, func(character rune) string { return htmlEscapes[character] })
	return markSafe(b.text())
}

func markSafe(t *Text) *Text { return &Text{String: t.String, Caller: t.Caller, isMarkup: true} }
