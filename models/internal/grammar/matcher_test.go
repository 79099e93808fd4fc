package grammar

import (
	"math/rand/v2"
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

func TestAMaskHasJustTheTokensThatFit(t *testing.T) {
	random := rand.New(rand.NewPCG(5, 5))
	texts := slices.Clone(ofBytes.texts)
	pieces := []string{`"`, `":`, ", ", "a", "b", "é", "\xe6\x9d", "\xb1", "1", "-", "}", "[", `\`, "n", "ull"}
	for len(texts) < 700 {
		text := ""
		for range 1 + random.IntN(4) {
			text += pieces[random.IntN(len(pieces))]
		}
		texts = append(texts, text)
	}
	words := NewVocabulary(texts, []int{256}, func(string) []int { return nil })
	var listed []string
	for _, text := range texts[300:340] {
		listed = append(listed, string(Quoted(text)), strconv.Itoa(len(listed)))
	}
	enum := `{"enum": [` + strings.Join(listed, ",") + "]}"
	fixed := []string{enum, `{"items": {"anyOf": [` + enum + `, {"maxLength": 1}, {"pattern": "^a+$"}]}}`}
	for i := range 90 {
		schema := schemas.Random(random)
		if i >= 60 {
			schema = []byte(fixed[i%2])
		}
		rule, err := newCompiler(t).Schema(schema)
		if err != nil {
			continue
		}
		text, _ := wander(t, rule, random)
		m := mustMatch(t, rule, words)
		for i, b := range text {
			m.StartPass(1)
			for token, own := range texts {
				fits := own != "" && m.machine.afterText(m.now.state, own) != stuck || token == 256 && m.MayEnd()
				if m.Allowed().Has(token) != fits {
					require.Fail(t, "the mask is wrong", "%q after %q under %s", own, text[:i], schema)
				}
			}
			require.NoError(t, add(t, m, int(b)))
		}
	}
}

func TestALongAnswerKeepsLittleMemory(t *testing.T) {
	m := mustMatch(t, mustCompile(t, `{"items": {"maxLength": 100000}}`), ofBytes)
	for _, b := range `["` + strings.Repeat("a", 3000) + `"]` {
		require.NoError(t, add(t, m, int(b)))
		require.LessOrEqual(t, m.machine.held, maxMachineBytes+1<<20)
	}
	assert.True(t, m.IsFinished())
}

func TestAMatcherGivesUpOnTooManyWays(t *testing.T) {
	random := rand.New(rand.NewPCG(6, 6))
	word := func() string { return strconv.FormatUint(random.Uint64N(1<<30), 36) }
	texts := []string{`"`}
	var patterns []string
	for range 20_000 {
		texts = append(texts, word())
	}
	for range 300 {
		patterns = append(patterns, `{"type": "string", "pattern": "^[^!]*`+word()[:3]+`"}`)
	}
	words := NewVocabulary(texts, nil, func(string) []int { return nil })
	m := mustMatch(t, mustCompile(t, `{"anyOf": [`+strings.Join(patterns, ",")+`]}`), words)
	assert.ErrorIs(t, add(t, m, 0), ErrTooManyWays)
}

func TestFreeTextGoesOnUntilItsMarker(t *testing.T) {
	rule := FreeText(true, Exit{Marker: "<<a>", Then: Literal("!")},
		Exit{Marker: "<b>", Then: Literal("?"), AtStart: true})
	for text, want := range map[string]bool{
		"": true, "x<<<a>!": true, "x<<<a>?": false, "<<a>": false, " <b>": false, " <b>?": true, "<b": true,
		"x<b>": true, "<<b>": true,
	} {
		assert.Equal(t, want, accepts(rule, text), text)
	}
}

const usualSchema = `{"type": "object", "required": ["name", "age", "born", "tags", "code", "about"], "properties": {
	"name": {"type": "string", "maxLength": 60}, "age": {"type": "integer", "minimum": 0, "maximum": 150},
	"born": {"type": "string", "format": "date-time"}, "tags": {"type": "array", "items": {"enum": ["red", "green"]}},
	"code": {"type": "string", "pattern": "^[A-Z]{2}-[^x]+$"}, "about": {"type": "string"}}}`

const usualAnswer = `{"name": "Kari Nordmann of Tromsø", "age": 41, "born": "1985-04-12T23:20:50Z", "tags": ["red", ` +
	`"green"], "code": "NO-1234 b", "about": "She keeps the lighthouse, and writes down the weather each morning."}`

// BenchmarkMask times each step of an answer, with a new matcher each time, on a vocabulary of 150,000.
func BenchmarkMask(b *testing.B) {
	tokenizer, words := openWords(b, "qwen3")
	var listed, members, given []string
	for token := 0; len(listed) < 10_000; token += 3 {
		if text, isWord := strings.CutPrefix(words.texts[token], " "); isWord && isPlain(text) {
			listed = append(listed, string(Quoted(text)))
		}
	}
	for _, name := range listed[3000:3040] {
		members = append(members, name+`: {"type": ["string", "integer"]}`)
		given = append(given, name+`: "a word", `)
	}
	slices.Reverse(given)
	tool, err := newCompiler(b).JSONArguments(Parameters{Schema: []byte(`{"properties": {` +
		strings.Join(members, ",") + "}}")})
	require.NoError(b, err)
	for name, c := range map[string]struct {
		rule   Rule
		answer string
	}{
		"usual": {mustCompile(b, usualSchema), usualAnswer},
		"enum": {
			mustCompile(b, `{"type": "array", "items": {"enum": [`+strings.Join(listed, ",")+"]}}"),
			"[" + strings.Join(listed[5000:5010], ", ") + "]",
		},
		"tool": {
			FreeText(true, Exit{Marker: "<tool_call>", Then: tool.Rule}),
			"Let me see.<tool_call>{" + strings.Join(given, "") + `"other": 1}`,
		},
	} {
		b.Run(name, func(b *testing.B) {
			answer := tokenizer.EncodePlain(c.answer)
			steps := slices.Repeat([]time.Duration{time.Hour}, len(answer)+1)
			for b.Loop() {
				var m *Matcher
				steps[0] = min(steps[0], testkit.Time(func() { m = mustMatch(b, c.rule, words) }))
				for i, token := range answer {
					steps[i+1] = min(steps[i+1], testkit.Time(func() { err = add(b, m, token) }))
				}
				require.True(b, m.IsFinished() && err == nil)
			}
			slices.Sort(steps)
			b.ReportMetric(float64(steps[len(steps)/2].Microseconds()), "µs-median")
			b.ReportMetric(float64(steps[len(steps)-1].Microseconds()), "µs-worst")
		})
	}
}
