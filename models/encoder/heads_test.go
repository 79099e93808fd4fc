package encoder

import (
	"context"
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/packmul/packmul/internal/testing/cases"
	"github.com/packmul/packmul/internal/testing/published"
	"github.com/packmul/packmul/internal/testing/testkit"
	"github.com/packmul/packmul/models/internal/tokenize"
)

type expectation struct {
	Texts, Labels  []string
	Entities       [][]Entity
	Answers        []Answer
	Scores, States [][]float32
}

func openHead(t testing.TB, name string) (m *Model, want expectation) {
	dir := cases.Dir(t, "heads/"+name)
	text, err := os.ReadFile(filepath.Join(dir, "expected.json"))
	require.NoError(t, err)
	require.NoError(t, json.Unmarshal(text, &want))
	return mustOpen(t, dir, nil), want
}

func assertEntities(t *testing.T, m *Model, texts []string, want [][]Entity) {
	got, err := m.Entities(t.Context(), texts)
	require.NoError(t, err)
	require.NotEmpty(t, slices.Concat(want...))
	for i, text := range texts {
		require.Len(t, got[i], len(want[i]), text)
		for j, e := range got[i] {
			assert.InDelta(t, want[i][j].Score, e.Score, 1e-4)
			e.Score = want[i][j].Score
			assert.Equal(t, want[i][j], e, text)
		}
	}
}

// assertAnswers takes a text, and then some questions.
func assertAnswers(t *testing.T, m *Model, texts []string, want []Answer) {
	for i, question := range texts[1:] {
		got, err := m.Answer(t.Context(), question, texts[0])
		require.NoError(t, err)
		assert.InDelta(t, want[i].Score, got.Score, 1e-4)
		got.Score = want[i].Score
		assert.Equal(t, want[i], got, question)
	}
}

func TestFixturesGiveTransformersEntitiesAndAnswers(t *testing.T) {
	for _, family := range []string{"bert", "roberta", "distilbert", "mpnet", "modernbert", "nomic_bert"} {
		t.Run(family, func(t *testing.T) {
			m, want := openHead(t, family+"-entities")
			assertEntities(t, m, want.Texts, want.Entities)
			_, err := m.Answer(t.Context(), "a", "a")
			assert.ErrorContains(t, err, "ForTokenClassification, has no head for answers")
			if family != "nomic_bert" {
				m, want = openHead(t, family+"-answers")
				assertAnswers(t, m, want.Texts, want.Answers)
			}
		})
	}
}

func TestFixturesGiveTransformersLabelsAndTokenVectors(t *testing.T) {
	m, want := openHead(t, "bert-entailment")
	for i, opts := range []*ZeroShotOptions{nil, {MultiLabel: true}} {
		got, err := m.ZeroShot(t.Context(), want.Texts, want.Labels, opts)
		require.NoError(t, err)
		assert.InDeltaSlice(t, want.Scores[i], got[0], 1e-5)
	}
	logits, err := m.ClassifyPairs(t.Context(), []Pair{{want.Texts[0], "This example is time."}})
	require.NoError(t, err)
	assert.InDelta(t, want.Scores[1][0], softmax([]float32{logits[0][2], logits[0][0]})[0], 1e-5)

	tokens, err := m.EmbedTokens(t.Context(), want.Texts)
	require.NoError(t, err)
	require.Len(t, tokens[0], len(want.States))
	for i, token := range tokens[0] {
		assert.InDeltaSlice(t, want.States[i], token.Vector, 1e-4)
	}
	assert.Equal(t, len(want.Texts[0]), tokens[0][len(want.States)-2].End)

	var cut []int
	ctx := OnTruncate(t.Context(), func(index int) { cut = append(cut, index) })
	_, err = m.ZeroShot(ctx, []string{"a", strings.Repeat("a ", 200)}, want.Labels, nil)
	require.NoError(t, err)
	assert.Equal(t, []int{1}, cut)
}

func TestAModelThatPointsAtItsFirstTokenFindsNoAnswer(t *testing.T) {
	located := tokenize.Located{Spans: []tokenize.Span{{Start: 0, End: 2}, {Start: 2, End: 4}}, Words: []int{0, 0}}
	windows := []window{{first: 0, end: 2, offset: 1}}
	assert.Zero(t, bestAnswer(located, windows, [][]float32{{5, 5, 0, 0, 1, 1}}).End)
	found := bestAnswer(located, windows, [][]float32{{0, 0, 0, 0, 1, 1}})
	assert.Equal(t, Answer{0, 4, found.Score}, found)
}

func TestCallsOfAllKindsShareABatchAndKeepTheirBits(t *testing.T) {
	t.Setenv("PACKMUL_BACKEND", "fallback")
	m, want := openHead(t, "bert-entities")
	texts := append(want.Texts, "", strings.Repeat(want.Texts[0]+" ", 30))
	all := func(ctx context.Context, kind int) string {
		switch kind % 3 {
		case 0:
			return fmt.Sprint(m.Entities(ctx, texts))
		case 1:
			return fmt.Sprint(m.Embed(ctx, texts))
		}
		return fmt.Sprint(m.EmbedTokens(ctx, texts))
	}
	alone := []string{all(t.Context(), 0), all(t.Context(), 1), all(t.Context(), 2)}
	results := make(chan bool)
	for kind := range 9 {
		go func() { results <- all(t.Context(), kind) == alone[kind%3] }()
	}
	for range 9 {
		assert.True(t, <-results)
	}
}

func TestPiecesFitTheModelAndCoverTheText(t *testing.T) {
	for _, name := range []string{"nomic-bert", "bert-reranker"} {
		m := mustOpen(t, cases.Dir(t, name), &Options{MaxTokens: 60})
		text := strings.Join(published.Texts(60), "\n\n") + "\xff" + strings.Repeat("a", 500)
		splitter := m.Splitter()
		pieces, err := splitter.Split(text)
		require.NoError(t, err)
		covered := 0
		for _, piece := range pieces {
			require.Equal(t, text[piece.Start:piece.End], piece.Text)
			require.Empty(t, strings.TrimSpace(text[covered:max(covered, piece.Start)]))
			covered = max(covered, piece.End)
			ids, err := m.Tokenizer().Encode(splitter.Prompt+piece.Text, nil)
			require.NoError(t, err)
			require.LessOrEqual(t, len(ids), 60)
		}
		assert.Equal(t, len(text), covered)
	}
}

func TestPiecesEndAtParagraphsAndSentencesAndOverlap(t *testing.T) {
	splitter := mustOpen(t, cases.Dir(t, "roberta"), nil).Splitter()
	splitter.MaxTokens, splitter.Overlap = 16, 0
	texts, err := splitter.SplitText("a a a. a a a a\r\n\r\na a. a a a a. a a a a a a a")
	require.NoError(t, err)
	assert.Equal(t, []string{"a a a. a a a a", "a a. a a a a.", "a a a a a a a"}, texts)
	splitter.Overlap = 3
	pieces, err := splitter.Split(strings.Repeat("a ", 20))
	require.NoError(t, err)
	assert.Equal(t, len("a a a"), pieces[0].End-pieces[1].Start)
	splitter.Overlap = 14
	_, err = splitter.Split("a")
	assert.ErrorContains(t, err, "Overlap")
}

const nameFinder = "dslim/bert-base-NER"

func TestPublishedModelFindsTransformersEntitiesAndEachNameOnce(t *testing.T) {
	dir := published.Fetch(t, nameFinder, nil)
	m := mustOpen(t, dir, nil)
	texts := append(published.Texts(12)[:8], "Åse Müller-Lüdenscheidt of Siemens flew from São Paulo 😀 to New York.")
	for i, text := range texts {
		texts[i] = fmt.Sprintf("%.300s", text)
	}
	assertEntities(t, m, texts, published.Ask[[][]Entity](t, "entities", dir, texts))

	// The windows are short, so that many names lie across their seams.
	m = mustOpen(t, dir, &Options{MaxTokens: 128})
	var long strings.Builder
	var want [][2]int
	random := rand.New(rand.NewPCG(1, 1))
	pick := func(from ...string) string { return from[random.IntN(len(from))] }
	for range 320 {
		long.WriteString(pick("Then ", "The next day, ", "After a long wait, ", "At noon the manager, ", "Later, "))
		name := pick("Mary", "Peter", "Susan", "David", "Laura") + " " + pick("Johnson", "Miller", "Brown", "Wilson")
		want = append(want, [2]int{long.Len(), long.Len() + len(name)})
		long.WriteString(name + pick(" said that the talks would go on. ", " left the meeting without a word. ",
			" told reporters that prices had fallen sharply. ", " scored twice in the second half. "))
	}
	found, err := m.Entities(t.Context(), []string{long.String()})
	require.NoError(t, err)
	var got [][2]int
	for _, e := range found[0] {
		got = append(got, [2]int{e.Start, e.End})
	}
	assert.Equal(t, want, got)
}

func TestPublishedModelGivesTransformersAnswers(t *testing.T) {
	dir := published.Fetch(t, "distilbert/distilbert-base-cased-distilled-squad", nil)
	m := mustOpen(t, dir, nil)
	text := "The café opened in 1921. " + strings.Repeat("It rains a lot, and the boats stay in. ", 120) +
		"The lighthouse is kept by Ingrid Halvorsen."
	texts := []string{text, "When did the café open?", "Who keeps the lighthouse?"}
	want := published.Ask[[]Answer](t, "answers", dir, texts)
	assertAnswers(t, m, texts, want)
	assert.Equal(t, "Ingrid Halvorsen", text[want[1].Start:want[1].End])
}

// BenchmarkLongText gives how much longer 10 MB take than 1 MB.
func BenchmarkLongText(b *testing.B) {
	m, want := openHead(b, "bert-entities")
	short := strings.Repeat(want.Texts[0]+" ", 1<<20/len(want.Texts[0]))
	long := strings.Repeat(short, 10)
	for name, work := range map[string]func(string) error{
		"split": func(text string) error {
			_, err := m.Splitter().Split(text)
			return err
		},
		"entities": func(text string) error {
			_, err := m.Entities(b.Context(), []string{text})
			return err
		},
	} {
		b.Run(name, func(b *testing.B) {
			seconds := func(text string) float64 {
				return testkit.Time(func() { require.NoError(b, work(text)) }).Seconds()
			}
			b.ReportMetric(seconds(long)/seconds(short), "×")
		})
	}
}
