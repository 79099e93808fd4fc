package grammar

import (
	"errors"
	"slices"
	"strings"
)

// These surround a parameter's name and its value, as Qwen3.5 writes them.
const openParameter, closeName, closeParameter = "<parameter=", ">\n", "\n</parameter>\n"

// In a parameter, a string stands as it is. An array or an object is JSON.
var inParameter = notation{
	closeText: closeParameter, closeWord: closeParameter, openKey: openParameter, closeKey: closeName,
}

// A parametersRest is an object's remaining members, each as a parameter.
type parametersRest struct{ memberMenu }

func (p parametersRest) step(m *machine, b byte, rest *stacks) {
	if b == openParameter[0] {
		p.stepKey(m, b, rest)
	}
	if p.isWhole() {
		m.feed(b, rest)
	}
}

func (p parametersRest) mayBeEmpty() bool { return p.isWhole() }

// TaggedArguments are such parameters, one after another.
func (c *Compiler) TaggedArguments(p Parameters) (Arguments, error) {
	b := c.newBuilder(notation{}, true)
	a, err := c.arguments(p, b)
	if err != nil {
		return a, err
	}
	whole := a.Rule.(*value)
	var rules []Rule
	contents := map[*value]*value{}
	for _, o := range whole.objects {
		if tagged := b.tag(o, contents); tagged.exists() {
			rules = append(rules, parametersRest{memberMenu{object: tagged, isTagged: true}})
		}
	}
	if c.work.Err() == nil && len(rules) == 0 {
		return a, errors.New("this model cannot write one of its required parameters")
	}
	a.Rule = OneOf(rules...)
	a.ToJSON = func(text string) (object, rest string) {
		for _, o := range whole.objects {
			object, rest = o.parametersToJSON(text)
			if len(whole.objects) == 1 || accepts(whole, object) {
				break
			}
		}
		return object, rest
	}
	return a, c.work.Err()
}

// tag returns an object whose keys and values are those of parameters. contents has the values so far.
func (b *builder) tag(o *object, contents map[*value]*value) *object {
	content := func(v *value) *value {
		if contents[v] == nil {
			contents[v] = b.contentOf(v)
		}
		return contents[v]
	}
	tagged := *o
	tagged.members, tagged.others = slices.Clone(o.members), slices.Clone(o.others)
	for i, m := range o.members {
		tagged.members[i].value = content(m.value)
	}
	for i, m := range o.others {
		tagged.others[i].value = content(m.value)
	}
	b.spellKeys(&tagged, inParameter)
	return &tagged
}

// contentOf returns a parameter's value with its end.
func (b *builder) contentOf(v *value) *value {
	content := &value{scalars: b.scalarsOf(v.shapes, inParameter)}
	if len(v.arrays)+len(v.objects) > 0 {
		content.scalars = append(content.scalars, inParameter.closed(&value{arrays: v.arrays, objects: v.objects}))
	}
	content.exists = len(content.scalars) > 0
	return content
}

func (o *object) parametersToJSON(text string) (object, rest string) {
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
		members = append(members, string(Quoted(name))+": "+contentToJSON(content, o.valueOf(name)))
		text = after
	}
}

// valueOf returns what a member of some name may be.
func (o *object) valueOf(name string) Rule {
	if at := slices.IndexFunc(o.members, func(m member) bool { return m.name == name }); at >= 0 {
		return o.members[at].value
	}
	var options []Rule
	for _, m := range o.others {
		if accepts(m.key, string(Quoted(name))+":") {
			options = append(options, m.value)
		}
	}
	return OneOf(options...)
}

// contentToJSON takes a text for a string only if it can be nothing else that the schema allows.
func contentToJSON(content string, v Rule) string {
	plain := content
	if word, rest := cutPythonWord(content); word != "" && rest == "" {
		plain = word
	}
	if !strings.HasPrefix(plain, `"`) && accepts(v, plain) {
		return plain
	}
	return string(Quoted(content))
}
