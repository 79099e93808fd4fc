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
	"github.com/packmul/packmul/models/internal/tokenize"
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
	words := NewVocabulary(texts, []int{256})
	for range 60 {
		rule, err := Schema(schemas.Random(random))
		if err != nil {
			continue
		}
		text, _ := wander(t, rule, random)
		m := NewMatcher(rule, words)
		for i, b := range text {
			allowed, isForced := m.Allowed(nil), len(m.Forced(1)) > 0
			for token, own := range texts {
				fits := own != "" && m.machine.afterText(m.now, own) != stuck || token == 256 && m.MayEnd()
				// Where one way to read a string limits its length, long tokens of another way may be left out.
				isExact := !isForced && len(m.now.stacks) == 1
				if allowed.Has(token) != fits && (isExact || !fits) {
					require.Fail(t, "the mask is wrong", "%q after %q", own, text[:i])
				}
			}
			m.Add(int(b))
		}
	}
}

func TestForcedTextTakesTheLongestTokens(t *testing.T) {
	words := NewVocabulary([]string{"p", "n", "os", "o", "it", "ive", "i", "ively", "e", ""}, []int{9})
	m := NewMatcher(OneOf(Literal("positive"), Literal("ne")), words)
	assert.Empty(t, m.Forced(9))
	m.Add(0)
	assert.Equal(t, []int{2, 4, 5}, m.Forced(9))
	assert.Equal(t, Mask{1 << 4}, m.Allowed([]int{2}))
	assert.False(t, m.IsFinished())
	m.AddText("ositive")
	assert.True(t, m.IsFinished())
}

func TestALongAnswerKeepsFewStates(t *testing.T) {
	m := NewMatcher(mustCompile(t, `{"maxLength": 100000}`), ofBytes)
	require.True(t, m.AddText(`"`+string(slices.Repeat([]byte("a"), 3*maxStates))+`"`))
	assert.True(t, m.IsFinished())
	assert.LessOrEqual(t, len(m.machine.states), maxStates+1)
}

func TestAMatcherGivesUpOnTooManyWays(t *testing.T) {
	random := rand.New(rand.NewPCG(6, 6))
	word := func() string { return strconv.FormatUint(random.Uint64N(1<<30), 36) }
	var texts, patterns []string
	for range 20_000 {
		texts = append(texts, word())
	}
	for range 300 {
		patterns = append(patterns, `{"type": "string", "pattern": "^[^!]*`+word()[:3]+`"}`)
	}
	m := NewMatcher(mustCompile(t, `{"anyOf": [`+strings.Join(patterns, ",")+`]}`), NewVocabulary(texts, nil))
	require.True(t, m.AddText(`"`))
	m.Allowed(nil)
	assert.ErrorContains(t, m.Err(), "too many ways")
}

func TestFreeTextGoesOnUntilItsMarker(t *testing.T) {
	rule := UnlessItStarts(TextUntil{Marker: "<<a>", Then: Literal("!"), MayEnd: true}, "<b>")
	for text, want := range map[string]bool{
		"": true, "x<<<a>!": true, "x<<<a>?": false, "<<a>": false, " <b>": false, "<b": true, "x<b>": true,
	} {
		assert.Equal(t, want, produces(rule, text), text)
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
	tokenizer, err := tokenize.Open(testkit.Shared(b, "models/qwen3"))
	require.NoError(b, err)
	answer, err := tokenizer.Encode(usualAnswer, &tokenize.Options{Bare: true})
	require.NoError(b, err)
	start := time.Now()
	words := NewVocabulary(tokenizer.Spellings(), tokenizer.Ends())
	vocabulary := time.Since(start)
	start = time.Now()
	mustCompile(b, usualSchema)
	firstSchema := time.Since(start)
	steps := slices.Repeat([]time.Duration{time.Hour}, len(answer))
	for b.Loop() {
		m := NewMatcher(mustCompile(b, usualSchema), words)
		for i, token := range answer {
			start = time.Now()
			m.Allowed(nil)
			m.Add(token)
			steps[i] = min(steps[i], time.Since(start))
		}
		require.True(b, m.IsFinished())
	}
	slices.Sort(steps)
	b.ReportMetric(float64(steps[len(steps)/2].Microseconds()), "µs-median")
	b.ReportMetric(float64(steps[len(steps)-1].Microseconds()), "µs-worst")
	b.ReportMetric(float64(firstSchema.Microseconds())/1000, "ms-first-schema")
	b.ReportMetric(float64(vocabulary.Milliseconds()), "ms-vocabulary")
}
