package grammar

import (
	"cmp"
	"slices"
	"strings"
	"unicode/utf8"
)

// A Mask has a bit for each token that may come next.
type Mask []uint64

// Has reports whether a token may come next.
func (m Mask) Has(token int) bool { return token/64 < len(m) && m[token/64]>>(token%64)&1 != 0 }

func (m Mask) add(token int) { m[uint(token)/64] |= 1 << (uint(token) % 64) }

// longestPlain is the most characters of a token that counts as plain.
const longestPlain = 32

// A Vocabulary is the bytes of a model's tokens. It is safe for concurrent use.
//
// Most tokens are plain: any JSON string may hold them as they are, and they end no marker and no call. Inside a
// string or free text, those need no look.
type Vocabulary struct {
	texts       []string
	ends        []int
	encode      Encoder
	all, others trie
	plain       [longestPlain + 1]Mask // those of up to so many characters
}

// An Encoder returns the tokenizer's own tokens for a text, none of them special.
type Encoder func(text string) []int

// NewVocabulary takes each token's bytes, and the tokens that end an answer. One with no bytes is never allowed.
func NewVocabulary(texts []string, ends []int, encode Encoder) *Vocabulary {
	v := &Vocabulary{texts: texts, encode: encode}
	for i := range v.plain {
		v.plain[i] = v.newMask()
	}
	var all, others []int
	for token, text := range texts {
		if slices.Contains(ends, token) {
			v.ends = append(v.ends, token)
		} else if text != "" {
			all = append(all, token)
		}
	}
	slices.SortFunc(all, func(a, b int) int { return cmp.Or(strings.Compare(texts[a], texts[b]), a-b) })
	for _, token := range all {
		if length := utf8.RuneCountInString(texts[token]); length <= longestPlain && isPlain(texts[token]) {
			v.plain[length].add(token)
		} else {
			others = append(others, token)
		}
	}
	for length := 1; length <= longestPlain; length++ {
		for i, shorter := range v.plain[length-1] {
			v.plain[length][i] |= shorter
		}
	}
	v.all = newTrie(texts, all)
	v.others = newTrie(texts, others)
	return v
}

func (v *Vocabulary) newMask() Mask { return make(Mask, (len(v.texts)+63)/64) }

func isPlain(text string) bool {
	return utf8.ValidString(text) && !strings.ContainsFunc(text, func(r rune) bool { return !isPlainCharacter(r) })
}

// isPlainCharacter also leaves out the two that end a line in a pattern.
func isPlainCharacter(r rune) bool {
	return !needsEscape(r) && !isSurrogate(r) && !strings.ContainsRune(">]}\u2028\u2029", r)
}

// A trie lists its nodes in the order of a walk, each before those below it.
type trie struct {
	nodes   []trieNode
	deepest int
}

type trieNode struct {
	label byte
	depth int32
	token int32 // that ends here, or −1
	after int32 // the next node that is not below this one
}

// newTrie takes the tokens in the order of their texts.
func newTrie(texts []string, tokens []int) (t trie) {
	var path []int
	closeFrom := func(depth int) {
		for _, node := range path[depth:] {
			t.nodes[node].after = int32(len(t.nodes))
		}
		path = path[:depth]
	}
	previous := ""
	for _, token := range tokens {
		text, shared := texts[token], 0
		// A second token of the same text gets a last node of its own.
		for shared < min(len(previous), len(text)-1) && previous[shared] == text[shared] {
			shared++
		}
		closeFrom(shared)
		for depth := shared; depth < len(text); depth++ {
			path = append(path, len(t.nodes))
			t.nodes = append(t.nodes, trieNode{label: text[depth], depth: int32(depth), token: -1})
		}
		t.nodes[len(t.nodes)-1].token = int32(token)
		t.deepest = max(t.deepest, len(text))
		previous = text
	}
	closeFrom(0)
	return t
}

// A forest is some neighbouring nodes of a trie, with all that are below them.
type forest struct{ first, end int32 }

func (t *trie) whole() forest { return forest{0, int32(len(t.nodes))} }

func (t *trie) below(node int32) forest { return forest{node + 1, t.nodes[node].after} }

// find returns the node at the end of a text that is not empty, or −1. Of two, it is the one with others below it.
func (t *trie) find(text string) (found int32) {
	among := t.whole()
	for _, b := range []byte(text) {
		found = -1
		for at := among.first; at < among.end && t.nodes[at].label <= b; at = t.nodes[at].after {
			if t.nodes[at].label == b {
				found = at
			}
		}
		if found < 0 {
			break
		}
		among = t.below(found)
	}
	return found
}
