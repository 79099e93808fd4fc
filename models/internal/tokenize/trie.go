package tokenize

import (
	"bytes"
	"slices"
	"strings"
)

// A trie finds the keys that a text starts with. The children of a node lie side by side.
type trie struct {
	nodes  []trieNode
	labels []byte // the byte that leads to each node
	roots  [256]int32
}

type trieNode struct{ first, end, value int32 } // value is −1 where no key ends

type trieKey struct {
	text  string
	value int32
}

// newTrie sorts the keys. Of equal ones, the highest value counts.
func newTrie(keys []trieKey) *trie {
	slices.SortFunc(keys, func(a, b trieKey) int { return strings.Compare(a.text, b.text) })
	type span struct{ first, end, depth int32 }
	t, spans := &trie{nodes: []trieNode{{}}, labels: []byte{0}}, []span{{0, int32(len(keys)), 0}}
	for n := 0; n < len(spans); n++ {
		s, node := spans[n], trieNode{first: int32(len(t.nodes)), value: -1}
		for ; s.first < s.end && len(keys[s.first].text) == int(s.depth); s.first++ {
			node.value = max(node.value, keys[s.first].value)
		}
		for s.first < s.end {
			label, end := keys[s.first].text[s.depth], s.first
			for end < s.end && keys[end].text[s.depth] == label {
				end++
			}
			t.nodes = append(t.nodes, trieNode{})
			t.labels = append(t.labels, label)
			spans = append(spans, span{s.first, end, s.depth + 1})
			s.first = end
		}
		node.end = int32(len(t.nodes))
		t.nodes[n] = node
	}
	for child := t.nodes[0].first; child < t.nodes[0].end; child++ {
		t.roots[t.labels[child]] = child
	}
	return t
}

// A match is a key's value, and its length.
type match struct{ value, length int32 }

// prefixes appends the keys that a text starts with, shortest first. It also returns how many bytes decided that.
func (t *trie) prefixes(matches []match, text string) (all []match, read int) {
	n := t.roots[text[0]]
	for read = 1; n != 0; read++ {
		node := t.nodes[n]
		if node.value >= 0 {
			matches = append(matches, match{node.value, int32(read)})
		}
		if read == len(text) {
			return matches, read + 1
		}
		n = 0
		// Most nodes have one child or none, which is not worth a call.
		if node.end-node.first > 1 {
			if child := bytes.IndexByte(t.labels[node.first:node.end], text[read]); child >= 0 {
				n = node.first + int32(child)
			}
		} else if node.first < node.end && t.labels[node.first] == text[read] {
			n = node.first
		}
	}
	return matches, read
}
