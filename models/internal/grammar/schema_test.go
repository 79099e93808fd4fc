package grammar

import (
	"encoding/json"
	"fmt"
	"maps"
	"math/rand/v2"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/packmul/packmul/internal/testing/cases"
	"github.com/packmul/packmul/internal/testing/schemas"
	"github.com/packmul/packmul/internal/testing/testkit"
	"github.com/packmul/packmul/models/internal/budget"
)

// ofBytes has a token for each byte, and then the end.
var ofBytes = func() *Vocabulary {
	texts := make([]string, 257)
	for b := range 256 {
		texts[b] = string([]byte{byte(b)})
	}
	return NewVocabulary(texts, []int{256}, func(text string) (tokens []int) {
		for _, b := range []byte(text) {
			tokens = append(tokens, int(b))
		}
		return tokens
	})
}()

func newCompiler(t testing.TB) *Compiler { return NewCompiler(budget.New(t.Context())) }

func mustCompile(t testing.TB, schema string) Rule {
	rule, err := newCompiler(t).Schema([]byte(schema))
	require.NoError(t, err, schema)
	return rule
}

func mustMatch(t testing.TB, r Rule, words *Vocabulary) *Matcher {
	m, err := NewMatcher(r, words, "", budget.New(t.Context()))
	require.NoError(t, err)
	return m
}

// add does what the runner does.
func add(t testing.TB, m *Matcher, token int) error {
	m.StartPass(1)
	if m.Add(token) {
		return nil
	}
	return m.CatchUp(t.Context())
}

// spellings returns a value's texts, with its members in every order, and its numbers at their shortest.
func spellings(e *element) []string {
	switch {
	case e.kind == '"':
		return []string{string(Quoted(e.text))}
	case e.kind == '0':
		return []string{parseDecimal(e.text).plain()}
	case e.isScalar():
		return []string{e.text}
	}
	var all []string
	for _, inside := range joinings(e, make([]bool, len(e.items))) {
		all = append(all, string(e.kind)+strings.TrimPrefix(inside, ",")+string(e.kind+2))
	}
	return all
}

func joinings(e *element, isUsed []bool) (all []string) {
	if !slices.Contains(isUsed, false) {
		return []string{""}
	}
	for i, item := range e.items {
		if isUsed[i] || e.isArray() && i > slices.Index(isUsed, false) {
			continue
		}
		start := ","
		if e.isObject() {
			start += string(Quoted(item.key)) + ":"
		}
		isUsed[i] = true
		for _, rest := range joinings(e, isUsed) {
			for _, text := range spellings(&item) {
				all = append(all, start+text+rest)
			}
		}
		isUsed[i] = false
	}
	return all
}

func TestTheJSONSchemaTestSuite(t *testing.T) {
	files, err := filepath.Glob(filepath.Join(testkit.Shared(t, "json-schema"), "*.json"))
	require.NoError(t, err)
	instances, refusals := 0, map[string]int{}
	for _, file := range files {
		var groups []struct {
			Schema json.RawMessage
			Tests  []struct {
				Data  json.RawMessage
				Valid bool
			}
		}
		text, err := os.ReadFile(file)
		require.NoError(t, err)
		require.NoError(t, json.Unmarshal(text, &groups))
		for _, group := range groups {
			rule, refusal := newCompiler(t).Schema(group.Schema)
			root, _, err := newCompiler(t).read(group.Schema, true)
			require.NoError(t, err)
			for _, test := range group.Tests {
				if err := checkText(root, string(test.Data)); !strings.Contains(fmt.Sprint(err), "cannot be checked") {
					assert.Equal(t, test.Valid, err == nil, "%s on %s: %v", test.Data, group.Schema, err)
				}
			}
			if refusal != nil {
				refusals[fmt.Sprintf("%.70s", refusal)]++
				if !strings.Contains(refusal.Error(), "nothing satisfies") {
					assert.Regexp(t, `these keywords|its \$ref`, refusal.Error())
					continue
				}
			}
			for _, test := range group.Tests {
				data, err := readDocument(test.Data, budget.New(t.Context()))
				require.NoError(t, err)
				isProduced := func(text string) bool { return refusal == nil && accepts(rule, text) }
				assert.Equal(t, test.Valid, slices.ContainsFunc(spellings(data), isProduced), "%s on %s",
					test.Data, group.Schema)
				instances++
			}
		}
	}
	assert.Greater(t, instances, 500)
	t.Log(instances, "instances; refused schemas:")
	for _, reason := range slices.Sorted(maps.Keys(refusals)) {
		t.Log(refusals[reason], reason)
	}
}

// wander takes random bytes, with a liking for those that close, and fails if it gets stuck.
func wander(t *testing.T, r Rule, random *rand.Rand) (text []byte, isWhole bool) {
	m := mustMatch(t, r, ofBytes)
	for len(text) < 300 {
		var options []int
		allowed := m.Allowed()
		for token := range 257 {
			if allowed.Has(token) {
				options = append(options, token)
			}
		}
		require.NotEmpty(t, options, "after %q", text)
		token := options[random.IntN(len(options))]
		if closer := int(`"]},\`[random.IntN(5)]); allowed.Has(closer) && random.IntN(4) > 0 {
			token = closer
		}
		if token == 256 {
			return text, true
		}
		require.NoError(t, add(t, m, token))
		text = append(text, byte(token))
	}
	return text, false
}

func TestRandomWalksGiveValidJSONAndNeverGetStuck(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 1))
	whole := 0
	for range 300 {
		schema := schemas.Random(random)
		rule, err := newCompiler(t).Schema(schema)
		if err != nil {
			require.ErrorContains(t, err, "nothing satisfies", "%s", schema)
			continue
		}
		if text, isWhole := wander(t, rule, random); isWhole {
			schemas.Validate(t, schema, string(text))
			whole++
		}
	}
	assert.Greater(t, whole, 200)
}

func TestANumberIsProducedJustIfItIsWithinItsBounds(t *testing.T) {
	random := rand.New(rand.NewPCG(2, 2))
	number := func() string {
		scale := []float64{1, 1, 10, 1000}[random.IntN(4)]
		return strconv.FormatFloat(float64(random.IntN(2401)-1200)/scale, 'f', -1, 64)
	}
	valueOf := func(text string) float64 {
		value, err := strconv.ParseFloat(text, 64)
		require.NoError(t, err)
		return value
	}
	for i := range 100 {
		least, most, kind := number(), number(), []string{"number", "integer"}[i%2]
		schema := fmt.Sprintf(`{"type": %q, "minimum": %s, "exclusiveMaximum": %s}`, kind, least, most)
		rule, err := newCompiler(t).Schema([]byte(schema))
		texts := []string{least, most}
		for range 40 {
			texts = append(texts, number())
		}
		for _, text := range texts {
			fits := valueOf(text) >= valueOf(least) && valueOf(text) < valueOf(most)
			fits = fits && (kind == "number" || !strings.Contains(text, "."))
			require.Equal(t, fits, err == nil && accepts(rule, text), "%s under %s", text, schema)
		}
	}
	assert.False(t, accepts(mustCompile(t, `{"exclusiveMaximum": 3}`), "2.99999999999999999999"), "it rounds to 3")
	for text, want := range map[string]bool{"-1.5e+10": true, "01": false, "1.": false, "1e999": false, "-": false} {
		assert.Equal(t, want, accepts(mustCompile(t, "true"), text), text)
	}
}

func TestAStringIsProducedJustIfItFitsItsPatternAndLengths(t *testing.T) {
	random := rand.New(rand.NewPCG(3, 3))
	for _, pattern := range []string{`^(ab)*$`, `b$|^é`, `a.b`, `(?i)^[^a]É+`, `^\p{Han}?["\\\n]*$`, `^$|😀{2}`} {
		rule := mustCompile(t, fmt.Sprintf(`{"pattern": %s, "minLength": 2, "maxLength": 4}`, Quoted(pattern)))
		matches := regexp.MustCompile(pattern)
		for range 400 {
			var text []rune
			for range random.IntN(6) {
				text = append(text, []rune("ababé東😀\"\\\n\x01")[random.IntN(11)])
			}
			fits := matches.MatchString(string(text)) && len(text) >= 2 && len(text) <= 4
			require.Equal(t, fits, accepts(rule, string(Quoted(string(text)))), "%q under %s", string(text), pattern)
		}
	}
	for _, broken := range []string{"\xed\xa0\x80", "\xc0\x80", "\xf4\x90\x80\x80", "\xe6\x9d", `\ud800`, `\x`, "\t"} {
		assert.False(t, accepts(mustCompile(t, "true"), `"`+broken+`"`), "%q", broken)
	}
}

func TestEveryDayOfTheCalendarIsADate(t *testing.T) {
	rule := mustCompile(t, `{"format": "date"}`)
	for _, year := range []int{1900, 2000, 2023, 2024} {
		for day := range 14 * 33 {
			text := fmt.Sprintf("%d-%02d-%02d", year, day/33, day%33)
			_, err := time.Parse(time.DateOnly, text)
			require.Equal(t, err == nil, accepts(rule, `"`+text+`"`), text)
		}
	}
}

func TestKeywordsAreFollowed(t *testing.T) {
	const order = `{"properties": {"a": true, "b": true, "c": true}, "required": ["c", "b"]}`
	const pets = `{"discriminator": {"propertyName": "is"}, "oneOf": [{"properties": {"is": {"const": "cat"}}},
		{"properties": {"is": {"const": "dog"}}}]}`
	// Each row is a schema and some texts. A text is accepted unless it begins with a bang.
	for _, row := range [][]string{
		{
			order,
			`{"b": 1, "a":1, "c": 2, "d": 3}`, `{"b":1,"c":2,"aa":3,"a":4}`, `!{"c":1,"b":2}`, `!{"b":  1,"c":1}`,
			`!{"a":1,"a":1,"b":1,"c":1}`, `!{"d":1,"b":1,"c":1}`, `!{"b":1,"c":1,"\u0062":1}`,
		},
		{pets, `{"is":"dog"}`, `!{}`},

		{`{"type": "integer"}`, "1798869362000000000", "-" + strings.Repeat("9", 60), "!1.0", "!1e3"},
		{`{"type": "number", "minimum": 0}`, "1e-05", "6.02E+23", "5e-324", "0.0", "!-1e-5", "!2e308"},
		{`{"minimum": 10, "maximum": 20}`, "1.5e1", "2e1", "10.0", "!2.01e1", "!1e2", "!9.99"},
		{`{"minimum": 0, "exclusiveMinimum": true}`, "1e-300", "!0"},
		{`{"enum": [0.00001, 1, 12]}`, "1e-05", "0.00001", "1", "12", "!2"},
		{`{"type": "integer", "exclusiveMaximum": 9223372036854775808}`, "9223372036854775807", "!9223372036854775808"},

		{`{"type": "string"}`, `"\ud83d\ude00\u0041\/"`, `!"\ud83d"`, `!"\ude00"`},
		{`{"enum": ["Zürich", "Zug", "Z😀"]}`, `"Z\u00fcrich"`, `"Z\ud83d\ude00"`, `"Zürich"`, `!"Z\u00fdrich"`},
		{`{"pattern": "^\\S+$"}`, `"aé"`, `"a\u00e9"`, "!\"a\u00a0\"", `!"a\ufeff"`, `!"a\u000b"`},
		{`{"pattern": "^.+$"}`, `"a b"`, `!"a\rb"`, "!\"a\u2028\"", `!"a\n"`},
		{`{"pattern": "^[^\\s][\\S-][^]$"}`, `"a-\n"`, `!"a b"`},
		{`{"pattern": "^\\u{1F600}\\cJ\\p{Script=Han}$"}`, `"😀\n東"`, `!"😀\na"`},
		{`{"pattern": "^(?=.*\\d)(?!.*aa)\\w+$"}`, `"aba1"`, `!"aba"`, `!"1aab"`},
		{`{"pattern": "^((?!ab).){2,3}$"}`, `"baa"`, `!"cab"`},
		{`{"pattern": "\\bx\\b"}`, `"a x"`, `!"ax"`},
		{`{"format": "email"}`, `"a.b+c@d.org"`, `"a@[IPv6:::1]"`, `!"a..b@c"`, `!"a"`},
		{`{"format": "uri"}`, `"https://a.org:8/b?c=%20#d"`, `"urn:a:b"`, `!"a b"`, `!"/a"`},
		{`{"format": "ipv6"}`, `"::"`, `"1::2.3.4.5"`, `"1:2:3:4:5:6:7::"`, `!"1::2::3"`, `!"1:2"`},
		{`{"format": "path", "x-a": {"not": 1}}`, `"a b"`},

		{`{"$id": "https://a.org/b", "$ref": "b#/definitions/c", "definitions": {"c": {"const": 1}}}`, "1", "!2"},
		{`{"type": "string", "enum": ["a"], "nullable": true}`, "null", `"a"`, `!"b"`},
		{`{"allOf": [{"minimum": 1}, {"type": "integer", "maximum": 2}]}`, "2", "!3", "!1.5"},
		{`{"oneOf": [{"type": "string"}, {"type": "array"}]}`, `"a"`, "[]", "!1"},
		{`{"items": [{"const": 1}], "additionalItems": false}`, "[1]", "![1,1]"},
		{`{"propertyNames": {"enum": ["a", "b"]}}`, `{"b":1,"a":1}`, `!{"c":1}`, `!{"a":1,"a":1}`},
		{`{"propertyNames": {"maxLength": 1}, "required": ["a"]}`, `{"a":1,"b":1}`, `!{"a":1,"bb":1}`},
		{`{"anyOf": [{"not": {}}, {"multipleOf": 1}], "uniqueItems": false}`, "1", "!1.5"},

		{
			`{"patternProperties": {"^a": {"const": 1}}, "additionalProperties": {"const": 2}}`,
			`{"ab":1,"b":2}`, `!{"ab":2}`, `!{"b":1}`,
		},
	} {
		schema, texts := row[0], row[1:]
		rule := mustCompile(t, schema)
		for _, text := range texts {
			text, isRefused := strings.CutPrefix(text, "!")
			assert.Equal(t, !isRefused, accepts(rule, text), "%s under %s", text, schema)
		}
	}
}

func TestAFinishedCallIsCheckedAgainstWhatItCouldNotBeHeldTo(t *testing.T) {
	for _, c := range [][4]string{
		{"uniqueItems", `{"uniqueItems": true}`, `[1, "1", [1]]`, `[{"a": 1, "b": 2}, {"b": 2, "a": 1.0}]`},
		{"multipleOf", `{"multipleOf": 0.01}`, "19.99", "0.001"},
		{"not", `{"not": {"const": 1}}`, "2", "1"},
		{"oneOf", `{"oneOf": [{"required": ["a"]}, {"required": ["b"]}]}`, `{"a": 1}`, `{"a": 1, "b": 1}`},
		{"if", `{"if": {"minimum": 5}, "then": {"maximum": 6}, "else": {"const": 1}}`, "6", "2"},
		{"contains", `{"contains": {"const": 1}, "maxContains": 1}`, "[2, 1]", "[1, 1]"},
		{"minProperties", `{"minProperties": 1}`, `{"a": 1}`, "{}"},
		{"dependentRequired", `{"dependentRequired": {"a": ["b"]}}`, `{"b": 1}`, `{"a": 1}`},
		{"unevaluatedProperties", `{"allOf": [{"properties": {"a": {}}}], "unevaluatedProperties": false}`, `{"a": 1}`,
			`{"b": 1}`},
		{"pattern", `{"pattern": "a.{30}$"}`, `"a` + strings.Repeat("b", 30) + `"`, `"ab"`},
		{"pattern", `{"pattern": "(?<=a)b"}`, "1", `"ab"`},
		{"$ref", `{"anyOf": [{"const": 1}, {"$ref": "other.json"}]}`, "1", "2"},
	} {
		p := Parameters{Schema: []byte(`{"properties": {"p": ` + c[1] + "}}")}
		arguments, err := newCompiler(t).JSONArguments(p)
		require.NoError(t, err, c[1])
		assert.True(t, accepts(arguments.Rule, `{"p": `+c[2]+"}"), c[1])
		assert.NoError(t, arguments.Check(`{"p": `+c[2]+"}"), c[1])
		assert.Regexp(t, `"/p" .*`+regexp.QuoteMeta(c[0]), arguments.Check(`{"p": `+c[3]+"}"))
		p.IsStrict = true
		_, err = newCompiler(t).JSONArguments(p)
		assert.Error(t, err, c[1])
	}
}

func TestWhatGeneratorsEmitIsAccepted(t *testing.T) {
	random := rand.New(rand.NewPCG(7, 7))
	var refused []string
	all := cases.Schemas(t)
	for name, schema := range all {
		for _, compile := range notations {
			_, err := compile(newCompiler(t), Parameters{Schema: schema})
			assert.NoError(t, err, name)
		}
		rule, err := newCompiler(t).Schema(schema)
		if err != nil {
			refused = append(refused, name)
			continue
		}
		wander(t, rule, random)
	}
	assert.Len(t, all, 42)
	assert.ElementsMatch(t, []string{"Tags", "Order", "Host 4", "lookup, invopop"}, refused)
}

func TestWhatCannotBeFollowedIsRefusedByName(t *testing.T) {
	var doubling strings.Builder
	for i := range 40 {
		fmt.Fprintf(&doubling, `"%d": {"anyOf": [true, {}], "$ref": "#/$defs/%d"},`, i, i+1)
	}
	for schema, want := range map[string]string{
		`{"items": {"uniqueItems": true}}`: "uniqueItems",
		`{"oneOf": [{}, {"minimum": 1}]}`:  "oneOf",
		`{"pattern": "(a)\\1"}`:            "pattern",
		`{"pattern": "a.{60}$"}`:           "limit",
		`{"$ref": "other.json"}`:           "$ref",
		`{"type": "text"}`:                 "text",
		`{"minimum": 1e-99999999}`:         "minimum",
		`{"type": 1, "type": 2}`:           "twice",
		`{"$ref": "#"}`:                    "nothing satisfies",
		`{`:                                "not valid JSON",

		`{"type": "string", "pattern": "^(aa)*$", "minLength": 3, "maxLength": 3}`:  "nothing satisfies",
		`{"type": "object", "properties": {"a": {"$ref": "#"}}, "required": ["a"]}`: "nothing satisfies",
		`{"type": "integer", "minimum": 0.1, "maximum": 0.9}`:                       "nothing satisfies",
		`{"$ref": "#/$defs/0", "$defs": {` + doubling.String() + `"40": true}}`:     "limit",
		strings.Repeat(`{"items":`, 200) + "true" + strings.Repeat("}", 200):        "100 levels",
		`{"title": "` + strings.Repeat("a", 1<<20) + `"}`:                           "bytes",
	} {
		_, err := newCompiler(t).Schema([]byte(schema))
		assert.ErrorContains(t, err, want, "%.80s", schema)
	}
}
