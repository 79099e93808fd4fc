package tokenizer

import (
	"container/heap"
	"iter"
	"slices"
	"unicode/utf8"
)

// A symbol is a run of a word's bytes, in a list that merging shortens.
type symbol struct {
	id, first, end int // id is −1 for a character that is no token
	previous, next int
}

// A merge is two neighbours that make one token. The lowest rank goes first, and then the leftmost.
type merge struct {
	rank           float64
	left, right    int
	end, resultant int
}

type merges []merge

func (m merges) Len() int      { return len(m) }
func (m merges) Swap(i, j int) { m[i], m[j] = m[j], m[i] }
func (m *merges) Push(x any)   { next, _ := x.(merge); *m = append(*m, next) }

func (m merges) Less(i, j int) bool {
	return m[i].rank < m[j].rank || m[i].rank == m[j].rank && m[i].left < m[j].left
}

func (m *merges) Pop() any {
	last := (*m)[len(*m)-1]
	*m = (*m)[:len(*m)-1]
	return last
}

// A joiner says whether two neighbours make a token.
type joiner func(left, right *symbol) (id int, rank float64, ok bool)

// mergeAll joins neighbours until no two make a token, and returns what is left.
func mergeAll(symbols []symbol, join joiner) []symbol {
	const gone = -2
	var waiting merges
	consider := func(left, right int) {
		if left >= 0 && right < len(symbols) {
			if id, rank, ok := join(&symbols[left], &symbols[right]); ok {
				heap.Push(&waiting, merge{rank, left, right, symbols[right].next, id})
			}
		}
	}
	for i := range symbols {
		symbols[i].previous, symbols[i].next = i-1, i+1
		consider(i-1, i)
	}
	for len(waiting) > 0 {
		m, _ := heap.Pop(&waiting).(merge)
		left, right := &symbols[m.left], &symbols[m.right]
		if left.next != m.right || right.next != m.end { // one of them has been merged since
			continue
		}
		left.id, left.end, left.next, right.next = m.resultant, right.end, right.next, gone
		if left.next < len(symbols) {
			symbols[left.next].previous = m.left
		}
		consider(left.previous, m.left)
		consider(m.left, left.next)
	}
	return slices.DeleteFunc(symbols, func(s symbol) bool { return s.next == gone })
}

// characters yields the bounds of each character of a word. A stray byte counts as one.
func characters(word string) iter.Seq2[int, int] {
	return func(yield func(int, int) bool) {
		for first := range word {
			if _, size := utf8.DecodeRuneInString(word[first:]); !yield(first, first+size) {
				return
			}
		}
	}
}
