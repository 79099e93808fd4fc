package grammar

import (
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/packmul/packmul/internal/testing/schemas"
)

// The quote has bytes that wander likes.
var notations = map[string]func(*Compiler, Parameters) (Arguments, error){
	"bare":   func(c *Compiler, p Parameters) (Arguments, error) { return c.BareArguments(p, `\,`) },
	"tagged": (*Compiler).TaggedArguments,
	"JSON": func(c *Compiler, p Parameters) (Arguments, error) {
		a, err := c.JSONArguments(p)
		a.ToJSON = func(text string) (string, string) { return strings.TrimSuffix(text, "end"), "end" }
		return a, err
	},
}

// randomArguments returns a schema of an object, two of whose members may be anything that JSON has.
func randomArguments(random *rand.Rand) json.RawMessage {
	member := func(name string) string {
		return strings.ReplaceAll(string(schemas.Random(random)), `"#/`, `"#/properties/`+name+"/")
	}
	return fmt.Appendf(nil, `{"type": "object", "properties": {"b": %s, "a": %s}, "required": ["b"],
		"additionalProperties": false}`, member("b"), member("a"))
}

func TestRandomWalksInOtherNotationsGiveValidArguments(t *testing.T) {
	for name, compile := range notations {
		random, whole := rand.New(rand.NewPCG(2, 2)), 0
		for range 300 {
			schema := randomArguments(random)
			arguments, err := compile(newCompiler(t), Parameters{Schema: schema})
			if err != nil {
				require.Regexp(t, "nothing satisfies|cannot write", err, "%s", schema)
				continue
			}
			if text, isWhole := wander(t, arguments.Rule, random); isWhole {
				object, rest := arguments.ToJSON(string(text) + "end")
				require.Equal(t, "end", rest, "%s: %q", name, text)
				schemas.Validate(t, schema, object)
				whole++
			}
		}
		assert.Greater(t, whole, 150, name)
	}
}

func TestAParameterIsAStringOnlyIfItCanBeNothingElse(t *testing.T) {
	for _, c := range [][3]string{
		{`{"type": "string"}`, "12", `"12"`},
		{`{"type": "string"}`, "a\n\"b\" </parameter", `"a\n\"b\" </parameter"`},
		{`{"type": ["string", "integer"]}`, "12", "12"},
		{`{"type": ["string", "integer"]}`, "1.5", `"1.5"`},
		{`{"type": "boolean"}`, "True", "true"},
		{`{"enum": ["True", 1]}`, "True", `"True"`},
		{`{}`, `{"a": [null]}`, `{"a": [null]}`},
	} {
		arguments, err := newCompiler(t).TaggedArguments(Parameters{Schema: []byte(`{"properties": {"p": ` + c[0] +
			"}}")})
		require.NoError(t, err)
		text := openParameter + "p" + closeName + c[1] + closeParameter
		assert.True(t, accepts(arguments.Rule, text), c)
		object, _ := arguments.ToJSON(text)
		assert.JSONEq(t, `{"p": `+c[2]+"}", object)
	}
}

func TestOtherNotationsTakeAnyOrderAndPythonsWords(t *testing.T) {
	p := Parameters{Schema: []byte(`{"properties": {"a": {"type": "null"}, "b:": {"type": "object"}},
		"required": ["a"]}`)}
	for name, text := range map[string]string{
		"bare":   `{\,b:\,:{my key:None},a:None}`,
		"tagged": "<parameter=b:>\n{\"my key\": null}\n</parameter>\n<parameter=a>\nNone\n</parameter>\n",
	} {
		arguments, err := notations[name](newCompiler(t), p)
		require.NoError(t, err)
		assert.True(t, accepts(arguments.Rule, text), name)
		object, _ := arguments.ToJSON(text)
		assert.JSONEq(t, `{"a": null, "b:": {"my key": null}}`, object, name)
	}
}

func FuzzArguments(f *testing.F) {
	random := rand.New(rand.NewPCG(5, 5))
	for seed := range uint64(10) {
		f.Add([]byte(randomArguments(random)), seed)
	}
	f.Add([]byte("{}"), uint64(0))
	f.Fuzz(func(t *testing.T, schema []byte, seed uint64) {
		for _, compile := range notations {
			arguments, err := compile(newCompiler(t), Parameters{Schema: schema})
			if err != nil {
				continue
			}
			text, isWhole := wander(t, arguments.Rule, rand.New(rand.NewPCG(seed, 0)))
			object, _ := arguments.ToJSON(string(text))
			require.True(t, !isWhole || json.Valid([]byte(object)), "%q gives %q", text, object)
		}
	})
}
