// Package schemas makes random JSON Schemas, and checks answers with a validator that is not packmul's.
package schemas

import (
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/google/jsonschema-go/jsonschema"
	"github.com/stretchr/testify/require"
)

// Random returns a schema that has only the keywords which packmul follows. Nothing may satisfy it.
func Random(random *rand.Rand) json.RawMessage {
	g := generator{random}
	list := `{"anyOf": [{"type": "null"}, {"type": "array", "maxItems": 2, "items": {"$ref": "#/$defs/list"}}]}`
	return fmt.Appendf(nil, `{"$defs": {"list": %s, "any": {%s}}, %s}`, list, g.keywords(0), g.keywords(3))
}

type generator struct{ *rand.Rand }

func (g generator) pick(options ...string) string { return options[g.IntN(len(options))] }

// some returns the first keyword, and each of the others by chance.
func (g generator) some(first string, others ...string) string {
	for _, other := range others {
		if g.IntN(2) == 0 {
			first += ", " + other
		}
	}
	return first
}

func (g generator) keywords(depth int) string {
	inner := func() string { return "{" + g.keywords(depth-1) + "}" }
	kind := g.IntN(5)
	if depth > 0 {
		kind = g.IntN(12)
	}
	switch kind {
	case 0:
		return g.pick(`"type": "boolean"`, `"type": ["null", "integer"]`, `"const": {"a": [1.5, "é\n"]}`)
	case 1:
		return g.some(`"enum": ["a", "ab", "東京", 1, 12, null, [true]]`, g.pick(`"type": "string"`, `"maximum": 5`))
	case 2:
		least := g.pick(`"minimum": `, `"exclusiveMinimum": `) + g.pick("-120", "-0.5", "0", "7", "99.25")
		most := g.pick(`"maximum": `, `"exclusiveMaximum": `) + g.pick("-3", "0", "0.001", "100", "1e12")
		return g.some(`"type": `+g.pick(`"number"`, `"integer"`), least, most)
	case 3:
		lengths := fmt.Sprintf(`"type": "string", "maxLength": %d`, g.IntN(9))
		pattern := `"pattern": ` + g.pick(`"^[a-c]+$"`, `"x\\d"`, `"^(é|\"\\\\)*$"`, `"^[^a]{2}z?$"`)
		return g.some(lengths, fmt.Sprint(`"minLength": `, g.IntN(4)), pattern)
	case 4:
		return `"type": "string", "format": ` + g.pick(`"date"`, `"time"`, `"date-time"`, `"uuid"`)
	case 5:
		return `"$ref": ` + g.pick(`"#/$defs/list"`, `"#/$defs/any"`)
	case 6:
		return g.some(`"anyOf": [`+inner()+", "+inner()+"]", `"type": ["string", "object", "number"]`)
	case 7, 8:
		first := fmt.Sprintf(`"type": "array", "maxItems": %d, "items": %s`, 1+g.IntN(3), inner())
		return g.some(first, `"minItems": 1`, `"prefixItems": [`+inner()+"]")
	}
	members := []string{`"name": ` + inner(), `"n": ` + inner(), `"a\"é": ` + inner()}
	first := `"type": "object", "properties": {` + strings.Join(members[:1+g.IntN(3)], ", ") + "}"
	first += `, "additionalProperties": ` + g.pick("false", "false", "false", inner())
	return g.some(first, `"required": `+g.pick(`["name"]`, `["n", "name"]`))
}

// Validate fails a test unless a text is JSON that a schema accepts.
func Validate(t testing.TB, schema json.RawMessage, text string) {
	var parsed jsonschema.Schema
	require.NoError(t, json.Unmarshal(schema, &parsed))
	resolved, err := parsed.Resolve(nil)
	require.NoError(t, err)
	var instance any
	require.NoError(t, json.Unmarshal([]byte(text), &instance), "%q", text)
	require.NoError(t, resolved.Validate(instance), "%s under %s", text, schema)
}
