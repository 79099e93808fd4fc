package tokenizer

import (
	"encoding/json"
	"fmt"
	"math"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/packmul/packmul/examples/internal/cases"
	"github.com/packmul/packmul/internal/testing/checkpoint"
	"github.com/packmul/packmul/internal/testing/testkit"
	"github.com/packmul/packmul/weights"
)

func TestPublishedTokenizers(t *testing.T) {
	cases.Each(t, []string{"bert", "llama2", "llama3", "qwen3", "qwen2", "llama-biased"}, func(t *testing.T, dir string, expected []cases.Line) {
		words, err := FromFolder(dir)
		require.NoError(t, err)
		for _, line := range expected {
			text, want, limit := line.Prompt, line.PromptIDs, math.MaxInt
			if line.Embedding != nil {
				text, want, limit = line.Text, line.IDs, 256
			}
			ids, err := words.EncodeUpTo(text, limit)
			require.NoError(t, err)
			assert.Equal(t, want, ids, text)
		}
	})
}

func fromGGUF(t testing.TB, change func(metadata map[string]checkpoint.Value)) (*GGUF, error) {
	g := checkpoint.Llama(checkpoint.LlamaShape{Blocks: 1, Width: 2, Hidden: 2, Heads: 1, KVHeads: 1, Vocabulary: 300})
	change(g.Metadata)
	file, err := weights.Open(testkit.Write(t, t.TempDir(), "m.gguf", g.Bytes()))
	require.NoError(t, err)
	defer func() { require.NoError(t, file.Close()) }()
	return FromGGUF(file)
}

func TestGGUFKeysMeanWhatTheyDoInLlamaCpp(t *testing.T) {
	const normal, unknown, control, userDefined int32 = 1, 2, 3, 4
	type keys = map[string]checkpoint.Value
	few := keys{
		"tokens":     checkpoint.List("<unk>", "<s>", "</s>", "▁", "a", "[x]", "<|im_end|>", "aa"),
		"token_type": checkpoint.List(unknown, control, control, normal, normal, userDefined, control, normal), "scores": nil,
	}
	for _, c := range []struct {
		changes []keys
		text    string
		want    []int
	}{
		// "bc" outscores "ab", then "▁a" forms, and the two join. é falls back to its bytes.
		{nil, "abc bé", []int{1, 266, 259, 261, 3 + 0xc3, 3 + 0xa9}},
		{[]keys{{"add_bos_token": checkpoint.One(false), "add_eos_token": checkpoint.One(true), "add_space_prefix": checkpoint.One(false)}}, "a", []int{260, 2}},
		{[]keys{few}, "aaa[x]a", []int{1, 3, 7, 4, 5, 3, 4}},
		{[]keys{few, {"add_space_prefix": checkpoint.One(false)}}, "🦙", []int{1, 0}},
		{[]keys{few, {"token_type": nil}}, "a", []int{1, 3, 4}},
	} {
		g, err := fromGGUF(t, func(metadata map[string]checkpoint.Value) {
			metadata[ggmlPrefix+"eot_token_id"] = checkpoint.One(uint32(4))
			for _, changes := range c.changes {
				for key, value := range changes {
					metadata[ggmlPrefix+key] = value
					if value == nil {
						delete(metadata, ggmlPrefix+key)
					}
				}
			}
		})
		require.NoError(t, err)
		ids, err := g.Encode(c.text)
		require.NoError(t, err)
		assert.Equal(t, c.want, ids, c.text)
		assert.Subset(t, g.Ends, []int{2, 4})
		assert.Equal(t, g.Size() == 8, slices.Contains(g.Ends, 6))
	}
}

func TestWhatCannotBeDoneExactlyIsRefusedByName(t *testing.T) {
	for _, c := range [][3]string{
		{`"BPE"`, `"Unigram"`, "Unigram"}, {`"NFC"`, `"Precompiled"`, "Precompiled"}, {`"Isolated"`, `"Removed"`, `"Split"`},
		{`"dropout":null`, `"dropout":0.1`, "dropout"}, {`"single_word":false`, `"single_word":true`, "single_word"},
		{`\\p{N}|`, `\\d|`, "pattern"}, {`\\p{N}|`, `(?<=a)b|`, "pattern"},
	} {
		_, err := FromFolder(cases.Changed(t, "qwen2", "tokenizer.json", c[0], c[1]))
		assert.ErrorContains(t, err, c[2])
	}
	words, err := FromFolder(cases.Dir(t, "qwen2"))
	require.NoError(t, err)
	_, err = words.Encode("a" + strings.Repeat("\u0301", 40))
	assert.ErrorContains(t, err, "combining marks")
}

// Merging is the only step that could be quadratic.
func TestMergingAsksAboutEachPairOnce(t *testing.T) {
	const n = 1 << 15
	asked := 0
	left := mergeAll(make([]symbol, n), func(left, right *symbol) (int, float64, bool) {
		asked++
		return left.id + 1, float64(left.id), left.id == right.id
	})
	assert.Len(t, left, 1)
	assert.Less(t, asked, 3*n)
}

func BenchmarkLongText(b *testing.B) {
	g, err := fromGGUF(b, func(map[string]checkpoint.Value) {})
	require.NoError(b, err)
	words, err := FromFolder(cases.Dir(b, "qwen2"))
	require.NoError(b, err)
	for name, t := range map[string]*Tokenizer{"scored": g.Tokenizer, "byte-level": words} {
		for _, kilobytes := range []int{30, 120, 480} {
			b.Run(fmt.Sprint(name, "/", kilobytes, "KB"), func(b *testing.B) {
				for text := strings.Repeat("abc ab bc ", 50*kilobytes) + strings.Repeat(" ", 500*kilobytes); b.Loop(); {
					_, err := t.Encode(text)
					require.NoError(b, err)
				}
			})
		}
	}
}

func FuzzRoundTrip(f *testing.F) {
	g, err := fromGGUF(f, func(map[string]checkpoint.Value) {})
	require.NoError(f, err)
	f.Add("abc  é\n\xff")
	f.Fuzz(func(t *testing.T, text string) {
		ids, err := g.Encode(text)
		require.NoError(t, err)
		var decoded strings.Builder
		for i, id := range ids[1:] {
			decoded.WriteString(g.Decode(id, i == 0))
		}
		require.Equal(t, strings.ReplaceAll(text, spaceMark, " "), decoded.String())
	})
}

func FuzzDescription(f *testing.F) {
	for _, name := range []string{"qwen2", "llama-biased", "bert-first-token"} {
		content, err := os.ReadFile(filepath.Join(cases.Dir(f, name), "tokenizer.json"))
		require.NoError(f, err)
		f.Add(content, "Once  upon <think> é")
	}
	f.Fuzz(func(t *testing.T, content []byte, text string) {
		var d description
		if json.Unmarshal(content, &d) != nil {
			return
		}
		if words, err := d.build(); err == nil {
			ids, _ := words.Encode(text)
			require.False(t, slices.ContainsFunc(ids, func(id int) bool { return id < 0 || id >= words.Size() }))
		}
	})
}

func TestCategoriesAreThoseOfTheReference(t *testing.T) {
	assert.True(t, isAccentToBERT(0x1734))
	assert.False(t, isAccentToBERT(0x1885))
	split, err := splitByPattern(llama3Pattern)
	require.NoError(t, err)
	assert.Equal(t, []string{" ", "\U00010D401"}, split(nil, " \U00010D401", true))
}
