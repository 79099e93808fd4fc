package tokenize

// A symbol is a run of a word's bytes, in a list that merging shortens.
type symbol struct {
	id             int32 // −1 for a character that is no token
	first, end     int32
	previous, next int32
	joined, rank   int32 // the token that it makes with the next one, or −1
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
	m, count := &e.merger, int32(len(e.merger.symbols))
	consider := func(place int32) {
		if place < 0 {
			return
		}
		left := &m.symbols[place]
		left.joined = -1
		if left.next == count {
			return
		}
		if id, rank := by.join(word, left, &m.symbols[left.next]); id >= 0 && e.mayGive(id) {
			left.joined, left.rank = id, rank
			m.push(uint64(rank)<<32 | uint64(place))
		}
	}
	for i := range count {
		m.symbols[i].previous, m.symbols[i].next = i-1, i+1
	}
	for i := range count {
		consider(i)
	}
	for len(m.waiting) > 0 {
		next := m.pop()
		place := int32(uint32(next))
		left := &m.symbols[place]
		if left.joined < 0 || left.rank != int32(next>>32) { // one of them has been merged since
			continue
		}
		right := &m.symbols[left.next]
		left.id, left.end, left.next = left.joined, right.end, right.next
		right.joined = -1
		if left.next < count {
			m.symbols[left.next].previous = place
		}
		consider(left.previous)
		consider(place)
	}
}

// seamBefore returns the symbol of a token that begins a character, so many tokens or more before the end, or else 0.
func (m *merger) seamBefore(tokens int) (seam int) {
	count := 0
	for at := 0; at < len(m.symbols); at = int(m.symbols[at].next) {
		count++
	}
	for at := 0; count >= tokens; at = int(m.symbols[at].next) {
		if m.symbols[at].first > 0 {
			seam = at
		}
		count--
	}
	return seam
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
