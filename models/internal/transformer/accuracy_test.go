package transformer

import (
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"gonum.org/v1/gonum/floats"
	"gonum.org/v1/gonum/stat"

	"github.com/packmul/packmul/internal/testing/published"
	"github.com/packmul/packmul/internal/testing/testkit"
	"github.com/packmul/packmul/linear"
	"github.com/packmul/packmul/models/internal/checkpoint"
	"github.com/packmul/packmul/nn"
	"github.com/packmul/packmul/pool"
	"github.com/packmul/packmul/tensor"
)

var trainedModels = []string{
	"sentence-transformers/all-MiniLM-L6-v2", "HuggingFaceTB/SmolLM2-135M-Instruct", // all that -short takes
	"sentence-transformers/all-mpnet-base-v2", "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2",
	"intfloat/e5-small-v2", "cross-encoder/ms-marco-MiniLM-L6-v2", "FacebookAI/roberta-base",
	"answerdotai/ModernBERT-base", "distilbert/distilbert-base-uncased-finetuned-sst-2-english",
	"distilbert/distilbert-base-cased-distilled-squad", "dslim/bert-base-NER", "openai-community/gpt2",
	"HuggingFaceTB/SmolLM2-360M-Instruct", "HuggingFaceTB/SmolLM2-1.7B-Instruct", "HuggingFaceTB/SmolLM3-3B",
}

// A float16Layer rounds x and W to float16, and sums in float32.
type float16Layer struct{ *linear.Layer }

func (l float16Layer) ForwardWith(y, x tensor.Matrix, call linear.Call) error {
	return l.Layer.ForwardWith(y, x.Convert(tensor.Float16), call)
}

func inFloat16(t *testing.T, m *Model) *Layers {
	return m.Substitute(func(exact *linear.Layer, bias []float32, then linear.Activation) Layer {
		w := tensor.New(tensor.Float16, exact.Out(), exact.In())
		require.NoError(t, exact.ReadRows(w, 0))
		rounded, err := linear.New(w, bias, &linear.Options{Activation: then})
		require.NoError(t, err)
		t.Cleanup(func() { require.NoError(t, rounded.Close()) })
		return float16Layer{rounded}
	})
}

// mixedTexts returns one long text, and then prose, code and other languages in turn, up to so many tokens.
func mixedTexts(t *testing.T, dir string, context, tokens int) (texts [][]int) {
	c, err := checkpoint.Open(dir)
	require.NoError(t, err)
	words, err := c.Tokenizer()
	require.NoError(t, errors.Join(err, c.Close()))
	read := func(path string) string {
		content, err := os.ReadFile(filepath.Join(testkit.Root(t), path))
		require.NoError(t, err)
		return string(content)
	}
	prose, code := strings.Split(read("docs/pools.md")+read("docs/server.md"),
		"\n\n"), strings.Split(read("linear/linear.go"), "\n\n")
	others := published.Texts(200)[23:]
	add := func(text string, most int) {
		ids := words.EncodePlain(text)
		ids, _ = words.Surround(ids[:min(len(ids), most-4)])
		if len(ids) > 2 {
			texts = append(texts, ids)
			tokens -= len(ids)
		}
	}
	add(read("docs/tokenizer.md")+read("docs/hub.md"), min(context, tokens/5))
	for i := 0; tokens > 0; i++ {
		add(prose[i%len(prose)], 128)
		add(code[i%len(code)], 128)
		add(others[i%len(others)], 128)
	}
	return texts
}

// An outcome has a vector for each text of an encoder, or the log-probability of each token of a decoder's texts.
type outcome struct {
	results   [][]float64
	likeliest []int
}

func outcomeOf(t *testing.T, pass *Pass, texts [][]int) (o outcome) {
	for _, tokens := range texts {
		rows, err := pass.Run([]Sequence{{Tokens: tokens, To: len(tokens)}}, pool.Default())
		require.NoError(t, err)
		if pass.head == nil {
			mean := make([]float64, rows.Cols())
			for i, value := range tensor.Data[float32](rows) {
				mean[i%len(mean)] += float64(value)
			}
			o.results = append(o.results, floats.ScaleTo(mean, 1/floats.Norm(mean, 2), mean))
			continue
		}
		likeliest := make([]int, len(tokens))
		require.NoError(t, errors.Join(nn.LogSoftmax(rows, rows, nil), nn.TopK(likeliest, rows, 1, nil)))
		o.likeliest = append(o.likeliest, likeliest...)
		for i, next := range tokens[1:] {
			o.results = append(o.results, []float64{float64(rows.At(i, next))})
		}
	}
	return o
}

// meanError also logs the worst, and how often the greedy token stays.
func (o outcome) meanError(t *testing.T, name string, exact outcome) float64 {
	var distances []float64
	for i, want := range exact.results {
		distances = append(distances, floats.Distance(want, o.results[i], 2))
	}
	t.Logf("%s: mean %.1e, worst %.1e", name, stat.Mean(distances, nil), slices.Max(distances))
	changed := 0
	for i, token := range exact.likeliest {
		if token != o.likeliest[i] {
			changed++
		}
	}
	if len(exact.likeliest) > 0 {
		t.Logf("%s: %d of %d greedy tokens change", name, changed, len(exact.likeliest))
	}
	return stat.Mean(distances, nil)
}

func TestPublishedModelsLoseAsLittleUnderInt16MathAsInFloat16(t *testing.T) {
	published.NeedPython(t)
	testkit.NeedInt16Math(t)
	names, tokens := trainedModels, 5000
	if testing.Short() {
		names, tokens = names[:2], 1500
	}
	for _, name := range names {
		t.Run(name, func(t *testing.T) {
			dir := published.Fetch(t, name, nil)
			m := loadFrom(t, dir, checkpoint.Options{})
			texts := mixedTexts(t, dir, m.Context, tokens)
			exact, means := outcomeOf(t, &Pass{Model: m}, texts), map[string]float64{}
			ways := map[string]linear.Options{"Int16Math": {Int16Math: true}, "BF16Math": {BF16Math: true},
				"float16": {}}
			for way, opts := range ways {
				t.Run(way, func(t *testing.T) { // which frees each before the next
					pass := Pass{Model: m}
					if way == "float16" {
						pass.StandIns = inFloat16(t, m)
					} else {
						pass.Model = loadFrom(t, dir, checkpoint.Options{Layers: opts})
					}
					means[way] = outcomeOf(t, &pass, texts).meanError(t, way, exact)
				})
			}
			assert.Positive(t, means["Int16Math"])
			assert.Less(t, means["BF16Math"], 30*means["float16"])
			assert.Less(t, means["float16"], 0.01)
			assert.LessOrEqual(t, means["Int16Math"], 1.5*means["float16"])
		})
	}
}
