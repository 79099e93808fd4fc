package tokenize

import "unicode/utf8"

// wordPiece takes the longest piece that fits, again and again.
type wordPiece struct {
	*vocabulary
	unknown      int32
	continuation string
	longestWord  int // in characters
}

func (p *wordPiece) isLocal() bool { return false }

func (p *wordPiece) encode(e *encoding, word string) {
	if len(word) > utf8.UTFMax*p.longestWord ||
		len(word) > p.longestWord && utf8.RuneCountInString(word) > p.longestWord {
		e.ids = append(e.ids, int(p.unknown))
		return
	}
	before := len(e.ids)
	for mark := ""; word != ""; mark = p.continuation {
		id, length := p.longestPiece(e, mark, word)
		if length == 0 {
			e.ids = append(e.ids[:before], int(p.unknown))
			return
		}
		e.ids, word = append(e.ids, int(id)), word[length:]
	}
}

func (p *wordPiece) longestPiece(e *encoding, mark, word string) (id int32, length int) {
	e.spelt = append(append(e.spelt[:0], mark...), word...)
	for length = min(len(word), p.longest); length > 0; length-- {
		id, ok := p.ids[string(e.spelt[:len(mark)+length])]
		if ok && e.mayGive(id) {
			return id, length
		}
	}
	return -1, 0
}
