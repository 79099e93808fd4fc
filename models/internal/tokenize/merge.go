package tokenize

// A symbol is a run of a word's bytes, in a list that merging shortens.
type symbol struct {
	id             int32 // −1 for a character that is no token
	first, end     int32
	previous, next int32
}

// A joiner says which token two neighbours make, or −1. The lowest rank goes first, and then the leftmost.
type joiner interface {
	join(word string, left, right *symbol) (id, rank int32)
}

// A merger has the memory for merging one word after another.
type merger struct {
	symbols []symbol
	waiting []uint64 // a heap of ranks, each above the place of its left symbol
}

// mergeAll joins neighbours until no two make a token. What is left is linked from the first symbol.
func (e *encoding) mergeAll(word string, by joiner) {
	const gone = -2
	m, count := &e.merger, int32(len(e.merger.symbols))
	joined := func(left int32) (id, rank int32) {
		if left < 0 || m.symbols[left].next == gone || m.symbols[left].next == count {
			return -1, 0
		}
		return by.join(word, &m.symbols[left], &m.symbols[m.symbols[left].next])
	}
	consider := func(left int32) {
		if id, rank := joined(left); id >= 0 && e.mayGive(id) {
			m.push(uint64(rank)<<32 | uint64(left))
		}
	}
	for i := range count {
		m.symbols[i].previous, m.symbols[i].next = i-1, i+1
	}
	for i := range count - 1 {
		consider(i)
	}
	for len(m.waiting) > 0 {
		next := m.pop()
		place := int32(uint32(next))
		id, rank := joined(place)
		if id < 0 || rank != int32(next>>32) || !e.mayGive(id) { // one of them has been merged since
			continue
		}
		left := &m.symbols[place]
		right := &m.symbols[left.next]
		left.id, left.end, left.next, right.next = id, right.end, right.next, gone
		if left.next < count {
			m.symbols[left.next].previous = place
		}
		consider(left.previous)
		consider(place)
	}
}

// push and pop stand in for container/heap, which would allocate for every pair.
func (m *merger) push(value uint64) {
	m.waiting = append(m.waiting, value)
	at := len(m.waiting) - 1
	for ; at > 0 && m.waiting[(at-1)/2] > value; at = (at - 1) / 2 {
		m.waiting[at] = m.waiting[(at-1)/2]
	}
	m.waiting[at] = value
}

func (m *merger) pop() uint64 {
	heap, last := m.waiting, len(m.waiting)-1
	least, value, at := heap[0], heap[last], 0
	for child := 1; child < last; at, child = child, 2*child+1 {
		if child+1 < last && heap[child+1] < heap[child] {
			child++
		}
		if value <= heap[child] {
			break
		}
		heap[at] = heap[child]
	}
	heap[at], m.waiting = value, heap[:last]
	return least
}
