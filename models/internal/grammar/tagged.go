package grammar

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
)

// These surround a parameter's name and its value, as Qwen3.5 writes them.
const openParameter, closeName, closeParameter = "<parameter=", ">\n", "\n</parameter>\n"

// pythonWords are how that model's template prints JSON's.
var pythonWords = map[Literal]Literal{"true": "True", "false": "False", "null": "None"}

// A tagged object has a parameter for each member. A string stands there as it is, and any other value as JSON.
type tagged struct {
	members []taggedMember // the last stands for all that the schema does not name
}

type taggedMember struct {
	name  string
	plain *value // the shapes other than strings
}

// TaggedArguments are such parameters, one after another.
func TaggedArguments(schema []byte) (Arguments, error) {
	whole, c, err := compile(schema, objectType, notation{})
	if err != nil {
		return Arguments{}, err
	}
	var rules []Rule
	var shapes []tagged
	for _, o := range whole.objects {
		rule, shape := c.tag(o)
		rules = append(rules, rule)
		shapes = append(shapes, shape)
	}
	toJSON := func(text string) (object, rest string) {
		for _, shape := range shapes {
			object, rest = shape.toJSON(text)
			if len(shapes) == 1 || accepts(whole, object) {
				break
			}
		}
		return object, rest
	}
	return Arguments{OneOf(rules...), toJSON}, c.err
}

func (c *compiler) tag(o *object) (Rule, tagged) {
	var shape tagged
	var parts, names = []Rule{}, []string{}
	for _, m := range o.members {
		content, plain := c.untagged(m.value)
		if strings.Contains(m.name, closeName) || m.isRequired && content == nil {
			c.err = cmp.Or(c.err, fmt.Errorf("this model cannot write the parameter %.40q", m.name))
		}
		if content != nil {
			parameter := Sequence(Literal(openParameter+m.name+closeName), content)
			if !m.isRequired {
				parameter = Optional(parameter)
			}
			parts = append(parts, parameter)
		}
		names = append(names, m.name)
		shape.members = append(shape.members, taggedMember{m.name, plain})
	}
	content, plain := c.untagged(o.others)
	if content != nil {
		parts = append(parts, Repeated(Sequence(Literal(openParameter), c.otherKey(names, closeName), content)))
	}
	shape.members = append(shape.members, taggedMember{plain: plain})
	return Sequence(parts...), shape
}

// untagged returns the rule for a parameter's value and its end, or nil if it has none.
func (c *compiler) untagged(v *value) (content Rule, plain *value) {
	plain = &value{arrays: v.arrays, objects: v.objects}
	raw := notation{closeText: closeParameter}
	var options []Rule
	for _, scalar := range v.scalars {
		if text, isText := scalar.(*text); isText {
			options = appendRule(options, text.in(raw))
			continue
		}
		plain.scalars = append(plain.scalars, scalar)
		if word, _ := scalar.(Literal); pythonWords[word] != "" {
			options = append(options, pythonWords[word]+closeParameter)
		}
	}
	if plain.size() > 1 || len(plain.scalars) > 0 {
		options = append(options, Sequence(plain, Literal(closeParameter)))
	}
	if len(options) == 0 {
		return nil, plain
	}
	return OneOf(options...), plain
}

func appendRule(rules []Rule, r Rule) []Rule {
	if r == nil {
		return rules
	}
	return append(rules, r)
}

func (t tagged) toJSON(text string) (object, rest string) {
	var members []string
	for {
		inside, isParameter := strings.CutPrefix(text, openParameter)
		if !isParameter {
			return "{" + strings.Join(members, ", ") + "}", text
		}
		name, inside, _ := strings.Cut(inside, closeName)
		content, after, isWhole := strings.Cut(inside, closeParameter)
		if !isWhole {
			return "", ""
		}
		members = append(members, string(Quoted(name))+": "+t.member(name).toJSON(content))
		text = after
	}
}

func (t tagged) member(name string) taggedMember {
	named := t.members[:len(t.members)-1]
	if i := slices.IndexFunc(named, func(m taggedMember) bool { return m.name == name }); i >= 0 {
		return named[i]
	}
	return t.members[len(named)]
}

// toJSON takes a text for a string only if it can be nothing else that the schema allows.
func (m taggedMember) toJSON(content string) string {
	for word, inPython := range pythonWords {
		if Literal(content) == inPython && accepts(m.plain, string(word)) {
			return string(word)
		}
	}
	if accepts(m.plain, content) {
		return content
	}
	return string(Quoted(content))
}
