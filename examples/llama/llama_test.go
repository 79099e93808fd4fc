package main

import (
	"io"
	"math"
	"math/cmplx"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"gonum.org/v1/gonum/floats"

	"github.com/packmul/packmul/internal/files/atomicfile"
	"github.com/packmul/packmul/internal/testing/checkpoint"
	"github.com/packmul/packmul/internal/testing/measure"
	"github.com/packmul/packmul/internal/testing/testkit"
	"github.com/packmul/packmul/linear"
	"github.com/packmul/packmul/pool"
	"github.com/packmul/packmul/tensor"
	"github.com/packmul/packmul/weights"
)

var small = checkpoint.LlamaShape{Blocks: 2, Width: 24, Hidden: 40, Heads: 6, KVHeads: 2, Vocabulary: 300, Type: tensor.Float16}

func save(t testing.TB, g checkpoint.GGUF) string {
	path := filepath.Join(t.TempDir(), "model.gguf")
	require.NoError(t, atomicfile.Write(path, g.Write))
	return path
}

func load(t testing.TB, shape checkpoint.LlamaShape) (*model, *weights.File) {
	file, err := weights.Open(save(t, checkpoint.Llama(shape)))
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, file.Close()) })
	c, err := readConfig(file)
	require.NoError(t, err)
	m, err := loadModel(file, c, linear.Options{Pool: testkit.Pool(t, pool.Options{}), BatchPool: testkit.Pool(t, pool.Options{})}, io.Discard)
	require.NoError(t, err)
	t.Cleanup(m.close)
	return m, file
}

func llama(args ...string) (stdout, stderr string, err error) {
	var out, log strings.Builder
	err = run(args, &out, &log)
	return out.String(), log.String(), err
}

func TestOnceUponATime(t *testing.T) {
	want, err := os.ReadFile(testkit.Shared(t, "stories/once-upon-a-time.txt"))
	require.NoError(t, err)
	got, log, err := llama("-model", testkit.Shared(t, "stories/stories260K-f32.gguf"), "-prompt", "Once upon a time", "-n", "196", "-ctx", "512")
	require.NoError(t, err)
	assert.Equal(t, string(want), got)
	t.Log(log)
}

// reference is the model as textbooks give it, in float64, one token at a time.
func reference(t *testing.T, file *weights.File, c *config, tokens []int) []float64 {
	apply := func(name string, x []float64) (y []float64) {
		w, err := file.Matrix(name)
		require.NoError(t, err)
		y = make([]float64, w.Rows())
		for i, v := range tensor.Data[float32](w.Convert(tensor.Float32)) {
			y[i/len(x)] += float64(v) * x[i%len(x)]
		}
		return y
	}
	norm := func(name string, x []float64) (y []float64) {
		gain, err := file.Vector(name)
		require.NoError(t, err)
		for i, v := range x {
			y = append(y, v*float64(gain[i])/math.Sqrt(floats.Dot(x, x)/float64(len(x))+c.epsilon))
		}
		return y
	}
	rope := func(x []float64, position int) []float64 {
		for i := 0; i < len(x); i += 2 {
			z := complex(x[i], x[i+1]) * cmplx.Rect(1, float64(position)/math.Pow(10000, float64(i%c.headSize)/float64(c.headSize)))
			x[i], x[i+1] = real(z), imag(z)
		}
		return x
	}
	embedding, err := file.Matrix(embeddingName)
	require.NoError(t, err)

	var x []float64
	keys, values := make([][][]float64, c.blocks), make([][][]float64, c.blocks)
	for position, token := range tokens {
		x = embedding.Slice(token, token+1, 0, c.width).ToMat().RawRowView(0)
		for b := range c.blocks {
			h := norm(blockTensor(b, "attn_norm"), x)
			q, mixed := rope(apply(blockTensor(b, "attn_q"), h), position), make([]float64, c.width)
			keys[b], values[b] = append(keys[b], rope(apply(blockTensor(b, "attn_k"), h), position)), append(values[b], apply(blockTensor(b, "attn_v"), h))
			for head := range c.heads {
				of := func(v []float64, head int) []float64 { return v[head*c.headSize:][:c.headSize] }
				shared, total := head/(c.heads/c.kvHeads), 0.0
				for p, key := range keys[b] {
					weight := math.Exp(floats.Dot(of(q, head), of(key, shared)) / math.Sqrt(float64(c.headSize)))
					floats.AddScaled(of(mixed, head), weight, of(values[b][p], shared))
					total += weight
				}
				floats.Scale(1/total, of(mixed, head))
			}
			floats.Add(x, apply(blockTensor(b, "attn_output"), mixed))
			h = norm(blockTensor(b, "ffn_norm"), x)
			up := apply(blockTensor(b, "ffn_up"), h)
			for i, g := range apply(blockTensor(b, "ffn_gate"), h) {
				up[i] *= g / (1 + math.Exp(-g))
			}
			floats.Add(x, apply(blockTensor(b, "ffn_down"), up))
		}
	}
	return apply("output.weight", norm("output_norm.weight", x))
}

func TestLogitsMatchAPlainLlamaHoweverTokensAreBatched(t *testing.T) {
	m, file := load(t, small)
	tokens := make([]int, 2*pageTokens+9)
	for i := range tokens {
		tokens[i] = i * 37 % small.Vocabulary
	}
	want := reference(t, file, m.config, tokens)
	for _, size := range []int{1, 50, pageTokens, len(tokens)} {
		s := newSequence(m)
		for batch := range slices.Chunk(tokens, size) {
			require.NoError(t, s.feed(batch))
		}
		require.InDeltaSlice(t, want, s.logits, 1e-4, "in batches of %d", size)
	}
}

func TestDecay(t *testing.T) {
	for x := float32(0); x <= 63; x += 0.0013 {
		require.InEpsilon(t, math.Exp(-float64(x)), decay(x), 3e-7)
	}
}

func TestSoftmaxKeepsNaNAndSurvivesDistantScores(t *testing.T) {
	scores := []float32{1e30, -1e30, float32(math.Inf(-1)), 1e30}
	require.InDelta(t, 2, exponentiate(scores), 1e-20)
	require.InDeltaSlice(t, []float32{1, 0, 0, 1}, scores, 1e-20)
	require.True(t, math.IsNaN(float64(exponentiate([]float32{1, float32(math.NaN()), 2}))))
}

func smallVocabulary(t testing.TB) *vocabulary {
	_, file := load(t, small)
	v, err := readVocabulary(file, small.Vocabulary)
	require.NoError(t, err)
	return v
}

func TestEncode(t *testing.T) {
	// "bc" outscores "ab", then "▁a" forms, and the two join. é falls back to its bytes.
	tokens, err := smallVocabulary(t).encode("abc bé", 10)
	require.NoError(t, err)
	assert.Equal(t, []int{1, 266, 259, 261, 3 + 0xc3, 3 + 0xa9}, tokens)
}

func FuzzEncode(f *testing.F) {
	v := smallVocabulary(f)
	f.Add("abc  é\n\xff")
	f.Fuzz(func(t *testing.T, text string) {
		tokens, err := v.encode(text, 1000)
		if err != nil {
			return
		}
		var decoded strings.Builder
		for i, token := range tokens[1:] {
			decoded.WriteString(v.decode(token, i == 0))
		}
		require.Equal(t, strings.ReplaceAll(text, spaceMark, " "), decoded.String())
	})
}

func TestOutputStaysText(t *testing.T) {
	var out strings.Builder
	w := textWriter{to: &out}
	for _, piece := range []string{"\xc3", "\xa9\x1b[2J", "\xc2", "\x9b\n"} {
		require.NoError(t, w.write(piece))
	}
	assert.Equal(t, `é\x1b[2J\u009b`+"\n", out.String())
}

func TestSamplingAndLimits(t *testing.T) {
	path := save(t, checkpoint.Llama(small))
	text := func(flags string) string {
		out, _, err := llama(append(strings.Fields("-prompt abc -n 20 "+flags), "-model", path)...)
		require.NoError(t, err)
		return out
	}
	assert.Equal(t, text("-temp 1 -seed 1"), text("-temp 1 -seed 1 -cpu-strict 1 -threads 1 -threads-batch 1 -reserve -poll 0 -prio low"))
	assert.NotEqual(t, text("-temp 1 -seed 1"), text("-temp 1 -seed 2"))
	assert.Equal(t, "abc\n", text("-n 0"))

	_, log, err := llama("-model", path, "-ctx", "4", "-n", "-1")
	require.NoError(t, err)
	assert.Contains(t, log, "context of 4 tokens is full")
	_, _, err = llama("-model", path, "-ctx", "4", "-prompt", "zzzzz")
	require.ErrorContains(t, err, "raise -ctx")
}

func TestModelsThatCannotRunAreRefusedByName(t *testing.T) {
	set := func(key string, value checkpoint.Value) func(*checkpoint.GGUF) {
		return func(g *checkpoint.GGUF) { g.Metadata[key] = value }
	}
	for want, change := range map[string]func(*checkpoint.GGUF){
		`"qwen2"`:               set("general.architecture", checkpoint.One("qwen2")),
		`"gpt2"`:                set("tokenizer.ggml.model", checkpoint.One("gpt2")),
		`"yarn"`:                set("llama.rope.scaling.type", checkpoint.One("yarn")),
		"mixture of experts":    set("llama.expert_count", checkpoint.One(uint32(8))),
		"head_count is 0":       set("llama.attention.head_count", checkpoint.One(uint32(0))),
		"4 KV heads":            set("llama.attention.head_count_kv", checkpoint.One(uint32(4))),
		"sizes give":            set("llama.feed_forward_length", checkpoint.One(uint32(41))),
		"1 scores":              set("tokenizer.ggml.scores", checkpoint.List[float32](0)),
		`"Q8_0"`:                func(g *checkpoint.GGUF) { g.Tensors[2].Type = "Q8_0" },
		`"rope_freqs.weight"`:   func(g *checkpoint.GGUF) { g.Tensors[2].Name = "rope_freqs.weight" },
		`"blk.1.ffn_down.weigh`: func(g *checkpoint.GGUF) { g.Tensors = g.Tensors[:len(g.Tensors)-1] },
	} {
		g := checkpoint.Llama(small)
		change(&g)
		out, _, err := llama("-model", save(t, g))
		require.ErrorContains(t, err, want)
		assert.Empty(t, out)
	}
}

// BenchmarkTinyLlama measures the hardware's limits before and after each run.
func BenchmarkTinyLlama(b *testing.B) {
	m, _ := load(b, checkpoint.TinyLlama)
	limits, err := measure.NewLimits()
	require.NoError(b, err)
	if limits == nil {
		b.Skip("there is no assembly to measure the limits with")
	}
	defer limits.Close()
	for _, test := range []speedTest{pp512, tg128} {
		b.Run(test.name, func(b *testing.B) {
			flops, bytes := test.work(m)
			var rates, ofPeak, ofReads []float64
			for b.Loop() {
				var peaks, reads []float64
				probe := func() {
					for range 5 {
						gflops, gbps, err := limits.Measure(test.pool(m))
						require.NoError(b, err)
						peaks, reads = append(peaks, gflops), append(reads, gbps)
					}
				}
				probe()
				took, err := test.time(m)
				require.NoError(b, err)
				probe()
				rates = append(rates, float64(test.tokens)/took.Seconds())
				ofPeak, ofReads = append(ofPeak, flops/float64(took)/measure.Median(peaks)), append(ofReads, bytes/float64(took)/measure.Median(reads))
			}
			b.ReportMetric(measure.Median(rates), "t/s")
			b.ReportMetric(100*measure.Median(ofPeak), "%-of-FMA-peak")
			b.ReportMetric(100*measure.Median(ofReads), "%-of-reads")
		})
	}
}
