package tokenize

import (
	"context"
	"sort"
	"strings"
	"unicode"
)

// A Span is the bytes of a text from Start up to End.
type Span struct{ Start, End int }

// A Chat is the text of a conversation, in which only the template's own pieces may become control tokens.
type Chat struct {
	Text   string
	Caller []Span // in order
	// Writes reports whether the template writes an added token. That makes it a control token, as special ones are.
	Writes func(token string) bool
}

// A chatGuard keeps control tokens out of the caller's text.
type chatGuard struct {
	Chat
	isWritten map[int]bool
	// settled counts the tokens up to the first control token after all of the caller's text, or is 0.
	settled int
}

// EncodeChat returns at most so many of a chat's tokens. From settled on, they are all the template's own.
func (t *Tokenizer) EncodeChat(ctx context.Context, c Chat, limit int) (ids []int, settled int, err error) {
	guard := &chatGuard{Chat: c, isWritten: map[int]bool{}}
	e := t.newEncoding(ctx, &Options{}, limit)
	e.chat = guard
	ids, err = e.run(c.Text)
	if err != nil {
		return nil, 0, err
	}
	ids = ids[:min(len(ids), limit)]
	if guard.settled == 0 {
		return ids, len(ids), nil
	}
	return ids, min(guard.settled, len(ids)), nil
}

func (g *chatGuard) isControl(token addedToken) bool {
	// Some vocabularies have runs of white space as added tokens.
	if token.Special || strings.TrimFunc(token.Content, isBlank) == "" {
		return token.Special
	}
	isWritten, isKnown := g.isWritten[token.ID]
	if !isKnown {
		isWritten = g.Writes(token.Content)
		g.isWritten[token.ID] = isWritten
	}
	return isWritten
}

func isBlank(r rune) bool { return unicode.IsSpace(r) || string(r) == spaceMark }

// overlaps reports whether any of some ordered spans shares a byte with another.
func overlaps(spans []Span, other Span) bool {
	i := sort.Search(len(spans), func(i int) bool { return spans[i].End > other.Start })
	return i < len(spans) && spans[i].Start < other.End
}

// callerSpansIn returns where the caller's text lies in a part of the chat, once that is normalized.
func (e *encoding) callerSpansIn(part Span) (spans []Span) {
	offset := func(at int) int {
		return len(e.normalize(e.chat.Text[part.Start:min(max(at, part.Start), part.End)]))
	}
	all := e.chat.Caller
	for _, span := range all[sort.Search(len(all), func(i int) bool { return all[i].End > part.Start }):] {
		if span.Start >= part.End || e.isInterrupted() {
			break
		}
		spans = append(spans, Span{offset(span.Start), offset(span.End)})
	}
	return spans
}

// noteControl follows each added token. isAfterCaller says that none of the caller's text comes later.
func (e *encoding) noteControl(token *addedToken, isAfterCaller bool) {
	if e.chat.settled == 0 && isAfterCaller && e.chat.isControl(e.added[token.ID]) {
		e.chat.settled = len(e.ids)
	}
}

// endsBefore reports whether all of some ordered spans end at or before a place.
func endsBefore(spans []Span, at int) bool { return len(spans) == 0 || spans[len(spans)-1].End <= at }
