package models_test

import (
	"context"
	"encoding/json"
	"fmt"
	"log/slog"
	"math/big"
	"net/netip"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/packmul/packmul/internal/testing/cases"
	"github.com/packmul/packmul/internal/testing/testkit"
	"github.com/packmul/packmul/models/decoder"
)

func listOf(count int, form string) string {
	var all []string
	for i := range count {
		all = append(all, strings.ReplaceAll(form, "@", fmt.Sprint(i)))
	}
	return strings.Join(all, ",")
}

func TestASchemaLeavesARightAnswerAlone(t *testing.T) {
	nested := "1"
	for range 8 {
		nested = `{"args": [` + nested + `], "op": 7}`
	}
	for schema, answer := range map[string]string{
		`{"enum": [` + listOf(5000, `"1@"`) + "]}":                              `"14873"`,
		`{"enum": [` + listOf(500, `"https://example.org/a/long/way/@"`) + "]}": `"https://example.org/a/long/way/487"`,
		`{"type": "object"}`:                     `{"A": 1798869362000000000, "B": "\ud83d\ude00"}`,
		`{"minimum": 0, "maximum": 1}`:           "5e-05",
		`{"properties": {"a": true, "b": true}}`: `{"b": 1, "a": 2}`,

		`{"$id": "https://example.org/a", "x-b": 1, "allOf": [{"$ref": "#/definitions/c"}],
			"definitions": {"c": {"type": "string", "format": "uri", "nullable": true}}}`: `"https://example.org"`,
		`{"anyOf": [{"type": "integer"}, ` + listOf(10, `{"type": "object", "required": ["args", "op"],
			"properties": {"args": {"type": "array", "items": {"$ref": "#"}}, "op": {"const": @}}}`) + "]}": nested,
	} {
		result, _ := say(t, "", decoder.Request{Prompt: "a", Schema: json.RawMessage(schema)}, answer)
		assert.Equal(t, answer, result.Text)
	}
	result, _ := say(t, "", decoder.Request{Prompt: "a", Choices: strings.Split(listOf(10_000, "Category @"), ",")},
		"Category 9873")
	assert.Equal(t, "Category 9873", result.Text)
}

func TestAPatternHasECMAsClasses(t *testing.T) {
	for pattern, answer := range map[string]string{`^\\S+$`: "\"a\u00a0\"", `^.+$`: `"a\r"`} {
		r := decoder.Request{Prompt: "a", Schema: json.RawMessage(`{"pattern": "` + pattern + `"}`), MaxTokens: 9}
		result, _ := say(t, "", r, answer)
		assert.NotEqual(t, answer, result.Text)
	}
}

func TestARequiredKeyHasTheTokenizersOwnTokens(t *testing.T) {
	m := openDecoder(t, cases.Dir(t, "qwen3"), nil)
	for _, key := range []string{"fahrenheit", "isFictional", "dateofbirth", "zipcode_plus4"} {
		schema := `{"type": "object", "required": ["` + key + `"]}`
		result := generate(t, m, decoder.Request{Prompt: "a", Schema: json.RawMessage(schema), MaxTokens: 16})
		own, err := m.Tokenizer().Encode(key, nil)
		require.NoError(t, err)
		assert.Contains(t, fmt.Sprint(result.IDs), strings.Trim(fmt.Sprint(own), "[]"), result.Text)
	}
}

type comment struct {
	Text    string     `json:"text"`
	Replies []*comment `json:"replies,omitempty"`
}

type shadowed struct {
	Small int16 `json:"small"`
	Twice bool
}

type everyKind struct {
	shadowed
	Small   int8           `json:"small,string"`
	Huge    uint64         `json:"huge"`
	Ratio   float32        `json:"ratio"`
	Quoted  float32        `json:"quoted,string"`
	Name    *string        `json:"name,string"`
	Address netip.Addr     `json:"address"`
	Network netip.Prefix   `json:"network"`
	Peer    netip.AddrPort `json:"peer"`
	Level   slog.Level     `json:"level"`
	Big     *big.Int       `json:"big"`
	ByID    map[int8]bool  `json:"by_id"`
}

type ownForm struct{ seconds int }

func (o *ownForm) UnmarshalJSON(text []byte) error { return json.Unmarshal(text, &o.seconds) }

func sayAs[T any](t *testing.T, answer string) (value T) {
	schema, err := decoder.SchemaFor[T]()
	require.NoError(t, err)
	result, _ := say(t, "", decoder.Request{Prompt: "a", Schema: schema}, answer)
	require.Equal(t, answer, result.Text)
	require.NoError(t, json.Unmarshal([]byte(answer), &value))
	return value
}

func TestSchemaForGivesWhatEncodingJSONReads(t *testing.T) {
	sayAs[json.RawMessage](t, `{"1": 2}`)
	sayAs[int64](t, "-9223372036854775808")
	sayAs[comment](t, `{"text": "a", "replies": [{"text": "b", "replies": [null]}]}`)
	sayAs[everyKind](t,
		`{"Twice": true, "small": "-128", "huge": 18446744073709551615, "ratio": 3e38, "quoted": "1.5", `+
			`"name": "\"a\"", "address": "::1", "network": "10.0.0.0/8", "peer": "[1::2]:65535", "level": "WARN", `+
			`"big": 123456789012345678901234567890, "by_id": {"127": true}}`)
	_, err := decoder.SchemaFor[[]ownForm]()
	assert.ErrorContains(t, err, "UnmarshalJSON")

	m, finished := openDecoder(t, cases.Scripted(t, "", 0, nil), nil), 0
	for seed := range uint64(40) {
		r := decoder.Request{Prompt: "a", Sampling: &decoder.Sampling{Temperature: 99}, Seed: seed + 1, MaxTokens: 700}
		r.LogitBias = map[int]float32{'"': 200, '}': 200, '\\': 200}
		if _, err := decoder.GenerateAs[everyKind](t.Context(), m, r); err != nil {
			require.ErrorContains(t, err, "cut short")
			continue
		}
		finished++
	}
	assert.Greater(t, finished, 20)
}

func TestARequestHasOneBudget(t *testing.T) {
	var tools []decoder.Tool
	for i := range 128 {
		schema := fmt.Sprintf(`{"properties": {"a": {"pattern": "a.{14}%d$"}}}`, i)
		tools = append(tools, decoder.Tool{Name: fmt.Sprint("t", i), Parameters: json.RawMessage(schema)})
	}
	withVariable := asking()
	withVariable.Variables = map[string]any{"a": make([]int, 100_000)}
	for template, r := range map[string]decoder.Request{
		"{{ messages[0].content[:9] }}":                                                   asking(tools...),
		"{% for i in a %}{% for j in a %}{% endfor %}{% endfor %}":                        withVariable,
		"{% set n = namespace(s=a) %}{% for i in a %}{% set n.s = n.s + a %}{% endfor %}": withVariable,
	} {
		m := openDecoder(t, cases.Scripted(t, template, 0, nil), nil)
		var err error
		assert.Less(t, testkit.Allocated(func() { _, err = m.Generate(t.Context(), r) }), 250<<20, template)
		assert.ErrorIs(t, err, decoder.ErrBadRequest)
		assert.Regexp(t, "past the limit|without end", err)

		ctx, cancel := context.WithTimeout(t.Context(), time.Millisecond)
		_, err = m.Generate(ctx, r)
		cancel()
		assert.ErrorIs(t, err, context.DeadlineExceeded)
	}
}

// Each of its first masks is too much work for a pass to wait for.
func TestAnAnswerWhoseMasksAreSlowKeepsItsTokens(t *testing.T) {
	const answer = `[["w3999"], []]`
	arrays := listOf(4000, `{"type": "array", "maxItems": @, "items": {"$ref": "#/$defs/e"}}`)
	schema := `{"$defs": {"e": {"enum": [` + listOf(4000, `"w@"`) + `]}}, "items": {"anyOf": [` + arrays + "]}}"
	r := decoder.Request{Prompt: "a", Schema: json.RawMessage(schema)}
	alone, _ := say(t, "", r, answer)
	assert.Equal(t, answer, alone.Text)
	m := openDecoder(t, cases.Scripted(t, "", 1, alone.IDs), nil)
	var callers sync.WaitGroup
	for range 3 {
		callers.Go(func() { assert.Equal(t, alone.IDs, generate(t, m, r).IDs) })
	}
	callers.Wait()
}

func TestAFoldersRulesForTokensAreFollowed(t *testing.T) {
	for settings, want := range map[string]string{
		`"suppress_tokens": [98]`:                  "a\x00a\x00",
		`"begin_suppress_tokens": [97]`:            "\x00bab",
		`"bad_words_ids": [[98, 97], [256]]`:       "ab\x00b",
		`"sequence_bias": [[[97, 99], 100.0]]`:     "acac",
		`"no_repeat_ngram_size": 2`:                "aba\x00",
		`"min_new_tokens": 5, "min_length": 9`:     "abab\x00",
		`"stop_strings": "ba", "do_sample": false`: "a",
	} {
		dir := cases.Scripted(t, "", 1, []int{'a', 'b', 'a', 'b'})
		testkit.Write(t, dir, "generation_config.json", []byte("{"+settings+"}"))
		m := openDecoder(t, dir, nil)
		for _, sampling := range []*decoder.Sampling{nil, {Temperature: 1, TopK: 1}} {
			result := generate(t, m, decoder.Request{Prompt: "x", Sampling: sampling})
			assert.Equal(t, shape(want), shape(result.Text), settings)
		}
		assert.Equal(t, "b", generate(t, m, decoder.Request{Prompt: "x", Choices: []string{"b"}}).Text)
	}
	dir := cases.Scripted(t, "", 1, nil)
	testkit.Write(t, dir, "generation_config.json", []byte(`{"forced_eos_token_id": 1}`))
	_, err := openDecoder(t, dir, nil).Generate(t.Context(), decoder.Request{Prompt: "x", Sampling: greedy})
	assert.ErrorContains(t, err, "forced_eos_token_id")
}

// shape makes all characters but a, b and c alike, since a scripted model has no second choice.
func shape(text string) string {
	return strings.Map(func(r rune) rune {
		if r < 'a' || r > 'c' {
			return '_'
		}
		return r
	}, text)
}
