package chat

import (
	"slices"
	"strings"

	"github.com/packmul/packmul/models/internal/tokenize"
)

// A Writer turns an answer's tokens into text. It holds back whatever may turn out to be a stop string.
//
// A special token prints nothing. A stop string that has one's text is also looked for with those texts put in.
type Writer struct {
	words  *tokenize.Tokenizer
	stream *tokenize.Stream
	stops  []string
	parts  splitter

	held     string
	specials []special // within the held text, in order
}

// A special is the text of a special token, and where it stands.
type special struct {
	at   int
	text string
}

// NewWriter returns a writer at the start of a text. Stop strings count only in the layout's text.
func NewWriter(words *tokenize.Tokenizer, stops []string, layout Layout) *Writer {
	w := &Writer{words: words, stream: words.NewStream(), stops: stops, parts: newSplitter(layout)}
	if layout.HasRule() {
		w.stream.Continue() // so that it gives the very bytes that the rule has seen
	}
	return w
}

// FollowPrompt goes on from a text that has begun, so that the answer's first space counts.
func (w *Writer) FollowPrompt(lastToken int) {
	_, _ = w.stream.Add(lastToken) // a token with no text changes nothing
	w.stream.Flush()
}

// IsHolding reports whether any text is held back.
func (w *Writer) IsHolding() bool { return w.held != "" || w.parts.held != "" }

// Calls returns the calls of tools that are whole, once the answer has ended. They have no ID.
func (w *Writer) Calls() []Call {
	if w.parts.part != inCalls {
		return nil
	}
	return w.parts.readCalls(w.parts.held)
}

// Add returns what a token makes certain, and whether a stop string has ended the text.
func (w *Writer) Add(token int) (p Piece, hasStopped bool) {
	p = w.split(token)
	at := w.find(firstStop)
	hasStopped = at >= 0
	if !hasStopped {
		at = w.find(possibleStop)
	}
	if at < 0 {
		w.specials = nil
		at = len(w.held)
	}
	p.Text = w.release(at)
	return p, hasStopped
}

// split adds a token's text to what is held.
func (w *Writer) split(token int) (p Piece) {
	if !w.words.IsSpecial(token) {
		text, _ := w.stream.Add(token) // a model may have spare rows, which print nothing
		p = w.parts.add(text, false)
		w.held += p.Text
		return p
	}
	spelling := tokenize.SpecialMark + w.words.Token(token)
	if slices.Contains(w.parts.markers(), spelling) {
		p = w.parts.add(w.stream.Flush()+spelling, false)
	} else {
		p = w.parts.add("", true)
	}
	w.held += p.Text
	w.specials = append(w.specials, special{len(w.held), w.words.Token(token)})
	return p
}

// End returns the rest of the answer, and whether a stop string has ended the text.
func (w *Writer) End() (p Piece, hasStopped bool) {
	p = w.parts.add(w.stream.Flush(), true)
	w.held += p.Text
	at := w.find(firstStop)
	if at < 0 {
		p.Text = w.release(len(w.held))
	} else {
		p.Text = w.release(at)
	}
	return p, at >= 0
}

func (w *Writer) release(bytes int) string {
	text := w.held[:bytes]
	w.held = w.held[bytes:]
	for len(w.specials) > 0 && w.specials[0].at < bytes {
		w.specials = w.specials[1:]
	}
	for i := range w.specials {
		w.specials[i].at -= bytes
	}
	return text
}

// find returns the first place in the held text at which a search succeeds, with or without special tokens, or −1.
func (w *Writer) find(search func(text string, stops []string) int) int {
	found := search(w.held, w.stops)
	if len(w.specials) == 0 {
		return found
	}
	var whole strings.Builder
	var places []int // in the held text, of each byte of the whole
	copied := 0
	for _, s := range append(w.specials, special{at: len(w.held)}) {
		whole.WriteString(w.held[copied:s.at] + s.text)
		for ; copied < s.at; copied++ {
			places = append(places, copied)
		}
		for range len(s.text) {
			places = append(places, copied)
		}
	}
	stops := slices.DeleteFunc(slices.Clone(w.stops), func(stop string) bool {
		return !slices.ContainsFunc(w.specials, func(s special) bool { return strings.Contains(stop, s.text) })
	})
	if at := search(whole.String(), stops); at >= 0 && (found < 0 || places[at] < found) {
		return places[at]
	}
	return found
}

func firstStop(text string, stops []string) int {
	first := -1
	for _, stop := range stops {
		if at := strings.Index(text, stop); at >= 0 && (first < 0 || at < first) {
			first = at
		}
	}
	return first
}

// possibleStop returns the first place from which a text could grow into a stop string, or −1.
func possibleStop(text string, stops []string) int {
	for at := range text {
		for _, stop := range stops {
			if strings.HasPrefix(stop, text[at:]) {
				return at
			}
		}
	}
	return -1
}
