package grammar

import "slices"

type object struct {
	members  []member // in the order of their keys
	keys     *list
	others   []otherMembers
	required int // counts the members that are

	anyOrder bool // of the required members; the others may always come anywhere
	// othersComeLast keeps back the members that are not named until the required ones have come. A model that
	// does not know the names would otherwise make up its own without end.
	othersComeLast bool
}

type member struct {
	name, key string // the second is as it is written, with its colon
	value     *value
	turn      int // among the required members
}

const optional = -1

// otherMembers are some that are not named.
type otherMembers struct {
	keys  *stringSet
	key   Rule
	value *value
}

func (o *object) exists() bool {
	return !slices.ContainsFunc(o.members, func(m member) bool { return m.turn != optional && !m.value.exists })
}

// A tally says which of an object's members have come.
type tally struct {
	given int    // of the required ones
	used  string // a bit for each member, but for those that given tells of
}

func (t tally) has(member int32) bool {
	return int(member/8) < len(t.used) && t.used[member/8]>>(member%8)&1 != 0
}

// A memberMenu is the members that may come next.
type memberMenu struct {
	*object
	tally
	isTagged bool
}

func (c memberMenu) offers(i int32) bool {
	m := &c.members[i]
	return m.value.exists && !c.has(i) && (c.anyOrder || m.turn == optional || m.turn == c.given)
}

func (c memberMenu) follow(i int32) []Rule {
	m := &c.members[i]
	if m.turn != optional {
		c.given++
	}
	if m.turn == optional || c.anyOrder {
		used := make([]byte, max(len(c.used), int(i/8)+1))
		copy(used, c.used)
		used[i/8] |= 1 << (i % 8)
		c.used = string(used)
	}
	return c.afterKey(m.value)
}

func (c memberMenu) afterKey(v *value) []Rule {
	if c.isTagged {
		return []Rule{v, parametersRest{c}}
	}
	return []Rule{Gap, v, objectRest{c.object, c.tally, afterMember}}
}

func (c memberMenu) hasRivals() bool {
	return (c.isWhole() || !c.othersComeLast) &&
		slices.ContainsFunc(c.others, func(m otherMembers) bool { return m.value.exists })
}

func (c memberMenu) isWhole() bool { return c.given == c.required }

// named returns the keys on offer, which may be none.
func (c memberMenu) named(m *machine) listRest {
	keys := listRest{menu: c}
	keys.fork = keys.offered(m, c.keys.whole())
	return keys
}

// stepKey takes the first byte of a member.
func (c memberMenu) stepKey(m *machine, b byte, rest *stacks) {
	listRest{c.keys.whole(), c}.step(m, b, rest)
	for i := 0; i < len(c.others) && (c.isWhole() || !c.othersComeLast) && m.Spend(1); i++ {
		if other := c.others[i]; other.value.exists {
			other.key.step(m, b, m.push(rest, c.afterKey(other.value)...))
		}
	}
}

// An objectRest is what is left of an object after its opening brace.
type objectRest struct {
	*object
	tally
	after objectPart
}

type objectPart uint8

const (
	afterBrace objectPart = iota
	afterMember
	afterComma
)

func (o objectRest) step(m *machine, b byte, rest *stacks) {
	next := memberMenu{object: o.object, tally: o.tally}
	switch {
	case b == '}' && o.after != afterComma && next.isWhole():
		m.keep(rest)
	case o.after != afterMember && (b == '"' || !o.keys.isJSON):
		next.stepKey(m, b, rest)
	case o.after == afterMember && b == ',' && (next.hasRivals() || !next.named(m).isEmpty()):
		o.after = afterComma
		m.keep(rest, Gap, o)
	}
}

func (objectRest) mayBeEmpty() bool { return false }
