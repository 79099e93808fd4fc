package grammar

import (
	"context"
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"runtime"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/packmul/packmul/internal/testing/schemas"
	"github.com/packmul/packmul/internal/testing/testkit"
	"github.com/packmul/packmul/models/internal/budget"
)

// each repeats a form, with its number in place of each @, up to a count or to most of a schema's bytes.
func each(count int, form string) string {
	var all []string
	for bytes := 0; len(all) < count && bytes < maxSchemaBytes*9/10; bytes += len(all[len(all)-1]) + 1 {
		own := strings.ReplaceAll(form, "@+", fmt.Sprint(len(all)+1))
		all = append(all, strings.ReplaceAll(own, "@", fmt.Sprint(len(all))))
	}
	return strings.Join(all, ",")
}

func costlySchemas() map[string]string {
	const all = 1 << 20
	enum := `"$defs": {"e": {"enum": [` + each(4000, `"w@"`) + `]}}, `
	pattern := func(source string) string { return `{"pattern": "` + strings.ReplaceAll(source, ",", "") + `"}` }
	return map[string]string{
		"arrays of an enum": "{" + enum + `"anyOf": [` +
			each(4000, `{"type": "array", "items": {"$ref": "#/$defs/e"}}`) + "]}",
		"parts of an enum": "{" + enum + `"anyOf": [` + each(all, `{"$ref": "#/$defs/e", "maxLength": @}`) + "]}",
		"strings":          `{"enum": [` + each(all, `"@"`) + "]}",
		"zeros":            `{"enum": [` + each(all, "0") + "]}",
		"huge numbers":     `{"enum": [` + each(all, "@e300") + "]}",
		"empty schemas":    `{"anyOf": [` + each(all, "{}") + "]}",
		"members":          `{"type": "object", "properties": {` + each(all, `"k@": true`) + "}}",
		"some members":     `{"type": "object", "properties": {` + each(15_000, `"k@": true`) + "}}",
		"required":         `{"type": "object", "required": [` + each(all, `"@"`) + "]}",
		"objects":          `{"anyOf": [` + each(6000, `{"type": "object", "required": ["k@"]}`) + "]}",
		"exclusive":        `{"oneOf": [` + each(all, `{"type": "object", "required": ["k@"]}`) + "]}",
		"ranges":           `{"anyOf": [` + each(5000, `{"type": "integer", "minimum": @, "maximum": @e200}`) + "]}",
		"lengths":          `{"anyOf": [` + each(8000, `{"type": "string", "minLength": @, "maxLength": @+}`) + "]}",
		"chain":            `{"$ref": "#/$defs/0", "$defs": {` + each(all, `"@": {"$ref": "#/$defs/@+"}`) + "}}",
		"nested":           `{"$ref":"#/$defs/0","$defs":{` + each(all, `"@":{"items":{"$ref":"#/$defs/@+"}}`) + "}}",
		"product":          `{"allOf": [` + each(60, `{"anyOf": [{"required": ["a@"]}, {"required": ["b@"]}]}`) + "]}",
		"patterns":         `{"anyOf": [` + each(all, `{"type": "string", "pattern": "a.{12}@$"}`) + "]}",
		"wide patterns":    `{"anyOf": [` + each(300, `{"type": "string", "pattern": "^[^!]*@"}`) + "]}",
		"key patterns":     `{"patternProperties": {` + each(40, `"a@": true`) + "}}",
		"long pattern":     pattern(each(all, "a")),
		"repeats":          pattern(each(3000, "a{1000}")),
		"properties":       pattern(each(3000, `[\\pL\\pN]`)),
		"folding":          pattern("(?i)" + each(3000, `[b-\\u{10ffff}]`)),
		"lookaheads":       pattern(each(500, "(?=.*a(?!.*@))")),
		"least length":     `{"pattern": "a", "minLength": 1e9}`,
		"identifiers":      `{"$id": "a:/` + each(20_000, "a") + `/", "anyOf": [` + each(20_000, `{"$id": "@"}`) + "]}",
	}
}

// start does all that a request does for its schema before it runs.
func start(ctx context.Context, schema string, isTool bool, words *Vocabulary) (*Matcher, error) {
	work := budget.New(ctx)
	var rule Rule
	var err error
	if c := NewCompiler(work); isTool {
		var arguments Arguments
		arguments, err = c.TaggedArguments(Parameters{Schema: []byte(schema)})
		rule = arguments.Rule
	} else {
		rule, err = c.Schema([]byte(schema))
	}
	if err != nil {
		return nil, err
	}
	return NewMatcher(rule, words, "", work)
}

const mostBytes = 100 << 20

func TestNoSchemaTakesMuchMemoryAndEachEndsWithItsContext(t *testing.T) {
	if testing.Short() {
		t.Skip("each of these spends a whole budget, which is too slow for -short")
	}
	ended, cancel := context.WithCancel(t.Context())
	cancel()
	for name, schema := range costlySchemas() {
		for _, isTool := range []bool{false, true} {
			assert.Less(t, testkit.Allocated(func() { _, _ = start(t.Context(), schema, isTool, ofBytes) }), mostBytes,
				name)
		}
		_, err := start(ended, schema, false, ofBytes)
		assert.ErrorIs(t, err, context.Canceled, name)
	}
}

// BenchmarkCostlySchemas gives the longest time to a first mask, and the longest for which one then holds up a pass.
func BenchmarkCostlySchemas(b *testing.B) {
	_, words := openWords(b, "qwen3")
	random := rand.New(rand.NewPCG(9, 9))
	var longestStart, longestHold time.Duration
	for name, schema := range costlySchemas() {
		for _, isTool := range []bool{false, true} {
			var m *Matcher
			var err error
			runtime.GC()
			took, held := testkit.Time(func() { m, err = start(b.Context(), schema, isTool, words) }), time.Duration(0)
			for range 30 {
				if err != nil || !m.now.goesOn {
					break
				}
				token, isReady := random.IntN(len(words.texts)), false
				for !m.Allowed().Has(token) {
					token = (token + 1) % len(words.texts)
				}
				m.StartPass(1)
				held = max(held, testkit.Time(func() { isReady = m.Add(token) }))
				if !isReady {
					err = m.CatchUp(b.Context())
				}
			}
			fmt.Printf("%-18s tool %-5t %4d ms, then %2d ms: %.90v\n", name, isTool, took.Milliseconds(),
				held.Milliseconds(), err)
			longestStart, longestHold = max(longestStart, took), max(longestHold, held)
		}
	}
	b.ReportMetric(float64(longestStart.Milliseconds()), "ms-to-start")
	b.ReportMetric(float64(longestHold.Milliseconds()), "ms-held")
}

// What lies between two tildes is repeated, so that a short input can stand for a large schema.
func FuzzSchema(f *testing.F) {
	random := rand.New(rand.NewPCG(4, 4))
	for seed := range uint64(20) {
		f.Add(string(schemas.Random(random)), uint16(0), seed)
	}
	f.Add(`{"anyOf": [~{"pattern": "^(?!b)a.{3}@$", "maxLength": @}~]}`, uint16(50), uint64(0))
	f.Add(`{"oneOf": [~{"properties": {"a": {"const": @}, "@": {"$ref": "#"}}, "required": ["a"]}~]}`, uint16(9),
		uint64(1))
	f.Fuzz(func(t *testing.T, schema string, count uint16, seed uint64) {
		if parts := strings.Split(schema, "~"); len(parts) == 3 {
			schema = parts[0] + each(int(count), parts[1]) + parts[2]
		}
		var rule Rule
		var err error
		// This finds work that the budget does not count. It is no measure of speed, so it is far above the limit.
		const mostTime = 3 * time.Second
		took := testkit.Time(func() {
			require.Less(t, testkit.Allocated(func() { rule, err = newCompiler(t).Schema([]byte(schema)) }), mostBytes)
		})
		require.Less(t, took, mostTime)
		if err != nil || count > 100 {
			return
		}
		text, isWhole := wander(t, rule, rand.New(rand.NewPCG(seed, 0)))
		require.True(t, !isWhole || json.Valid(text), "%q", text)
		if isWhole {
			root, _, err := newCompiler(t).read([]byte(schema), false)
			require.NoError(t, err)
			if err := checkText(root, string(text)); err != nil { // such as a key that comes twice
				require.ErrorContains(t, err, "cannot be checked", "%q", text)
			}
		}
	})
}
