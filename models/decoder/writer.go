package decoder

import (
	"strings"

	"github.com/packmul/packmul/models/tokenizer"
)

// A writer turns an answer's tokens into text. It holds back whatever may turn out to be a stop string.
type writer struct {
	words  *tokenizer.Tokenizer
	stream *tokenizer.Stream
	stops  []string
	held   string
}

// followPrompt goes on from a text that has begun, so that the answer's first space counts.
func (w *writer) followPrompt(lastToken int) {
	_, _ = w.stream.Add(lastToken) // a token with no text changes nothing
	w.stream.Flush()
}

// add returns the text that is now certain, and whether a stop string has ended it.
func (w *writer) add(token int, isEnd, isLast bool) (text string, hasStopped bool) {
	if !isEnd && !w.words.IsSpecial(token) {
		piece, _ := w.stream.Add(token) // a model may have spare rows, which print nothing
		w.held += piece
	}
	if isLast {
		w.held += w.stream.Flush()
	}
	certain := len(w.held)
	for _, stop := range w.stops {
		at := strings.Index(w.held, stop)
		if at >= 0 {
			certain, hasStopped = min(certain, at), true
		}
	}
	if !hasStopped && !isLast {
		certain = w.possibleStop()
	}
	text, w.held = w.held[:certain], w.held[certain:]
	return text, hasStopped
}

// possibleStop returns the first place from which the held text could grow into a stop string.
func (w *writer) possibleStop() int {
	for at := range w.held {
		for _, stop := range w.stops {
			if strings.HasPrefix(stop, w.held[at:]) {
				return at
			}
		}
	}
	return len(w.held)
}
