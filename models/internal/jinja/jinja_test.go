package jinja

import (
	"context"
	"encoding/json"
	"fmt"
	"os"
	"regexp"
	"runtime/debug"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/packmul/packmul/internal/testing/cases"
	"github.com/packmul/packmul/internal/testing/published"
	"github.com/packmul/packmul/internal/testing/testkit"
	"github.com/packmul/packmul/models/internal/budget"
)

func variablesOf(t testing.TB, object string) map[string]Value {
	var members map[string]json.RawMessage
	require.NoError(t, json.Unmarshal([]byte(object), &members))
	variables := map[string]Value{}
	for name, member := range members {
		var err error
		variables[name], err = FromJSON(member, budget.New(t.Context()))
		require.NoError(t, err)
	}
	return variables
}

func render(ctx context.Context, source string, variables map[string]Value) (Text, error) {
	template, err := Parse(source)
	if err != nil {
		return Text{}, err
	}
	return template.Render(budget.New(ctx), variables)
}

func TestOrdinaryTemplatesGiveJinjasText(t *testing.T) {
	variables := variablesOf(t, `{"messages": [{"role": "user", "content": "Hi"}]}`)
	for source, want := range map[string]string{
		"{% for m in messages %}{{ m.content }}\n{% endfor %}": "Hi\n",
		"{{ 'a' }} {% if true %}b{% endif %}":                  "a b",
		"{{ 'a:b:c'.split(':', 1)[1] }}":                       "b:c",
		"{{ {'b': '<', 'a': 1}|tojson(indent=1) }}":            "{\n \"b\": \"<\",\n \"a\": 1\n}",
		"{{ dict({'a': 1}, b=2, **{'a': 3}) }}":                "{'a': 3, 'b': 2}",
		"{{ {'items': 1}.items.type is defined }}":             "False",
		"{{ 'n=%s' % 4 }}":                                     "n=4",
		`{{ '\u00fc' }}`:                                       "ü",
		"{% set a, b = 1, 2 %}{{ b }}":                         "2",
		"{{ 'hello'.startswith(('x', 'h')) }}":                 "True",
		"{{ {'a': {'b': 1}}|length }} {{ 2 * 3 }}":             "1 6",
		"{{ strftime_now('%d %b %Y')|length }}":                "11",
	} {
		got, err := render(t.Context(), source, variables)
		assert.NoError(t, err, source)
		assert.Equal(t, want, got.String, source)
	}
}

func TestAnErrorNamesTheConstructAndItsLine(t *testing.T) {
	for source, want := range map[string]string{
		"{% include 'a' %}": `"include"`, "{{ 'a'|wordwrap }}": `"wordwrap"`, "{{ 'a'.zfill(3) }}": `"zfill"`,
		"{{ 1|nothing }}": `"nothing"`, "{{ missing.b }}": "missing", "{{ [].append(1) }}": "append",
		"{{ raise_exception('no users') }}": "no users", "{% if": "%}", "{{ cycler(1) }}": "cycler",
	} {
		_, err := render(t.Context(), "a\n\n"+source, nil)
		assert.ErrorContains(t, err, "line 3: ")
		assert.ErrorContains(t, err, want)
	}
}

// A generated line is one of those that models/testdata/make_templates.py writes.
type generated struct {
	Variables json.RawMessage
	Source    string
	Text      *string // nil: an error
}

func compareGenerated(t *testing.T, lines string) {
	all := cases.Parse[generated](t, lines)
	variables := variablesOf(t, string(all[0].Variables))
	same, refused := 0, map[string]int{}
	for _, want := range all[1:] {
		got, err := render(t.Context(), want.Source, variables)
		switch {
		case want.Text == nil:
			assert.Error(t, err, "%q gives %q", want.Source, got.String)
		case err != nil:
			refused[regexp.MustCompile(`^line \d+: |["'].*`).ReplaceAllString(err.Error(), "")]++
		default:
			assert.Equal(t, *want.Text, got.String, "%q", want.Source)
			same++
		}
	}
	t.Logf("of %d templates, %d give Jinja's text; these are refused, and Jinja fails on the others: %v",
		len(all)-1, same, refused)
	total := 0
	for _, count := range refused {
		total += count
	}
	assert.Less(t, total, same/10)
}

func TestGeneratedTemplatesGiveJinjasTextOrAnError(t *testing.T) {
	lines, err := os.ReadFile("testdata/generated.jsonl")
	require.NoError(t, err)
	compareGenerated(t, string(lines))
}

func TestManyGeneratedTemplatesAgainstPython(t *testing.T) {
	count := 100_000
	if testing.Short() {
		count = 10_000
	}
	compareGenerated(t, string(published.RunPython(t, nil, "make_templates.py", fmt.Sprint(count), "1")))
}

var endless = []string{
	"{% for i in range(100000000000) %}{% endfor %}",
	"{% for i in range(0, 5, 0) %}{% endfor %}",
	"{% set r = range(9999) %}{% for i in r %}{% for j in r %}{% for k in r %}{% endfor %}{% endfor %}{% endfor %}",
	"{% for i in range(99999) %}{% for j in range(99999) if false %}{% endfor %}{% endfor %}",
	"{% macro m() %}{{ m() }}{% endmacro %}{{ m() }}",
	"{% macro m(n) %}{% if n %}{{ m(n - 1) }}{{ m(n - 1) }}{% endif %}{% endmacro %}{{ m(60) }}",
	"{% macro m(s) %}{% if m(s ~ s) %}{% endif %}{% endmacro %}{{ m('a') }}",
	growing("'a'", "n.s + n.s", ""),
	growing("[1]", "n.s + n.s", ""),
	growing("[1]", "[n.s, n.s]", "{{ n.s|tojson }}"),
	growing("[1]", "[n.s, n.s]", "{{ n.s }}"),
	growing("[1]", "[n.s, n.s]", "{{ n.s == n.s }}"),
	growing("[1]", "n.s|select", "{{ n.s|list }}"),
	growing("'aa'", "n.s.replace('a', n.s)", ""),
	growing("'\"'", "n.s|tojson", ""),
	growing("'%s%s'", "n.s[:4] % (n.s, n.s)", ""),
	growing("'ß'", "(n.s ~ n.s)|upper|title", ""),
	growing("content", "n.s ~ 'a' ~ n.s", ""),
	"{% set s = range(99999)|join %}{% if s|replace('', s) %}{% endif %}",
	"{% set s = range(99999)|join %}{% if range(99999)|join(d=s) %}{% endif %}",
	"{% set s = 'a' * 9999999 %}{% for i in range(99999) %}{{ 'ab' in s }}{% endfor %}",
	"{% set s = 'a' * 9999999 %}{% for i in range(99999) %}{{ s|length }}{% endfor %}",
	"{% set s = 'a' * 9999999 %}{% for i in range(99999) %}{{ s.strip(s) }}{% endfor %}",
	"{% set s = 'a' * 9999999 %}{% for i in range(99999) %}{{ s }}{% endfor %}",
	"{% set l = range(99999)|list %}{% for i in l %}{{ l|sort|first }}{% endfor %}",
	"{{ ('a' * 9999999)|list|length }}", "{{ ('a ' * 9999999).split()|length }}", "{{ ('{}' * 9999999).format() }}",
	"{{ 'a' * 99999999999 }}", "{{ [1] * 99999999999 }}", "{{ 'a'|indent(99999999999) }}", "{{ 9 ** 99999999999 }}",
	"{{ [1]|tojson(indent=99999999999) }}", "{{ 'a'" + strings.Repeat("|trim", 100_000) + " }}",
	"{{ " + strings.Repeat("(", 9999) + strings.Repeat(")", 9999) + " }}", strings.Repeat("{% if 1 %}", 100_000),
}

func growing(first, next, last string) string {
	return "{% set n = namespace(s=" + first + ") %}{% for i in range(9999) %}{% set n.s = " +
		next + " %}{% endfor %}" + last
}

func TestATemplateThatLoopsOrGrowsFails(t *testing.T) {
	if testing.Short() {
		t.Skip("each of these spends a whole budget, which is too slow for -short")
	}
	variables := variablesOf(t, `{"content": "x"}`)
	for _, source := range endless {
		debug.FreeOSMemory() // or the last one's garbage would count too
		before := testkit.PeakBytes(t)
		_, err := render(t.Context(), source, variables)
		assert.Regexp(t, "without end|limit|this large", err, "%.100s", source)
		assert.LessOrEqual(t, testkit.PeakBytes(t), max(before, 256<<20), "%.100s", source)
	}
}

func BenchmarkEndless(b *testing.B) {
	variables := variablesOf(b, `{"content": "x"}`)
	slowest := 0.0
	for _, source := range endless {
		took := testkit.Time(func() { _, _ = render(b.Context(), source, variables) }).Seconds()
		b.Logf("%.2f s: %.100s", took, source)
		slowest = max(slowest, took)
	}
	b.ReportMetric(slowest, "s-slowest")
}

func TestARunEndsWithItsContext(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	_, err := render(ctx, endless[2], nil)
	assert.ErrorIs(t, err, context.Canceled)
}

func TestEachPieceRemembersWhereItCameFrom(t *testing.T) {
	variables := variablesOf(t, `{"c": " x\"y ", "d": {"k": "v"}}`)
	for source, want := range map[string]string{
		"a{{ c }}b":                              `a« x"y »b`,
		"{{ ('a' + c|trim ~ 'b')[1:-1] ~ 'e' }}": `«x"y»e`,
		"{{ ['a', c]|join('-')|upper }}":         `A-« X"Y »`,
		"{{ c.replace('\"', '<s>') }}":           `« x»<s>«y »`,
		"{{ c.split('\"')|join('|') }}":          `« x»|«y »`,
		"{{ ('a' ~ c)|tojson }}{{ d|tojson }}":   `"a« x\"y »"{"«k»": "«v»"}`,
		"{{ '(%s)' % c }}{{ '[{}]'.format(d) }}": `(« x"y »)[{'«k»': '«v»'}]`,
	} {
		got, err := render(t.Context(), source, variables)
		require.NoError(t, err)
		marked := ""
		for piece, isCallers := range got.Pieces() {
			if isCallers {
				piece = "«" + piece + "»"
			}
			marked += piece
		}
		assert.Equal(t, want, marked)
	}
}

func FuzzTemplate(f *testing.F) {
	f.Add("{% for m in messages if m %}{% set a, b = m.content.split(' ', 1) %}{{ a|trim ~ b[::-1] }}{% endfor %}")
	f.Add("{% macro m(a=1) -%} {{ '%s' % a }}{%- endmacro %}{{ m({'a': [1.5, none]})|tojson(indent=2) }}{# #}")
	f.Add("{% raw %} {% endraw %}{{ messages|map(attribute='role')|select('in', 'user')|sort|join }}")
	variables := variablesOf(f, `{"messages": [{"role": "user", "content": "Hi you"}]}`)
	f.Fuzz(func(t *testing.T, source string) {
		text, _ := render(t.Context(), source, variables)
		end := 0
		for _, span := range text.Caller {
			require.True(t, end <= span.Start && span.Start < span.End && span.End <= len(text.String))
			end = span.End
		}
	})
}

func FuzzFromJSON(f *testing.F) {
	f.Add([]byte(`{"a": [1, 2.5, null, true, "\u00e9"], "a": {}}`))
	f.Fuzz(func(t *testing.T, text []byte) {
		value, err := FromJSON(text, budget.New(t.Context()))
		if err != nil {
			return
		}
		written, err := render(t.Context(), "{{ v|tojson }}", map[string]Value{"v": value})
		require.NoError(t, err)
		assert.JSONEq(t, string(text), written.String)
	})
}
