package tokenize

import (
	"cmp"
	"context"
	"strings"
	"unicode"
	"unicode/utf8"
)

// A model cuts a word into tokens.
type model interface {
	// encode appends to e.ids. It may stop anywhere once they are full.
	encode(e *encoding, word string)
	// isLocal reports whether the start of a long word has the same tokens whatever comes far behind it.
	isLocal() bool
}

// An encoding is one text on its way to tokens.
type encoding struct {
	*Tokenizer
	ctx          context.Context
	looks        int        // at whether it is full, of which a few also look at ctx
	chat         *chatGuard // or nil
	skipsSpecial bool
	lowers       bool
	escape       string
	room         int // the tokens that are wanted
	ids          []int
	err          error

	steps     []func(word string, isFirst bool) bool // each splitter, and then the model
	lastStart int                                    // of the last word's tokens
	merger    merger
	runs      map[string][]int // that have been merged
	spelt     []byte
}

// Encoded is one text or two, with the model's own tokens around them.
type Encoded struct {
	IDs   []int
	Types []int // of two texts
	IsCut bool  // by MaxTokens
}

// Encode is tokenizer.Tokenizer.Encode.
func (t *Tokenizer) Encode(text string, opts *Options) ([]int, error) {
	encoded, err := t.EncodeOne(context.Background(), text, opts)
	return encoded.IDs, err
}

// EncodePlain returns a text's own tokens, none of them special, or nil if there is an error.
func (t *Tokenizer) EncodePlain(text string) []int {
	ids, _ := t.Encode(text, &Options{Bare: true, SpecialAsText: true})
	return ids
}

// EncodePair is tokenizer.Tokenizer.EncodePair.
func (t *Tokenizer) EncodePair(first, second string, opts *Options) (ids, typeIDs []int, err error) {
	encoded, err := t.EncodeTwo(context.Background(), &First{Text: first}, second, opts)
	return encoded.IDs, encoded.Types, err
}

// EncodeOne is Encode until a context ends.
func (t *Tokenizer) EncodeOne(ctx context.Context, text string, opts *Options) (Encoded, error) {
	if !t.isMade() {
		return Encoded{}, errNotMade
	}
	opts = cmp.Or(opts, &Options{})
	room, err := t.single.room(opts)
	if err != nil {
		return Encoded{}, err
	}
	ids, err := t.newEncoding(ctx, opts, room+1).run(text)
	if err != nil {
		return Encoded{}, err
	}
	filled, _ := t.single.fill(opts, false, t.keep(ids, room), nil)
	return Encoded{IDs: filled, IsCut: len(ids) > room}, nil
}

// A First is a text that begins some pairs, which all have the same options. It keeps its tokens.
type First struct {
	Text string
	// SecondTokens, unless it is 0, cuts each second text before the pair's own limit does.
	SecondTokens int

	ids    []int
	wanted int // when they were made
}

func (f *First) tokens(e *encoding, wanted int) (ids []int, err error) {
	if isWhole := len(f.ids) < f.wanted; !isWhole && len(f.ids) < wanted {
		f.ids, err = e.run(f.Text)
		f.wanted = wanted
	}
	return f.ids, err
}

// EncodeTwo is EncodePair until a context ends.
func (t *Tokenizer) EncodeTwo(ctx context.Context, first *First, second string, opts *Options) (Encoded, error) {
	if !t.isMade() {
		return Encoded{}, errNotMade
	}
	opts = cmp.Or(opts, &Options{})
	room, err := t.pair.room(opts)
	if err != nil {
		return Encoded{}, err
	}
	var a, b []int
	for wanted := room + 1; ; wanted *= 4 {
		a, err = first.tokens(t.newEncoding(ctx, opts, wanted), wanted)
		if err != nil {
			return Encoded{}, err
		}
		b, err = t.newEncoding(ctx, opts, wanted).run(second)
		if err != nil {
			return Encoded{}, err
		}
		if first.SecondTokens > 0 {
			b = t.keep(b, first.SecondTokens)
		}
		// An odd token goes to the longer text, so one of them must be read to its end.
		if min(len(a), len(b)) < wanted || room%2 == 0 {
			break
		}
		if first.Text == second && first.SecondTokens == 0 {
			a = b
			break
		}
	}
	aRoom, bRoom := shareRoom(len(a), len(b), room)
	encoded := Encoded{IsCut: len(a)+len(b) > room}
	encoded.IDs, encoded.Types = t.pair.fill(opts, true, t.keep(a, aRoom), t.keep(b, bRoom))
	return encoded, nil
}

// shareRoom gives the shorter text all that it needs, up to half. Between equals, an odd token goes to the second.
func shareRoom(first, second, room int) (int, int) {
	if first > second {
		second = min(second, room/2)
		return room - second, second
	}
	first = min(first, room/2)
	return first, room - first
}

// keep cuts a text's tokens to so many.
func (t *Tokenizer) keep(ids []int, room int) []int {
	if t.keepsEnd {
		return ids[max(0, len(ids)-room):]
	}
	return ids[:min(len(ids), room)]
}

func (t *Tokenizer) newEncoding(ctx context.Context, opts *Options, wanted int) *encoding {
	e := &encoding{Tokenizer: t, ctx: ctx, room: wanted, lowers: opts.Lowercase}
	e.skipsSpecial = opts.SpecialAsText || t.specialAsText
	if opts.Escape != 0 {
		e.escape = string(opts.Escape)
	}
	if t.keepsEnd {
		e.room = noLimit
	}
	e.chainSteps()
	return e
}

// run returns all of a text's tokens, or at least as many as are wanted.
func (e *encoding) run(text string) ([]int, error) {
	const quickBytes = 64 << 10
	if len(text) <= quickBytes || e.ctx.Done() == nil {
		e.addAll(text)
		return e.ids, e.err
	}
	// A normalizer takes its text whole, so the caller does not wait for that.
	done := make(chan struct{})
	go func() {
		defer close(done)
		e.addAll(text)
	}()
	select {
	case <-done:
		return e.ids, e.err
	case <-e.ctx.Done():
		return nil, e.ctx.Err()
	}
}

func (e *encoding) addAll(text string) {
	staysText := func(token *addedToken, left int) bool {
		start := len(text) - left
		return e.mustStayText(token) &&
			(e.skips(token) || overlaps(e.chat.Caller, Span{start, start + len(token.Content)}))
	}
	for rest := text; rest != "" && !e.isFull(); {
		before, token, after := e.raw.cut(rest, staysText)
		e.addStart(before, len(text)-len(rest))
		if token != nil && !e.isFull() {
			e.ids = append(e.ids, token.ID)
			if e.chat != nil {
				e.noteControl(token, endsBefore(e.chat.Caller, len(text)-len(after)))
			}
		}
		rest = after
	}
}

// skips reports whether an added token stays text wherever it stands.
func (e *encoding) skips(token *addedToken) bool { return token.Special && e.skipsSpecial }

// mustStayText reports whether an added token may not come from a user's text.
func (e *encoding) mustStayText(token *addedToken) bool {
	return e.skips(token) || e.chat != nil && e.chat.isControl(e.added[token.ID])
}

func (e *encoding) isFull() bool {
	const looksPerCheck = 1 << 10
	e.looks++
	return len(e.ids) >= e.room || e.err != nil || e.looks%looksPerCheck == 0 && e.isInterrupted()
}

func (e *encoding) isInterrupted() bool {
	e.err = cmp.Or(e.err, e.ctx.Err())
	return e.err != nil
}

func (e *encoding) chainSteps() {
	e.steps = make([]func(string, bool) bool, len(e.splitters)+1)
	e.steps[len(e.splitters)] = func(word string, _ bool) bool {
		e.lastStart = len(e.ids)
		e.model.encode(e, word)
		return !e.isFull()
	}
	for i, split := range e.splitters {
		e.steps[i] = func(text string, isFirst bool) bool {
			err := split(text, isFirst, e.steps[i+1])
			e.err = cmp.Or(e.err, err)
			return !e.isFull()
		}
	}
}

// settlingTokens is how far back from where a text is cut its tokens might feel the cut. In published vocabularies,
// a few do.
const settlingTokens = 256

// addStart encodes a part of the text that has no raw added token, and begins at an offset.
// Where only its start is wanted, it tries ever longer starts.
func (e *encoding) addStart(text string, offset int) {
	const usualTokenBytes, growth = 8, 16
	before, room := len(e.ids), e.room
	firstTry := usualTokenBytes * (min(room-before, len(text)) + settlingTokens)
	for length := firstTry; length < len(text)/2; length *= growth {
		length = e.cutAfter(text, length)
		if length == len(text) {
			break
		}
		e.room = room + settlingTokens
		e.addWhole(text[:length], offset)
		isSettled := e.isFull() && (e.model.isLocal() || e.lastStart >= room)
		e.room = room
		if isSettled || e.isInterrupted() {
			return
		}
		e.ids = e.ids[:before]
	}
	e.addWhole(text, offset)
}

// cutAfter returns the first place from a length on where what follows cannot reorder or swallow what comes before.
func (e *encoding) cutAfter(text string, length int) int {
	for length < len(text) && !utf8.RuneStart(text[length]) {
		length++
	}
	end := strings.IndexFunc(text[length:], func(r rune) bool {
		mayBeStripped := e.normalized.stripsLeft && unicode.IsSpace(r)
		mayMove := len(e.normalizers) > 0 && combiningClass(r) != 0
		return !mayBeStripped && !mayMove
	})
	if end < 0 {
		return len(text)
	}
	return length + end
}

func (e *encoding) addWhole(text string, offset int) {
	part := Span{offset, offset + len(text)}
	if e.lowers {
		text = lower(text)
	}
	text = e.normalize(text)
	var caller []Span
	knowsCaller := false
	callerSpans := func() []Span { // which few chats need
		if !knowsCaller {
			caller, knowsCaller = e.callerSpansIn(part), true
		}
		return caller
	}
	staysText := func(token *addedToken, left int) bool {
		start := len(text) - left
		return e.mustStayText(token) &&
			(e.skips(token) || overlaps(callerSpans(), Span{start, start + len(token.Content)}))
	}
	for rest := text; rest != "" && !e.isFull(); {
		before, token, after := e.normalized.cut(rest, staysText)
		if e.escape != "" {
			before = strings.ReplaceAll(before, e.escape, "")
		}
		if before != "" {
			e.steps[0](before, offset == 0 && len(rest) == len(text))
		}
		if token != nil && !e.isFull() {
			e.lastStart = len(e.ids)
			e.ids = append(e.ids, token.ID)
			if e.chat != nil && endsBefore(e.chat.Caller, part.End) {
				e.noteControl(token, endsBefore(callerSpans(), len(text)-len(after)))
			}
		}
		rest = after
	}
}

// mayGive reports whether the model may make a token out of text.
func (e *encoding) mayGive(id int32) bool {
	if !e.skipsSpecial && e.escape == "" && e.chat == nil {
		return true
	}
	token, isAdded := e.added[int(id)]
	return !isAdded || !token.Special && (e.chat == nil || !e.chat.isControl(token))
}
