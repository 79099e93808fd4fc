package grammar

import "slices"

// nodesPerStep is how many of a trie's nodes can be visited in the time of one step, if their moves are known.
const nodesPerStep = 6

// A marker adds to a mask the tokens of a trie that can follow a state.
type marker struct {
	*machine
	*trie
	mask     Mask
	path     []state // by depth
	hasFound bool
}

func newMarker(m *machine, t *trie, mask Mask) *marker {
	return &marker{machine: m, trie: t, mask: mask, path: make([]state, t.deepest+1)}
}

// mark takes the state that the text above a forest has led to.
func (k *marker) mark(f forest, from state) {
	if f.first == f.end || from <= stuck {
		return
	}
	if list := k.states[from].list; list != nil {
		k.markList(f, list.top.(listRest).fork, list.rest)
		k.mark(f, k.withoutList(from))
		return
	}
	k.path[k.nodes[f.first].depth] = from
	visited := 0
	for at := f.first; at < f.end; visited++ {
		node := &k.nodes[at]
		next := k.after(k.path[node.depth], node.label)
		switch {
		case next == unknown:
			return
		case next == stuck:
			at = node.after
			continue
		case node.token >= 0:
			k.add(node.token)
		}
		if k.states[next].list != nil {
			k.mark(k.below(at), next)
			at = node.after
			continue
		}
		k.path[node.depth+1] = next
		at++
	}
	k.Spend(1 + visited/nodesPerStep)
}

func (k *marker) add(token int32) {
	k.mask.add(int(token))
	k.hasFound = true
}

func (m *machine) withoutList(s state) state {
	if info := m.states[s]; info.others == unknown {
		others := m.only(s, func(w way) bool { return w.number != info.list.number })
		m.states[s].others = others
	}
	return m.states[s].others
}

// markList goes down the vocabulary's trie and a list's together. No text of the fork ends at it.
func (k *marker) markList(f forest, texts fork, rest *stacks) {
	ahead := texts
	for at := f.first; at < f.end && k.Spend(1); at = k.nodes[at].after {
		node := &k.nodes[at]
		if node.label == '\\' && texts.isJSON { // which may begin an escape
			k.markNode(at, k.after(k.stateOf(k.push(rest, listRest{fork: texts})), node.label))
			continue
		}
		if ahead.isEmpty() || node.label < ahead.texts[ahead.first][ahead.depth] {
			continue
		}
		next := ahead.afterByte(node.label)
		ahead.first = next.first
		if next.isEmpty() {
			continue
		}
		if node.token >= 0 {
			k.add(node.token)
		}
		if next.hasWhole() {
			k.mark(k.below(at), k.stateOf(rest))
			next.first++
		}
		if !next.isEmpty() {
			k.markList(k.below(at), next, rest)
		}
	}
}

// markNode takes the state that a node's own text has led to.
func (k *marker) markNode(at int32, s state) {
	if token := k.nodes[at].token; s > stuck && token >= 0 {
		k.add(token)
	}
	k.mark(k.below(at), s)
}

// A roomy rule knows how many plain characters may follow, whatever they are. Unless that is 0, no more of them may.
type roomy interface{ plainRoom() int }

func plainRoom(w way) int {
	if r, isRoomy := w.top.(roomy); isRoomy {
		return min(r.plainRoom(), longestPlain)
	}
	return 0
}

// maskOf returns all the tokens that can follow a state. It is void if the budget is spent.
func (v *Vocabulary) maskOf(m *machine, s state) Mask {
	room := 0
	for _, w := range m.states[s].ways {
		room = max(room, plainRoom(w))
	}
	mask := slices.Clone(v.plain[room])
	if room > 0 {
		newMarker(m, &v.others, mask).mark(v.others.whole(), s)
	}
	if room < longestPlain {
		newMarker(m, &v.all, mask).mark(v.all.whole(), m.only(s, func(w way) bool { return plainRoom(w) == 0 }))
	}
	if m.states[s].mayEnd {
		for _, token := range v.ends {
			mask.add(token)
		}
	}
	return mask
}
