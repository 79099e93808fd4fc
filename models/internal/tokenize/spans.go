package tokenize

import (
	"cmp"
	"context"
	"errors"
	"math"
	"strings"
	"sync"
	"unicode"
	"unicode/utf8"
)

// Located is a text's own tokens, with none of the model's around them, and where they lie.
type Located struct {
	IDs   []int
	Spans []Span
	Words []int // for each token, the number of the word that the pre-tokenizer put it in
}

// trimming is what a post-processor takes off the spans of tokens that have spaces.
type trimming struct{ isOn, keepsFirstSpace bool }

// A locator is an encoding that keeps track of its text. It shares only the model with Encode, which stays quick.
type locator struct {
	*encoding
	Located
	words int
}

// Locate returns all of a text's tokens. Of the options, it ignores Bare and MaxTokens.
func (t *Tokenizer) Locate(ctx context.Context, text string, opts *Options) (Located, error) {
	switch {
	case !t.isMade():
		return Located{}, errNotMade
	case len(text) > math.MaxInt32:
		return Located{}, errors.New("tokenizer: a text with spans may have up to 2 GiB")
	}
	l := &locator{encoding: t.newEncoding(ctx, cmp.Or(opts, &Options{}), noLimit)}
	l.eachPart(&t.raw, align(text, 0), l.addNormalized)
	l.IDs = l.ids
	return l.Located, l.err
}

// EncodeSpans is tokenizer.Tokenizer.EncodeSpans. It also reports whether MaxTokens has cut the text.
func (t *Tokenizer) EncodeSpans(ctx context.Context, text string, opts *Options) (Encoded, []Span, error) {
	opts = cmp.Or(opts, &Options{})
	all, err := t.Locate(ctx, text, opts)
	if err != nil {
		return Encoded{}, nil, err
	}
	room, err := t.single.room(opts)
	if err != nil {
		return Encoded{}, nil, err
	}
	kept := t.keep(all.IDs, room)
	own := all.Spans[:len(kept)]
	if t.keepsEnd {
		own = all.Spans[len(all.IDs)-len(kept):]
	}
	ids, _ := t.single.fill(opts, false, kept, nil)
	spans := make([]Span, len(ids))
	if opts.Bare {
		copy(spans, own)
	} else {
		copy(spans[t.single.before(1, 0):], own)
	}
	return Encoded{IDs: ids, IsCut: len(all.IDs) > room}, spans, nil
}

// before returns how many tokens come before a text, if the other has so many.
func (t template) before(text, other int) (count int) {
	for _, item := range t {
		switch item.text {
		case text:
			return count
		case 0:
			count++
		default:
			count += other
		}
	}
	return count
}

// Surround puts the model's own tokens around a text's, and returns where those then start.
func (t *Tokenizer) Surround(ids []int) (all []int, start int) {
	all, _ = t.single.fill(&Options{}, false, ids, nil)
	return all, t.single.before(1, 0)
}

// SurroundPair is Surround for two texts. The start is the second one's.
func (t *Tokenizer) SurroundPair(first, second []int) (all, types []int, start int) {
	all, types = t.pair.fill(&Options{}, true, first, second)
	return all, types, t.pair.before(2, len(first))
}

// eachPart adds a text's added tokens, and passes on what lies between them.
func (l *locator) eachPart(added *addedTokens, a aligned, between func(aligned)) {
	staysText := func(token *addedToken, _ int) bool { return l.skips(token) }
	for a.text != "" && !l.isFull() {
		before, token, after := added.cut(a.text, staysText)
		end := len(a.text) - len(after)
		between(a.slice(0, len(before)))
		if token != nil {
			l.ids = append(l.ids, token.ID)
			l.note(a.slice(len(before), end), a.text[len(before):end])
			l.words++
		}
		a = a.slice(end, len(a.text))
	}
}

var followLower = sync.OnceValue(func() aligner { return byCharacter(lower) })

func (l *locator) addNormalized(a aligned) {
	if a.text == "" {
		return
	}
	isFirst := a.origins[0].start == 0
	if l.lowers {
		a = a.apply(lower, followLower())
	}
	for i, change := range l.normalizers {
		a = a.apply(change, l.aligners[i]())
	}
	l.eachPart(&l.normalized, a, func(part aligned) {
		if l.escape != "" {
			drop := func(text string) string { return strings.ReplaceAll(text, l.escape, "") }
			part = part.apply(drop, replacingMatches(literalPattern(l.escape), ""))
		}
		if part.text != "" {
			l.addWords(0, part, isFirst)
		}
		isFirst = false
	})
}

// addWords takes a text through the splitters from one on.
func (l *locator) addWords(step int, a aligned, isFirst bool) {
	if step == len(l.splitters) {
		l.addWord(a)
		return
	}
	if rewrite := l.rewriters[step]; rewrite != nil {
		change := func(text string) string { return rewrite(text, isFirst) }
		a = a.apply(change, keepingEnds(change))
	}
	end := 0
	err := l.splitters[step](a.text, isFirst, func(word string, isFirst bool) bool {
		first := end + max(0, strings.Index(a.text[end:], word))
		end = first + len(word)
		l.addWords(step+1, a.slice(first, end), isFirst)
		return !l.isFull()
	})
	l.err = cmp.Or(l.err, err)
}

func (l *locator) addWord(a aligned) {
	first := len(l.ids)
	l.model.encode(l.encoding, a.text)
	at := 0
	for i := first; i < len(l.ids); i++ {
		at = min(at, len(a.text)-1)
		end := min(at+max(1, l.lengthOf(l.ids[i:], a.text[at:], i == first)), len(a.text))
		l.note(a.slice(at, end), l.pieces[l.ids[i]])
		at = end
	}
	l.words++
}

// lengthOf returns how many bytes at the start of a word the first of its remaining tokens stands for.
func (l *locator) lengthOf(ids []int, word string, isFirst bool) int {
	piece := l.pieces[ids[0]]
	switch model := l.model.(type) {
	case *wordPiece:
		if len(ids) == 1 {
			return len(word)
		}
		if !isFirst {
			return len(piece) - len(model.continuation)
		}
	case *bpe:
		if model.byteLevel != nil {
			return utf8.RuneCountInString(piece)
		}
	}
	if strings.HasPrefix(word, piece) {
		return len(piece)
	}
	if _, isByte := fallbackByte(piece); isByte {
		return 1
	}
	// An unknown token stands for all up to the next.
	size := characterAt(word)
	if len(ids) == 1 {
		return len(word)
	}
	return size + max(0, strings.Index(word[size:], l.pieces[ids[1]]))
}

// note gives the latest token its span.
func (l *locator) note(a aligned, spelling string) {
	if l.trims.isOn {
		a = l.trim(a, spelling)
	}
	var span Span
	if a.text != "" {
		span = a.span()
	} else {
		span = Span{int(a.origins[0].end), int(a.origins[0].end)}
	}
	l.Spans = append(l.Spans, span)
	l.Words = append(l.Words, l.words)
}

// trim may leave no text, and then only the origin of the last space.
func (l *locator) trim(a aligned, spelling string) aligned {
	isSpace := func(r rune) bool { return r == byteCharacters[' '] || unicode.IsSpace(r) }
	leading := utf8.RuneCountInString(spelling[:len(spelling)-len(strings.TrimLeftFunc(spelling, isSpace))])
	trailing := utf8.RuneCountInString(spelling[len(strings.TrimRightFunc(spelling, isSpace)):])
	if leading == 1 && l.trims.keepsFirstSpace && (len(l.Spans) == 0 || a.origins[0].start == 0) {
		leading = 0
	}
	nothing := aligned{origins: a.origins[len(a.origins)-1:]}
	for ; leading > 0 && a.text != ""; leading-- {
		a = a.slice(characterAt(a.text), len(a.text))
	}
	for ; trailing > 0 && a.text != ""; trailing-- {
		_, size := utf8.DecodeLastRuneInString(a.text)
		nothing.origins = []origin{{a.origins[0].start, a.origins[0].start}}
		a = a.slice(0, len(a.text)-size)
	}
	if a.text == "" {
		return nothing
	}
	return a
}

// Word returns the end of the tokens of the word that begins at one. A word ends where the pre-tokenizer has split
// the text, and at white space, since SentencePiece's BPE has no pre-tokenizer.
func (l *Located) Word(text string, first int) (end int) {
	isBlank := func(token int) bool { return strings.TrimSpace(text[l.Spans[token].Start:l.Spans[token].End]) == "" }
	hasText := !isBlank(first)
	for end = first + 1; end < len(l.IDs) && l.Words[end] == l.Words[first]; end++ {
		next, _ := utf8.DecodeRuneInString(text[l.Spans[end].Start:])
		if hasText && unicode.IsSpace(next) {
			break
		}
		hasText = hasText || !isBlank(end)
	}
	return end
}
