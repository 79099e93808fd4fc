package grammar

import (
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/packmul/packmul/internal/testing/cases"
	"github.com/packmul/packmul/internal/testing/schemas"
	"github.com/packmul/packmul/models/internal/tokenize"
)

func openWords(t testing.TB, name string) (*tokenize.Tokenizer, *Vocabulary) {
	tokenizer, err := tokenize.Open(cases.Dir(t, name))
	require.NoError(t, err)
	return tokenizer, NewVocabulary(tokenizer.Spellings(), tokenizer.Ends(), tokenizer.EncodePlain)
}

// eachTokenizer has byte-level BPE with three patterns, and SentencePiece.
func eachTokenizer(t *testing.T, test func(t *testing.T, requireAllowed func(r Rule, text string))) {
	for _, name := range []string{"qwen2-window", "qwen3", "llama3", "llama2"} {
		t.Run(name, func(t *testing.T) {
			tokenizer, words := openWords(t, name)
			test(t, func(r Rule, text string) {
				m, said := mustMatch(t, Sequence(Spaces(1), r), words), ""
				for _, token := range tokenizer.EncodePlain(text) {
					if !m.Allowed().Has(token) {
						require.Fail(t, "a token is not allowed", "%q after %q in %q", words.texts[token], said, text)
					}
					require.NoError(t, add(t, m, token))
					said += words.texts[token]
				}
				require.True(t, m.MayEnd(), text)
			})
		})
	}
}

// A sampler makes a random schema together with a text that fits it.
type sampler struct {
	*rand.Rand
	anyOrder bool
}

func (s sampler) pick(options ...string) string { return options[s.IntN(len(options))] }

func (s sampler) word() string {
	var word string
	for range 1 + s.IntN(3) {
		word += s.pick("fahren", "heit", "off", "set", "Name", "_id", "s", "2024", "7", " ", "  ", "'l", "l", "é", "東京",
			"東", "😀", "-", "/", ".", "\"", "\n", "<", "}", "ing", "I")
	}
	return word
}

func (s sampler) gap() string { return s.pick("", " ") }

func (s sampler) sample(depth int) (schema, text string) {
	kind := s.IntN(7)
	if depth > 0 {
		kind = s.IntN(13)
	}
	switch word := string(Quoted(s.word())); kind {
	case 0:
		return `{"type": ["boolean", "null"]}`, s.pick("true", "false", "null")
	case 1:
		own := int64(s.Uint64()) >> s.IntN(64)
		text = s.pick(fmt.Sprint(own), fmt.Sprint(own), fmt.Sprint(math.MinInt64), fmt.Sprint(math.MaxInt64))
		return fmt.Sprintf(`{"type": "integer", "minimum": %d, "maximum": %d}`, math.MinInt64, math.MaxInt64), text
	case 2:
		const most = "18446744073709551615"
		return `{"type": "integer"` + s.pick("", `, "minimum": 0, "maximum": `+most) +
			"}", s.pick(fmt.Sprint(s.Uint64()), most)
	case 3:
		var three [3]float64
		for i := range three {
			three[i] = s.NormFloat64() * math.Pow(10, float64(s.IntN(60)-30))
		}
		slices.Sort(three[:])
		text = strconv.FormatFloat(three[s.IntN(3)], "feg"[s.IntN(3)], -1, 64)
		return fmt.Sprintf(`{"type": "number", "minimum": %g, "maximum": %g}`, three[0], three[2]), text
	case 4:
		return `{"type": "string"` + s.pick("", `, "maxLength": 18`, `, "minLength": 1`, `, "pattern": "^[^!]+$"`) +
			"}", word
	case 5:
		return `{"const": ` + word + "}", word
	case 6:
		others := []string{word}
		for range s.IntN(20) {
			others = append(others, string(Quoted(s.word())))
		}
		return `{"enum": [` + strings.Join(others, ",") + "]}", word
	case 7:
		other, _ := s.sample(depth - 1)
		schema, text = s.sample(depth - 1)
		return `{"anyOf": [` + other + "," + schema + "]}", text
	case 8:
		first, firstText := s.sample(depth - 1)
		schema, text = s.sample(depth - 1)
		text = "[" + firstText + strings.Repeat(","+s.gap()+text, s.IntN(3)) + "]"
		return `{"type": "array", "prefixItems": [` + first + `], "items": ` + schema + "}", text
	}
	return s.object(depth)
}

// object puts its members in any order that the rules allow.
func (s sampler) object(depth int) (schema, text string) {
	var names, properties, required, members, optional []string
	for range 1 + s.IntN(5) {
		name := string(Quoted(s.word()))
		if slices.Contains(names, name) {
			continue
		}
		names = append(names, name)
		own, text := s.sample(depth - 1)
		properties = append(properties, name+":"+own)
		switch member := name + ":" + s.gap() + text; s.IntN(4) {
		case 0:
		case 1:
			optional = append(optional, member)
		default:
			required = append(required, name)
			members = append(members, member)
		}
	}
	if s.anyOrder {
		optional, members = append(optional, members...), nil
	}
	for _, member := range optional {
		members = slices.Insert(members, s.IntN(len(members)+1), member)
	}
	others := s.pick(`, "additionalProperties": false`, "")
	if others == "" && s.IntN(2) == 0 {
		members = append(members, names[0][:len(names[0])-1]+`!": 1`)
	}
	schema = fmt.Sprintf(`{"type": "object", "properties": {%s}, "required": [%s]%s}`,
		strings.Join(properties, ","), strings.Join(required, ","), others)
	return schema, "{" + strings.Join(members, ","+s.gap()) + "}"
}

func TestTheTokenizersOwnTokensForAValidInstanceAreAllowed(t *testing.T) {
	count := 400
	if testing.Short() {
		count = 20
	}
	eachTokenizer(t, func(t *testing.T, requireAllowed func(Rule, string)) {
		random := rand.New(rand.NewPCG(8, 8))
		for i := range count {
			s := sampler{random, i%2 == 0}
			schema, text := s.object(3)
			schemas.Validate(t, []byte(schema), text)
			rule := mustCompile(t, schema)
			if s.anyOrder {
				arguments, err := newCompiler(t).JSONArguments(Parameters{Schema: []byte(schema)})
				require.NoError(t, err)
				rule = arguments.Rule
			}
			requireAllowed(rule, text)
		}
	})
}

// expressions are an integer, or one of ten objects that differ only after their arguments.
func expressions() string {
	options := []string{`{"type": "integer"}`}
	for op := range 10 {
		options = append(options, fmt.Sprintf(`{"type": "object", "required": ["args", "op"], "properties": {
			"args": {"type": "array", "items": {"$ref": "#"}}, "op": {"const": "op%d"}}}`, op))
	}
	return `{"oneOf": [` + strings.Join(options, ",") + "]}"
}

func TestAlternativesShareTheirStarts(t *testing.T) {
	var codes, categories, addresses, constants []string
	for i := range 10_000 {
		codes = append(codes, fmt.Sprintf(`"%d"`, 10_000+i))
		categories = append(categories, fmt.Sprint("Category ", i))
		addresses = append(addresses, fmt.Sprintf(`"https://example.org/docs/page/%d"`, i))
		constants = append(constants, fmt.Sprintf(`{"const": %d, "title": "a"}`, i))
	}
	deep := "1"
	for depth := range 20 {
		deep = fmt.Sprintf(`{"args": [2, %s], "op": "op%d"}`, deep, depth%10)
	}
	eachTokenizer(t, func(t *testing.T, requireAllowed func(Rule, string)) {
		requireAllowed(mustCompile(t, `{"enum": [`+strings.Join(codes, ",")+"]}"), `"19873"`)
		requireAllowed(mustCompile(t, `{"enum": [`+strings.Join(addresses, ",")+"]}"), addresses[9873])
		requireAllowed(mustCompile(t, `{"oneOf": [`+strings.Join(constants, ",")+"]}"), "9873")
		requireAllowed(Texts(categories), "Category 987")
		requireAllowed(mustCompile(t, expressions()), deep)
	})
}

func TestForcedTextTakesTheTokenizersOwnTokens(t *testing.T) {
	tokenizer, words := openWords(t, "qwen3")
	m := mustMatch(t, mustCompile(t, `{"type": "object", "required": ["fahrenheit_unit"]}`), words)
	own := tokenizer.EncodePlain(`{"fahrenheit_unit": 1}`)
	m.StartPass(1)
	assert.Equal(t, own[:4], m.Forced(9), "all but the colon, which may be part of a longer token")
	assert.Equal(t, own[1], m.AllowedAfter(own[:1]).only())
}
