package decoder

import (
	"encoding/json"
	"math"
	"math/rand/v2"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/packmul/packmul/internal/testing/cases"
	"github.com/packmul/packmul/internal/testing/published"
	"github.com/packmul/packmul/internal/testing/schemas"
	"github.com/packmul/packmul/internal/testing/testkit"
	"github.com/packmul/packmul/models/internal/budget"
	"github.com/packmul/packmul/models/internal/speculate/speculatetest"
)

// closers makes a model with random weights likelier to end its strings, numbers and lists.
func closers(m *Model) map[int]float32 {
	bias := map[int]float32{}
	for token, text := range m.words.Spellings() {
		if token < m.weights.Vocabulary && len(text) == 1 && strings.Contains(`"]},`, text) {
			bias[token] = 4
		}
	}
	return bias
}

func randomSchemaRequest(seed int, bias map[int]float32) Request {
	return Request{
		Prompt: "a", Schema: schemas.Random(rand.New(rand.NewPCG(uint64(seed), 0))), LogitBias: bias,
		MaxTokens: 100, Sampling: &Sampling{Temperature: 2}, Seed: uint64(seed) + 1,
	}
}

func TestAnswersToRandomSchemasAreValid(t *testing.T) {
	requests := 700 // of which over 2,000 in all are finished
	if testing.Short() {
		requests = 30
	}
	// These have byte-level BPE and SentencePiece, from folders and from GGUF files.
	for _, name := range []string{"qwen2-window", "qwen3-gguf", "llama3-gguf", "llama2"} {
		t.Run(name, func(t *testing.T) {
			t.Setenv("PACKMUL_BACKEND", "fallback")
			m := mustOpen(t, cases.Dir(t, name), nil)
			bias := closers(m)
			results, errs := make([]Result, requests), make([]error, requests)
			inParallel(16, requests, func(i int) {
				results[i], errs[i] = m.Generate(t.Context(), randomSchemaRequest(i, bias))
			})
			finished := 0
			for i, result := range results {
				if errs[i] != nil {
					require.ErrorContains(t, errs[i], "nothing satisfies")
				} else if result.Ending == EndToken {
					schemas.Validate(t, randomSchemaRequest(i, nil).Schema, result.Text)
					finished++
				}
			}
			t.Log(finished, "answers were finished")
			assert.Greater(t, finished, requests*72/100)
		})
	}
}

func TestAnAnswerUnderASchemaIsTheSameBitsAmongOthersAndWithGuesses(t *testing.T) {
	t.Setenv("PACKMUL_BACKEND", "fallback")
	dir := cases.Dir(t, "qwen2-window")
	alone := mustOpen(t, dir, &Options{NoSpeculation: true})
	bias := closers(alone)
	for _, draft := range []string{"", dir} {
		busy := mustOpen(t, dir, &Options{Draft: draft})
		busy.runner.Planner.Prices = speculatetest.FreeGuesses{}
		var accepted atomic.Int64
		inParallel(4, 40, func(i int) {
			want, wantErr := alone.Generate(t.Context(), randomSchemaRequest(i, bias))
			got, err := busy.Generate(t.Context(), randomSchemaRequest(i, bias))
			assert.Equal(t, wantErr, err)
			assert.Equal(t, want.IDs, got.IDs)
			assert.Equal(t, want.LogProbs, got.LogProbs)
			accepted.Add(int64(got.Accepted))
		})
		assert.Positive(t, accepted.Load())
	}
}

func TestAnAnswerIsOneOfItsChoicesOrSaysThatItWasCut(t *testing.T) {
	m := mustOpen(t, cases.Dir(t, "qwen2-window"), nil)
	for _, choices := range [][]string{{"yes", "no", "not at all", "東京"}, {" a", "a", "a\n"}} {
		seen := map[string]bool{}
		for seed := range uint64(60) {
			result := mustGenerate(t, m, Request{
				Prompt:   "a",
				Choices:  choices,
				Sampling: &Sampling{Temperature: 9},
				Seed:     seed + 1,
			})
			require.Contains(t, choices, result.Text)
			require.Equal(t, EndToken, result.Ending)
			seen[result.Text] = true
		}
		assert.Greater(t, len(seen), 1)
	}
	cut := mustGenerate(t, m, Request{Prompt: "a", Choices: []string{"a long, long answer"}, MaxTokens: 2})
	assert.Equal(t, TokenLimit, cut.Ending)

	turns := []Message{{Role: "user", Content: "a"}, {Role: "assistant", Content: "not"}}
	rest := mustGenerate(t, m, Request{Messages: turns, Continue: true, Choices: []string{"yes", "not at all"}})
	assert.Equal(t, " at all", rest.Text)
}

func TestGenerateAsFillsAValue(t *testing.T) {
	type visit struct {
		Nights uint8     `json:"nights"`
		Start  time.Time `json:"start"`
		IsPaid bool      `json:"paid"`
	}
	m := mustOpen(t, cases.Dir(t, "qwen2-window"), nil)
	for seed := range uint64(10) {
		got, err := GenerateAs[visit](t.Context(), m, Request{
			Prompt:   "a",
			Sampling: &Sampling{Temperature: 2},
			Seed:     seed + 1,
		})
		require.NoError(t, err)
		assert.False(t, got.Start.IsZero())
	}
	_, err := GenerateAs[visit](t.Context(), m, Request{Prompt: "a", MaxTokens: 3})
	assert.ErrorContains(t, err, "cut short")
}

func TestScoreGivesWhatGenerateReports(t *testing.T) {
	t.Setenv("PACKMUL_BACKEND", "fallback")
	m := mustOpen(t, cases.Dir(t, "qwen2-window"), nil)
	texts := []string{"yes", "", strings.Repeat("it rains all day ", 5), "no"}
	for _, r := range []Request{{Prompt: "Is it"}, {Messages: []Message{{Role: "user", Content: "Is it?"}}}} {
		before := m.Info().Operations
		scores, err := m.Score(t.Context(), r, texts)
		require.NoError(t, err)
		require.Greater(t, m.Info().Operations, before)
		prompt, err := m.promptOf(t.Context(), r, budget.New(t.Context()))
		require.NoError(t, err)
		for i, text := range texts {
			tokens, err := m.tokensAfter(t.Context(), text, r.Prompt != "")
			require.NoError(t, err)
			require.Len(t, scores[i], len(tokens))
			for place, token := range tokens {
				step := mustGenerate(t, m, Request{
					PromptIDs: append(prompt.IDs[:len(prompt.IDs):len(prompt.IDs)], tokens[:place]...),
					LogitBias: map[int]float32{token: 1000}, MaxTokens: 1, Sampling: greedy,
				})
				require.Equal(t, step.LogProbs[0], scores[i][place], "%q, token %d", text, place)
			}
		}
	}
}

func TestPenaltiesABiasAndTheLikeliestTokens(t *testing.T) {
	m := mustOpen(t, cases.Dir(t, "qwen2-window"), nil)
	r := Request{Prompt: "a", MaxTokens: 30, Sampling: greedy, IgnoreEnd: true, TopLogProbs: 3}
	var first Token
	for token, err := range m.Stream(t.Context(), r) {
		require.NoError(t, err)
		top := token.TopLogProbs()
		require.Len(t, top, 3)
		assert.Equal(t, Candidate{token.ID, token.LogProb}, top[0])
		assert.GreaterOrEqual(t, top[1].LogProb, top[2].LogProb)
		if first == (Token{}) {
			first = token
		}
	}
	r.LogitBias = map[int]float32{first.ID: float32(math.Inf(-1))}
	assert.Equal(t, first.TopLogProbs()[1].ID, mustGenerate(t, m, r).IDs[0])

	r.LogitBias = map[int]float32{9: 150}
	for sampling, want := range map[Sampling]int{
		{}: 30, {PresencePenalty: 100}: 30, {FrequencyPenalty: 100}: 2, {PresencePenalty: 200}: 1,
	} {
		r.Sampling = &sampling
		count := 0
		for _, token := range mustGenerate(t, m, r).IDs {
			if token == 9 {
				count++
			}
		}
		assert.Equal(t, want, count, "%+v", sampling)
	}
}

func TestBadRulesAreRefusedAtOnce(t *testing.T) {
	m := mustOpen(t, cases.Dir(t, "qwen2-window"), nil)
	turn := []Message{{Role: "user", Content: "a"}}
	for want, r := range map[string]Request{
		"uniqueItems":     {Prompt: "a", Schema: json.RawMessage(`{"uniqueItems": true}`)},
		"only one of":     {Schema: json.RawMessage("true"), Choices: []string{"a"}},
		"Choices, each":   {Choices: []string{""}},
		"takes no Stop":   {Choices: []string{"a"}, Stop: []string{"a"}},
		"needs Messages":  {Tools: []Tool{{Name: "a"}}},
		"name of its own": {Messages: turn, Tools: []Tool{{Name: "a"}, {Name: "a"}}},
		`tool "a"`: {Messages: turn, Tools: []Tool{
			{Name: "a", Parameters: json.RawMessage(`{"type": "null"}`)},
		}},
		"last message must": {Messages: turn, Continue: true},
		"other fields":      {Messages: turn, Variables: map[string]any{"messages": 1}},
		"LogitBias":         {LogitBias: map[int]float32{1 << 30: 1}},
		"TopLogProbs":       {TopLogProbs: -1},
	} {
		_, err := m.Generate(t.Context(), r)
		assert.ErrorContains(t, err, want)
	}
}

func TestPublishedModelCallsAToolAndAnswersFromItsResult(t *testing.T) {
	if testing.Short() {
		t.Skip("this needs a model of 3.4 GB")
	}
	m := mustOpen(t, published.Fetch(t, "HuggingFaceTB/SmolLM2-1.7B-Instruct", nil), nil)
	parameters, err := SchemaFor[struct {
		City string `json:"city" jsonschema:"the name of a city"`
	}]()
	require.NoError(t, err)
	r := ask("What is the temperature in Oslo now?", 60)
	r.Tools = []Tool{
		{Name: "get_temperature", Description: "Returns a city's temperature now.", Parameters: parameters},
	}
	first := mustGenerate(t, m, r)
	require.Len(t, first.ToolCalls, 1, first.Text)
	assert.JSONEq(t, `{"city": "Oslo"}`, string(first.ToolCalls[0].Arguments))

	result := Message{Role: "tool", Content: `{"celsius": 17}`, ToolCallID: first.ToolCalls[0].ID}
	r.Messages = append(r.Messages, first.Message(), result)
	second := mustGenerate(t, m, r)
	assert.Empty(t, second.ToolCalls)
	assert.Contains(t, second.Text, "17")
	t.Log(second.Text)
}

// BenchmarkJSON gives the tokens a second of answers under a schema, as a multiple of those of free text.
func BenchmarkJSON(b *testing.B) {
	m := openPublished(b, smolLM, nil)
	type person struct {
		FullName    string `json:"full_name"`
		YearOfBirth uint16 `json:"year_of_birth"`
		Occupation  string `json:"occupation"`
		IsFictional bool   `json:"is_fictional"`
	}
	free := ask("Describe a lighthouse keeper.", 40)
	held := free
	var err error
	held.Schema, err = SchemaFor[person]()
	require.NoError(b, err)
	free.MaxTokens = len(mustGenerate(b, m, held).IDs)
	run := func(r Request) func() { return func() { mustGenerate(b, m, r) } }
	b.ReportMetric(testkit.TimeRatio(b, run(free), run(held)), "×")
}
