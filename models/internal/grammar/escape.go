package grammar

import (
	"math/bits"
	"strings"
	"unicode"
	"unicode/utf16"
	"unicode/utf8"

	"github.com/go-json-experiment/json/jsontext"
)

// characters is a rule that reads a string one character at a time, however each is spelt.
type characters interface {
	Rule
	// allowsAny reports whether some character from first to last may come next. Neither is a surrogate.
	allowsAny(m *machine, first, last rune) bool
	take(m *machine, r rune, rest *stacks)
	// escapable lists those that may come as \u.
	escapable() []characterRange
}

type characterRange struct{ first, last rune }

var (
	everyCharacter = []characterRange{{0, firstSurrogate - 1}, {firstAfterSurrogates, unicode.MaxRune}}
	// escapedByEncoders are those that Python's or Go's write as \u, though JSON does not ask for it.
	escapedByEncoders = []characterRange{
		{'&', '&'}, {'<', '<'}, {'>', '>'}, {0x7f, firstSurrogate - 1}, {firstAfterSurrogates, unicode.MaxRune},
	}
	escapedUnderPattern = append([]characterRange{{0, ' ' - 1}}, escapedByEncoders...)
)

func allowsAnyOf(m *machine, c characters, ranges []characterRange, first, last rune) bool {
	for _, r := range ranges {
		if from, to := max(first, r.first), min(last, r.last); from <= to && c.allowsAny(m, from, to) {
			return true
		}
	}
	return false
}

func mayBeEscaped(m *machine, c characters, first, last rune) bool {
	return allowsAnyOf(m, c, c.escapable(), first, last)
}

func needsEscape(r rune) bool { return r < ' ' || r == '"' || r == '\\' }

// The letters after a backslash, and what each stands for.
const escapeLetters, escapedByLetter = `"\bfnrt/`, "\"\\\b\f\n\r\t/"

// A shortEscape is the letter after a backslash.
type shortEscape struct{ before characters }

// keepEscapes follows a backslash.
func keepEscapes(m *machine, c characters, rest *stacks) {
	if strings.ContainsFunc(escapedByLetter, func(r rune) bool { return c.allowsAny(m, r, r) }) {
		m.keep(rest, shortEscape{c})
	}
	if mayBeEscaped(m, c, 0, unicode.MaxRune) {
		m.keep(rest, unicodeEscapeOf(c))
	}
}

func (e shortEscape) step(m *machine, b byte, rest *stacks) {
	if at := strings.IndexByte(escapeLetters, b); at >= 0 {
		e.before.take(m, rune(escapedByLetter[at]), rest)
	}
}

func (shortEscape) mayBeEmpty() bool { return false }

// A unicodeEscape is what is left of \uXXXX, or of the two that a surrogate pair takes.
type unicodeEscape struct {
	before characters
	form   string // with an X for each digit
	value  rune
	high   rune // the first half of a pair, or 0
}

func unicodeEscapeOf(c characters) Rule { return unicodeEscape{before: c, form: "uXXXX"} }

const firstLowSurrogate = 0xdc00

func (e unicodeEscape) step(m *machine, b byte, rest *stacks) {
	wanted := e.form[0]
	e.form = e.form[1:]
	if wanted != 'X' {
		if b == wanted {
			m.keep(rest, e)
		}
		return
	}
	digit := strings.IndexByte("0123456789abcdef0123456789ABCDEF", b)
	if digit < 0 {
		return
	}
	e.value = e.value<<4 | rune(digit%16)
	first := e.value << (4 * len(e.form))
	last := first + 1<<(4*len(e.form)) - 1
	switch {
	case !e.allowsAny(m, first, last):
	case e.form != "":
		m.keep(rest, e)
	case e.high != 0:
		e.before.take(m, utf16.DecodeRune(e.high, first), rest)
	case isSurrogate(first):
		m.keep(rest, unicodeEscape{before: e.before, form: `\uXXXX`, high: first})
	default:
		e.before.take(m, first, rest)
	}
}

// allowsAny takes units of UTF-16.
func (e unicodeEscape) allowsAny(m *machine, first, last rune) bool {
	highs := characterRange{max(first, firstSurrogate), min(last, firstLowSurrogate-1)}
	lows := characterRange{firstLowSurrogate, firstAfterSurrogates - 1}
	if e.high != 0 {
		highs = characterRange{e.high, e.high}
		lows = characterRange{max(first, lows.first), min(last, lows.last)}
	} else if mayBeEscaped(m, e.before, first, last) {
		return true
	}
	return highs.first <= highs.last && lows.first <= lows.last &&
		mayBeEscaped(m, e.before, utf16.DecodeRune(highs.first, lows.first), utf16.DecodeRune(highs.last, lows.last))
}

func (unicodeEscape) mayBeEmpty() bool { return false }

// A partial is a character of which only the first bytes of UTF-8 have come.
type partial struct {
	before        stringRest
	value, lowest rune
	bytesLeft     int
}

// startCharacter takes the first byte of one that is not ASCII.
func startCharacter(m *machine, s stringRest, b byte, rest *stacks) {
	size := bits.LeadingZeros8(^b)
	if size >= 2 && size <= utf8.UTFMax {
		lowest := [...]rune{2: 0x80, 3: 0x800, 4: 0x10000}[size]
		partial{before: s, lowest: lowest, bytesLeft: size}.add(m, rune(b&(0x7f>>size)), rest)
	}
}

func (p partial) step(m *machine, b byte, rest *stacks) {
	if !utf8.RuneStart(b) {
		p.add(m, rune(b&0x3f), rest)
	}
}

func (p partial) add(m *machine, sixBits rune, rest *stacks) {
	p.value = p.value<<6 | sixBits
	p.bytesLeft--
	first := p.value << (6 * p.bytesLeft)
	last := first + 1<<(6*p.bytesLeft) - 1
	switch {
	case !allowsAnyOf(m, p.before, everyCharacter, max(first, p.lowest), last):
	case p.bytesLeft == 0:
		p.before.take(m, first, rest)
	case first >= p.lowest && utf8.ValidRune(last) && p.before.treatsAlike(m, first, last):
		next, _ := p.before.after(first) // which spares a state for each start of a character
		m.keep(rest, continuation(p.bytesLeft), next)
	default:
		m.keep(rest, p)
	}
}

func (partial) mayBeEmpty() bool { return false }

// A continuation is so many last bytes of a character.
type continuation int

func (c continuation) step(m *machine, b byte, rest *stacks) {
	switch {
	case utf8.RuneStart(b):
	case c == 1:
		m.keep(rest)
	default:
		m.keep(rest, c-1)
	}
}

func (continuation) mayBeEmpty() bool { return false }

// Quoted is a text as a JSON string.
func Quoted(text string) Literal {
	quoted, _ := jsontext.AppendQuote(nil, text) // a byte that is no UTF-8 becomes U+FFFD
	return Literal(quoted)
}
