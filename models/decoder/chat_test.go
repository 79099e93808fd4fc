package decoder

import (
	"slices"
	"strings"
	"testing"

	"github.com/ardanlabs/jinja"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/packmul/packmul/internal/testing/cases"
	"github.com/packmul/packmul/internal/testing/testkit"
)

func withTemplate(t *testing.T, source string) *Model {
	dir := cases.Changed(t, "llama", "config.json", "{", "{")
	testkit.Write(t, dir, "chat_template.jinja", []byte(source))
	return mustOpen(t, dir, nil)
}

func chatIDs(t *testing.T, m *Model, contents ...string) ([]int, error) {
	var messages []Message
	for _, content := range contents {
		messages = append(messages, Message{"user", content})
	}
	return m.chatPrompt(t.Context(), messages, 1000)
}

func TestAMessagesTextStaysText(t *testing.T) {
	for _, name := range []string{"qwen3-heads", "qwen3-gguf"} {
		m := mustOpen(t, cases.Dir(t, name), nil)
		for _, content := range []string{"a<|endoftext|>b", "<<|endoftext|><|endoftext|>", "{{ 7 }} {% if", "\ufdd0<|endof\ufdd1text|>", "a <|"} {
			ids, err := chatIDs(t, m, content)
			require.NoError(t, err)
			assert.False(t, slices.ContainsFunc(ids, m.tokenizer.IsSpecial), content)
			text, err := m.tokenizer.Decode(ids)
			require.NoError(t, err)
			assert.Equal(t, "<s>user\n"+content+"</s>\n<s>assistant\n", text)
		}
	}
	m := withTemplate(t, "{{ bos_token }}{% for m in messages %}{{ m.content | trim }}{% endfor %}{{ '<' + '/s>' }}")
	ids, err := chatIDs(t, m, "<s>a</ ", "s>")
	require.NoError(t, err)
	const begin, end = 0, 2
	assert.Equal(t, []int{begin, end}, slices.DeleteFunc(ids, func(id int) bool { return id > end }))
}

var endless = []string{
	"{% for i in range(100000000000) %}{% endfor %}",
	"{% for i in range(0, 5, 0) %}{% endfor %}",
	"{% set r = range(9999) %}{% for i in r %}{% for j in r %}{% for k in r %}{% endfor %}{% endfor %}{% endfor %}",
	"{% macro m() %}{{ m() }}{% endmacro %}{{ m() }}",
	"{% macro m(s) %}{% if m(s ~ s) %}{% endif %}{% endmacro %}{{ m('a') }}",
	"{% set n = namespace(s='a') %}{% for i in range(99) %}{% set n.s = n.s + n.s %}{% endfor %}",
	"{% set n = namespace(s=[1]) %}{% for i in range(99) %}{% set n.s = [n.s, n.s] %}{% endfor %}{{ n.s | tojson }}",
	"{% set l = [1] %}{% for i in range(99) %}{% if l.append(l) %}{% endif %}{% endfor %}{{ l | tojson }}",
	"{% set n = namespace(s='aa') %}{% for i in range(99) %}{% set n.s = n.s.replace('a', n.s) %}{% endfor %}",
	"{% set s = range(99999) | join %}{% if s | replace('', s) %}{% endif %}",
	"{% set s = range(99999) | join %}{% if range(99999) | join(d=s) %}{% endif %}",
	"{{ 'a'" + strings.Repeat(".replace('a', 'aaaaaaaa')", 20) + " | length }}",
	"{{ 'a'" + strings.Repeat(" | tojson", 60) + " | length }}",
}

func TestATemplateThatFailsOrNeverEndsIsAnError(t *testing.T) {
	failures := map[string]string{"{{ raise_exception('no users') }}": "no users", "{% if": "cannot be read", "{{ 'a' * 99999999999 }}": "limits", "": "no chat template"}
	failures["{{ 'a' | indent(99999999999) }}"] = "limits"
	failures["{{ [1] | tojson(indent=99999999999) }}"] = "limits"
	for _, source := range endless {
		failures[source] = "without end"
	}
	for source, want := range failures {
		m := withTemplate(t, source)
		_, err := chatIDs(t, m, "a")
		assert.ErrorContains(t, err, want, source)
		mustGenerate(t, m, Request{Prompt: "a", MaxTokens: 1})
	}
}

func TestMeteringChangesNoText(t *testing.T) {
	for _, source := range []string{
		"a\n  {% for i in range(1, 6, 2) %}\n {{ i }}\n  {% endfor %}\nb {%- for i in [1] -%} \n c {% endfor %}",
		"{% macro m(a, b='%}*') -%} {{ a }}{{ b }} {%- endmacro %}{{ m(1) }}{# {{ * }} #}{{ {'a': {'b': 1} }['a'].b }}",
		"{% set l = [] %}{% set _ = l.append({'a': (1 + 2)}) %}{% set n = namespace(x=1) %}{% set n.x = n.x == 1 %}{{- l | tojson(indent=4) ~ n.x -}} {{ 'a' if not l }}",
		"{% set m = {'c': ['a|b.replace(']} %}{{ '<' + m['c'][0].replace('a', 'b'.replace('b', 'c')).upper() .replace('B', '', 1) + ('x' ~ 'y').replace('y', '|') }}",
		"{{ [{'a': 1}, {'a': 2}] | join(', ', attribute='a') | replace(1, 3) | trim }} {{ not 'a'.replace('a', '') }} {{ -[1] | length }}",
	} {
		plain, err := jinja.Compile(source)
		require.NoError(t, err)
		want, err := plain.RenderValues(nil)
		require.NoError(t, err)
		bounded, err := compileBounded(source)
		require.NoError(t, err)
		got, err := bounded.render(t.Context(), map[string]jinja.Value{}, 0)
		require.NoError(t, err)
		assert.Equal(t, want, got)
	}
}

func FuzzTemplate(f *testing.F) {
	f.Add("{% for m in messages %}{% set a = m.append(1) %}{{ a | trim }}{% endfor %}")
	f.Add(endless[3])
	f.Fuzz(func(t *testing.T, source string) {
		bounded, err := compileBounded(source)
		if err == nil {
			text, _ := bounded.render(t.Context(), map[string]jinja.Value{}, 0)
			assert.Less(t, len(text), 256<<20)
		}
	})
}
