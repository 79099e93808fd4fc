package grammar

import (
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"
)

const (
	// contextTokens is how many of an answer's last tokens the tokenizer sees before a forced text.
	contextTokens = 8
	// longestForced bounds the bytes of forced text that are looked at for one token.
	longestForced = 48
	// specialMark begins the text of a special token. No other token reaches past one.
	specialMark = 0xff
)

// forcedText returns the whole characters that must follow a state, and the state after them.
func (m *machine) forcedText(s state) (text string, after state) {
	var all []byte
	for after = s; len(all) < longestForced && !m.states[s].mayEnd; {
		count, b := m.nextBytes(s, 2)
		if count != 1 || b == specialMark {
			break
		}
		all = append(all, b)
		s = m.after(s, b)
		if last, size := utf8.DecodeLastRune(all); last != utf8.RuneError || size > 1 {
			text, after = string(all), s
		}
	}
	return text, after
}

// forcedToken returns the tokenizer's own next token, if no continuation of the answer could change that, or else −1.
//
// Tokens before a boundary do not depend on the text after it. So it tries each place at which the forced text's last
// boundary may lie, and they must all agree.
func (v *Vocabulary) forcedToken(m *machine, s state, recent []int) int {
	text, after := m.forcedText(s)
	if text == "" {
		return -1
	}
	before, token := v.contextOf(recent), -1
	for _, end := range v.lastBoundaries(m, text, after) {
		const encodingSteps = 200
		m.Spend(encodingSteps)
		own := v.firstToken(before, text[:end])
		if own < 0 || token >= 0 && own != token {
			return -1
		}
		token = own
	}
	return token
}

// contextOf begins with a line's end, which takes any space that a tokenizer puts before a text.
func (v *Vocabulary) contextOf(recent []int) string {
	text := "\n"
	for _, token := range recent {
		text += v.texts[token]
		if strings.IndexByte(v.texts[token], specialMark) == 0 {
			text = "\n"
		}
	}
	return text
}

// lastBoundaries returns a forced text's end, and each place from which a token may reach past that.
func (v *Vocabulary) lastBoundaries(m *machine, text string, after state) []int {
	k := newMarker(m, &v.all, v.newMask())
	isBoundary := make([]bool, len(text)+1)
	isBoundary[len(text)] = true
	for at := range len(text) {
		k.hasFound = false
		if node := v.all.find(text[at:]); node >= 0 {
			k.mark(v.all.below(node), after)
		}
		isBoundary[at] = k.hasFound
	}
	// A pre-tokenizer cuts a run of white space by what follows it.
	if last, size := utf8.DecodeLastRuneInString(text); unicode.IsSpace(last) {
		isBoundary[len(text)-size] = true
	}
	var ends []int
	for end := len(text); end >= 0; end-- {
		switch {
		case !isBoundary[end]:
		case end == len(text) || end == 0 || utf8.RuneStart(text[end]):
			ends = append(ends, end)
		default: // the tokenizer takes only whole characters, so any token that ends here may come before
			for at := range end {
				node := v.all.find(text[at:end])
				isBoundary[at] = isBoundary[at] || node >= 0 && v.all.nodes[node].token >= 0
			}
		}
	}
	return ends
}

// firstToken returns the token with which the tokenizer begins a text, or −1 if one of its tokens spans that place.
func (v *Vocabulary) firstToken(before, text string) int {
	for _, token := range slices.Backward(v.encode(before + text)) {
		if token >= len(v.texts) || v.texts[token] == "" || slices.Contains(v.ends, token) {
			break
		}
		rest, isSpelt := strings.CutSuffix(text, v.texts[token])
		if !isSpelt {
			break
		}
		if rest == "" {
			return token
		}
		text = rest
	}
	return -1
}
