package grammar

import (
	"encoding/json"
	"fmt"
	"maps"
	"math/big"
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

	"github.com/packmul/packmul/internal/testing/schemas"
	"github.com/packmul/packmul/internal/testing/testkit"
)

// ofBytes has a token for each byte, and then the end.
var ofBytes = func() *Vocabulary {
	texts := make([]string, 257)
	for b := range 256 {
		texts[b] = string([]byte{byte(b)})
	}
	return NewVocabulary(texts, []int{256})
}()

func mustCompile(t testing.TB, schema string) Rule {
	rule, err := Schema([]byte(schema))
	require.NoError(t, err, schema)
	return rule
}

func produces(r Rule, text string) bool {
	m := NewMatcher(r, ofBytes)
	return m.AddText(text) && m.MayEnd()
}

// spellings returns a value's texts, with its members in every order, and its numbers at their shortest.
func spellings(e *element) []string {
	switch token := e.token.(type) {
	case string:
		return []string{string(Quoted(token))}
	case json.Number:
		exact, _ := new(big.Rat).SetString(token.String())
		digits, _ := exact.FloatPrec()
		return []string{exact.FloatString(digits)}
	case json.Delim:
		var all []string
		for _, inside := range joinings(e, make([]bool, len(e.items))) {
			all = append(all, token.String()+strings.TrimPrefix(inside, ",")+string(token+2))
		}
		return all
	}
	text, _ := json.Marshal(e.token)
	return []string{string(text)}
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
			start += string(Quoted(e.keys[i])) + ":"
		}
		isUsed[i] = true
		for _, rest := range joinings(e, isUsed) {
			for _, text := range spellings(item) {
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
			rule, refusal := Schema(group.Schema)
			if refusal != nil {
				refusals[fmt.Sprintf("%.70s", refusal)]++
				if !strings.Contains(refusal.Error(), "nothing satisfies") {
					assert.Regexp(t, `these keywords|its \$ref`, refusal.Error())
					continue
				}
			}
			for _, test := range group.Tests {
				data, err := readDocument(test.Data)
				require.NoError(t, err)
				isProduced := func(text string) bool { return refusal == nil && produces(rule, text) }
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
	m := NewMatcher(r, ofBytes)
	for len(text) < 300 {
		var options []int
		allowed := m.Allowed(nil)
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
		m.Add(token)
		text = append(text, byte(token))
	}
	return text, false
}

func TestRandomWalksGiveValidJSONAndNeverGetStuck(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 1))
	whole := 0
	for range 300 {
		schema := schemas.Random(random)
		rule, err := Schema(schema)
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
		rule, err := Schema([]byte(schema))
		texts := []string{least, most}
		for range 40 {
			texts = append(texts, number())
		}
		for _, text := range texts {
			fits := valueOf(text) >= valueOf(least) && valueOf(text) < valueOf(most)
			fits = fits && (kind == "number" || !strings.Contains(text, "."))
			require.Equal(t, fits, err == nil && produces(rule, text), "%s under %s", text, schema)
		}
	}
	assert.False(t, produces(mustCompile(t, `{"exclusiveMaximum": 3}`), "2.99999999999999999999"), "it rounds to 3")
	for text, want := range map[string]bool{"-1.5e+10": true, "01": false, "1.": false, "1e999": false, "-": false} {
		assert.Equal(t, want, produces(mustCompile(t, "true"), text), text)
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
			require.Equal(t, fits, produces(rule, string(Quoted(string(text)))), "%q under %s", string(text), pattern)
		}
	}
	for _, broken := range []string{"\xed\xa0\x80", "\xc0\x80", "\xf4\x90\x80\x80", "\xe6\x9d", `\ud800`, `\x`, "\t"} {
		assert.False(t, produces(mustCompile(t, "true"), `"`+broken+`"`), "%q", broken)
	}
}

func TestEveryDayOfTheCalendarIsADate(t *testing.T) {
	rule := mustCompile(t, `{"format": "date"}`)
	for _, year := range []int{1900, 2000, 2023, 2024} {
		for day := range 14 * 33 {
			text := fmt.Sprintf("%d-%02d-%02d", year, day/33, day%33)
			_, err := time.Parse(time.DateOnly, text)
			require.Equal(t, err == nil, produces(rule, `"`+text+`"`), text)
		}
	}
}

func TestMembersKeepTheirOrderAndWhiteSpaceCannotRunOn(t *testing.T) {
	rule := mustCompile(t, `{"properties": {"b": {"type": "null"}, "a": true}}`)
	for text, want := range map[string]bool{
		`{"b": null, "a":1, "c": 2}`: true, `{"a": 1, "b": null}`: false,
		`{"b":  null}`: false, `{"c": 1, "b": 2}`: false,
	} {
		assert.Equal(t, want, produces(rule, text), text)
	}
}

func TestWhatCannotBeFollowedIsRefusedByName(t *testing.T) {
	var doubling strings.Builder
	for i := range 40 {
		fmt.Fprintf(&doubling, `"%d": {"anyOf": [true, {}], "$ref": "#/$defs/%d"},`, i, i+1)
	}
	for schema, want := range map[string]string{
		`{"$defs": {"a": {"oneOf": []}}}`: "oneOf",
		`{"format": "email"}`:             "email",
		`{"pattern": "(?=a)"}`:            "pattern",
		`{"pattern": "\\bx"}`:             "pattern",
		`{"pattern": "a.{60}$"}`:          "limit",
		`{"$ref": "other.json"}`:          "$ref",
		`{"type": "text"}`:                "text",
		`{"minimum": 1e-99999999}`:        "minimum",
		`{"type": 1, "type": 2}`:          "twice",
		`{"$ref": "#"}`:                   "nothing satisfies",
		`{`:                               "not valid JSON",

		`{"type": "string", "pattern": "^(aa)*$", "minLength": 3, "maxLength": 3}`:  "nothing satisfies",
		`{"type": "object", "properties": {"a": {"$ref": "#"}}, "required": ["a"]}`: "nothing satisfies",
		`{"type": "integer", "minimum": 0.1, "maximum": 0.9}`:                       "nothing satisfies",
		`{"$ref": "#/$defs/0", "$defs": {` + doubling.String() + `"40": true}}`:     "limit",
		strings.Repeat(`{"items":`, 200) + "true" + strings.Repeat("}", 200):        "100 levels",
		`{"title": "` + strings.Repeat("a", 1<<20) + `"}`:                           "bytes",
	} {
		_, err := Schema([]byte(schema))
		assert.ErrorContains(t, err, want, "%.80s", schema)
	}
}

func FuzzSchema(f *testing.F) {
	random := rand.New(rand.NewPCG(4, 4))
	for seed := range uint64(20) {
		f.Add([]byte(schemas.Random(random)), seed)
	}
	f.Fuzz(func(t *testing.T, schema []byte, seed uint64) {
		rule, err := Schema(schema)
		if err != nil {
			return
		}
		text, isWhole := wander(t, rule, rand.New(rand.NewPCG(seed, 0)))
		require.True(t, !isWhole || json.Valid(text), "%q", text)
	})
}
