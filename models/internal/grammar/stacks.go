package grammar

import (
	"cmp"
	"encoding/binary"
	"slices"
)

// stacks is a set of stacks, each of which is the rules that are yet to be matched.
// Those with the same top are one way, so a set's size does not multiply with the depth of a text.
type stacks struct {
	ways     []way // in the order of their tops' numbers
	hasEmpty bool
	mayEnd   bool
	id       uint32
	state    state  // or unknown, until it is needed
	fedAt    uint32 // the last byte that it was given, so that it takes each once
}

type way struct {
	top    Rule
	number uint32 // of the top
	rest   *stacks
}

// These are the costs of what a graph holds, in steps and in bytes.
const (
	ruleSteps, ruleBytes = 3, 160
	setSteps, setBytes   = 6, 160
	wayBytes             = 48
)

// A graph makes each set of stacks once.
type graph struct {
	meter
	numbers map[Rule]uint32
	pushed  map[[2]uint32]*stacks // the sets of one way
	sets    map[string]*stacks    // the others
	merged  map[string]*stacks    // by the sets that went in
	empty   *stacks               // has only the empty stack
	lastID  uint32
	key     []byte
}

func newGraph(work meter) graph {
	return graph{
		meter:   work,
		numbers: map[Rule]uint32{},
		pushed:  map[[2]uint32]*stacks{},
		sets:    map[string]*stacks{},
		merged:  map[string]*stacks{},
		empty:   &stacks{hasEmpty: true, mayEnd: true},
	}
}

func (g *graph) wayOf(top Rule, rest *stacks) way {
	g.Spend(ruleSteps)
	number, isKnown := g.numbers[top]
	if !isKnown {
		g.hold(ruleBytes)
		number = uint32(len(g.numbers))
		g.numbers[top] = number
	}
	return way{top, number, rest}
}

// push puts some rules before the rest.
func (g *graph) push(rest *stacks, rules ...Rule) *stacks {
	for _, rule := range slices.Backward(rules) {
		rest = g.setOfOne(g.wayOf(rule, rest))
	}
	return rest
}

func (g *graph) setOfOne(w way) *stacks {
	key := [2]uint32{w.number, w.rest.id}
	s := g.pushed[key]
	if s == nil {
		s = g.newSet([]way{w}, false)
		g.pushed[key] = s
	}
	return s
}

func (g *graph) newSet(ways []way, hasEmpty bool) *stacks {
	g.Spend(setSteps)
	g.hold(setBytes + wayBytes*len(ways))
	g.lastID++
	mayEnd := func(w way) bool { return w.rest.mayEnd && w.top.mayBeEmpty() }
	return &stacks{ways: ways, hasEmpty: hasEmpty, mayEnd: hasEmpty || slices.ContainsFunc(ways, mayEnd), id: g.lastID}
}

// setOf merges the ways that have the same top. It may overwrite them, and its result is void if the budget is spent.
func (g *graph) setOf(ways []way, hasEmpty bool) *stacks {
	if len(ways) == 0 || !g.Spend(2*len(ways)) {
		return g.empty
	}
	slices.SortFunc(ways, func(a, b way) int {
		return cmp.Or(cmp.Compare(a.number, b.number), cmp.Compare(a.rest.id, b.rest.id))
	})
	ways = slices.CompactFunc(ways, func(a, b way) bool { return a.number == b.number && a.rest == b.rest })
	distinct := ways[:0]
	for len(ways) > 0 {
		alike := 1
		for alike < len(ways) && ways[alike].number == ways[0].number {
			alike++
		}
		distinct = append(distinct, way{ways[0].top, ways[0].number, g.mergeRests(ways[:alike])})
		ways = ways[alike:]
	}
	if g.Err() != nil {
		return g.empty
	}
	if len(distinct) == 1 && !hasEmpty {
		return g.setOfOne(distinct[0])
	}
	s := g.sets[string(g.keyOf(distinct, hasEmpty))]
	if s == nil {
		s = g.newSet(slices.Clone(distinct), hasEmpty)
		g.sets[string(g.key)] = s
	}
	return s
}

func (g *graph) keyOf(ways []way, hasEmpty bool) []byte {
	g.key = g.key[:0]
	for _, w := range ways {
		g.key = binary.LittleEndian.AppendUint64(g.key, uint64(w.number)<<32|uint64(w.rest.id))
	}
	if hasEmpty {
		g.key = append(g.key, 0)
	}
	return g.key
}

func (g *graph) mergeRests(alike []way) *stacks {
	if len(alike) == 1 {
		return alike[0].rest
	}
	if known := g.merged[string(g.keyOf(alike, false))]; known != nil {
		return known
	}
	key := string(g.key)
	var ways []way
	hasEmpty := false
	for _, w := range alike {
		if !g.Spend(len(w.rest.ways)) {
			return g.empty
		}
		ways = append(ways, w.rest.ways...)
		hasEmpty = hasEmpty || w.rest.hasEmpty
	}
	s := g.setOf(ways, hasEmpty)
	if g.hold(setBytes + len(key)) {
		g.merged[key] = s
	}
	return s
}

// adopt makes a set of another graph again in this one.
func (g *graph) adopt(s *stacks, adopted map[*stacks]*stacks) *stacks {
	if adopted[s] == nil {
		ways := make([]way, len(s.ways))
		for i, w := range s.ways {
			ways[i] = g.wayOf(w.top, g.adopt(w.rest, adopted))
		}
		adopted[s] = g.setOf(ways, s.hasEmpty)
	}
	return adopted[s]
}
