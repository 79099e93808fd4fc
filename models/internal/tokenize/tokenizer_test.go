package tokenize

import (
	"math/rand/v2"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/text/unicode/norm"

	"github.com/packmul/packmul/internal/testing/cases"
	"github.com/packmul/packmul/internal/testing/checkpoint"
	"github.com/packmul/packmul/internal/testing/testkit"
)

func mustOpen(t testing.TB, path string) *Tokenizer {
	words, err := Open(path)
	require.NoError(t, err)
	return words
}

func mustEncode(t testing.TB, words *Tokenizer, text string, opts *Options) []int {
	ids, err := words.Encode(text, opts)
	require.NoError(t, err)
	return ids
}

func TestRecordedIDs(t *testing.T) {
	cases.Each(t, []string{"bert", "llama2", "llama3", "qwen3", "qwen2", "llama-biased"},
		func(t *testing.T, dir string, expected []cases.Line) {
			words := mustOpen(t, dir)
			for _, line := range expected {
				text, want, limit := line.Prompt, line.PromptIDs, 0
				if line.Embedding != nil {
					text, want, limit = line.Text, line.IDs, 256
				}
				assert.Equal(t, want, mustEncode(t, words, text, &Options{MaxTokens: limit}), text)
			}
		})
}

func fromGGUF(t testing.TB, change func(metadata map[string]checkpoint.Value)) (*Tokenizer, error) {
	g := checkpoint.Llama(checkpoint.LlamaShape{Blocks: 1, Width: 2, Hidden: 2, Heads: 1, KVHeads: 1, Vocabulary: 300})
	change(g.Metadata)
	return Open(testkit.Write(t, t.TempDir(), "model", g.Bytes()))
}

func TestGGUFKeysMeanWhatTheyDoInLlamaCpp(t *testing.T) {
	const normal, unknown, control, userDefined int32 = 1, 2, 3, 4
	type keys = map[string]checkpoint.Value
	few := keys{
		"tokens":     checkpoint.List("<unk>", "<s>", "</s>", "▁", "a", "[x]", "<|im_end|>", "aa"),
		"token_type": checkpoint.List(unknown, control, control, normal, normal, userDefined, control, normal),
		"scores":     nil,
	}
	for _, c := range []struct {
		changes []keys
		text    string
		want    []int
	}{
		// "bc" outscores "ab", then "▁a" forms, and the two join. é falls back to its bytes.
		{nil, "abc bé", []int{1, 266, 259, 261, 3 + 0xc3, 3 + 0xa9}},
		{
			[]keys{{"add_bos_token": checkpoint.One(false),
				"add_eos_token": checkpoint.One(true), "add_space_prefix": checkpoint.One(false)}}, "a", []int{260, 2},
		},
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
		assert.Equal(t, c.want, mustEncode(t, g, c.text, nil), c.text)
		assert.Subset(t, g.Ends(), []int{2, 4})
		assert.Equal(t, g.Size() == 8, slices.Contains(g.Ends(), 6))
		assert.Equal(t, g.Size() == 8, slices.Contains(mustEncode(t, g, "a<|im_end|>", nil), 6))
		assert.NotContains(t, mustEncode(t, g, "a<|im_end|>", &Options{SpecialAsText: true}), 6)
	}
}

func TestWhatCannotBeDoneExactlyIsRefusedByName(t *testing.T) {
	for _, c := range [][3]string{
		{`"BPE"`, `"WordLevel"`, "WordLevel"}, {`"NFC"`, `"Precompiled"`, "precompiled_charsmap"},
		{`"NFC"`, `"Nmt"`, "Nmt"}, {`"Isolated"`, `"Contiguous"`, `"Split"`},
		{`"dropout":null`, `"dropout":0.1`, "dropout"}, {`\\p{N}|`, `\\d|`, "pattern"},
		{`\\p{N}|`, `(?<=a)b|`, "pattern"}, {`"vocab":{`, `"vocab":{"x":-1,`, "an id below"},
	} {
		_, err := Open(filepath.Join(cases.Changed(t, "qwen2", "tokenizer.json", c[0], c[1]), "tokenizer.json"))
		assert.ErrorContains(t, err, c[2])
	}
	for content, want := range map[string]string{
		`{"tokenizer_class": "CamembertTokenizer"}`:  "CamembertTokenizer",
		"version https://git-lfs.github.com/spec/v1": "Git LFS pointer",
	} {
		_, err := Open(withConfig(t, "llama-biased", content))
		assert.ErrorContains(t, err, want)
	}
	_, err := Open(t.TempDir())
	assert.ErrorContains(t, err, "no tokenizer.json")
	_, err = new(Tokenizer).Encode("a", nil)
	assert.ErrorContains(t, err, "tokenizer.Open")
}

func withConfig(t *testing.T, name, content string) string {
	dir := cases.Copy(t, name)
	testkit.Write(t, dir, "tokenizer_config.json", []byte(content))
	return dir
}

// The wanted ids are transformers'.
func TestTheFoldersSettingsAreFollowed(t *testing.T) {
	llama := mustOpen(t, withConfig(t, "llama2", `{"tokenizer_class": "LlamaTokenizer", "legacy": false}`))
	assert.Equal(t, []int{1, 264, 2, 28726}, mustEncode(t, llama, "a</s>b", nil))

	cased := mustOpen(t, withConfig(t, "bert", `{"tokenizer_class": "BertTokenizer", "do_lower_case": false}`))
	assert.Equal(t, []int{101, 100, 1999, 100, 102}, mustEncode(t, cased, "Rain in Oslo", nil))

	llama3 := mustOpen(t, cases.Dir(t, "llama3"))
	assert.Equal(t, []int{128000, 13347}, mustEncode(t, llama3, "<|begin_of_text|>Hi", &Options{Bare: true}))
	assert.False(t, slices.ContainsFunc(mustEncode(t, llama3, "<|eot_id|>", &Options{Bare: true, SpecialAsText: true}),
		llama3.IsSpecial))
}

// describe returns a tokenizer from the members of a tokenizer.json.
func describe(t *testing.T, members string) *Tokenizer {
	return mustOpen(t, testkit.Write(t, t.TempDir(), "tokenizer.json", []byte("{"+members+"}")))
}

const smallUnigram = `"added_tokens": [{"id": 0, "content": "<s>", "special": true},
		{"id": 1, "content": "</s>", "special": true}],
	"pre_tokenizer": {"type": "Metaspace", "replacement": "▁"}, "decoder": {"type": "Metaspace", "replacement": "▁"},
	"post_processor": {"type": "RobertaProcessing", "cls": ["<s>", 0], "sep": ["</s>", 1]},
	"model": {"unk_id": 2, "vocab": [["<s>", 0], ["</s>", 0], ["<unk>", 0], ["▁", -2],
		["a", -3], ["b", -3], ["▁a", -4], ["ab", -1], ["▁▁", -1]]}`

func TestUnigramTakesTheBestSum(t *testing.T) {
	words := describe(t, smallUnigram)
	for range 2 { // splitting must not change the tokenizer
		assert.Equal(t, []int{0, 3, 7, 3, 3, 6, 2, 5, 1}, mustEncode(t, words, "ab   aéèb", nil))
	}
	assert.Equal(t, []int{3, 2}, mustEncode(t, words, "</s>", &Options{Bare: true, SpecialAsText: true}))
	text, err := words.Decode([]int{3, 7, 6, 1})
	require.NoError(t, err)
	assert.Equal(t, "ab a</s>", text)
}

func TestPairsCutTheLongerTextFirst(t *testing.T) {
	words := describe(t, smallUnigram)
	for limit, want := range map[int][]int{
		0: {0, 6, 6, 6, 6, 1, 1, 3, 5, 1},
		9: {0, 6, 6, 6, 1, 1, 3, 5, 1},
		7: {0, 6, 6, 1, 1, 3, 1},
		4: {0, 1, 1, 1},
	} {
		ids, types, err := words.EncodePair("a a a a", "b", &Options{MaxTokens: limit})
		require.NoError(t, err)
		assert.Equal(t, want, ids)
		assert.Equal(t, make([]int, len(ids)), types)
	}
	_, _, err := words.EncodePair("a", "b", &Options{MaxTokens: 3})
	assert.ErrorContains(t, err, "MaxTokens is 3")

	ids, types, err := mustOpen(t, cases.Dir(t, "bert-first-token")).EncodePair("a", "a", nil)
	require.NoError(t, err)
	assert.Len(t, ids, 5)
	assert.Equal(t, []int{0, 0, 0, 1, 1}, types)
}

func TestALimitKeepsTheFirstTokensInLittleMemory(t *testing.T) {
	for _, words := range []*Tokenizer{
		describe(t, smallUnigram), mustOpen(t, cases.Dir(t, "qwen2")),
		mustOpen(t, cases.Dir(t, "llama-biased")), mustOpen(t, cases.Dir(t, "bert-first-token")),
	} {
		for _, pattern := range []string{"once upon a time ", "a", " ", "ab", "é\u0301\n", "\u0301"} {
			text := strings.Repeat(pattern, 40_001/len(pattern))
			all := mustEncode(t, words, text, &Options{Bare: true})
			assert.Equal(t, all[:min(len(all), 20)],
				mustEncode(t, words, text, &Options{Bare: true, MaxTokens: 20}), "%q", pattern)
		}
		long := strings.Repeat("once upon a time ", 1<<20)
		assert.Less(t, testkit.Allocated(func() {
			assert.Len(t, mustEncode(t, words, long, &Options{MaxTokens: 512}), 512)
		}), 1<<20)
	}
}

func TestAStreamNeverSplitsACharacter(t *testing.T) {
	for _, name := range []string{"qwen2", "llama2"} {
		words := mustOpen(t, cases.Dir(t, name))
		ids, stream, streamed := mustEncode(t, words, "a é🦩", &Options{Bare: true}), words.NewStream(), ""
		for _, id := range ids[:len(ids)-1] {
			piece, err := stream.Add(id)
			require.NoError(t, err)
			streamed += piece
		}
		assert.Equal(t, "a é", streamed)
		assert.Equal(t, "\ufffd", stream.Flush())
		for _, id := range []int{-1, words.Size()} {
			_, err := words.Decode([]int{id})
			assert.ErrorContains(t, err, "no token")
			_, err = stream.Add(id)
			assert.ErrorContains(t, err, "no token")
		}
	}
}

func TestLongRunsOfMarksAreNormalizedWhole(t *testing.T) {
	text := "xa" + strings.Repeat("\u0301\u0316", 40) + "y"
	assert.Equal(t, "xá"+strings.Repeat("\u0316", 40)+strings.Repeat("\u0301", 39)+"y", inForm(norm.NFC)(text))
	for _, run := range []string{strings.Repeat("\uff9e", 40), strings.Repeat("\u314f", 40)} {
		assert.Equal(t, run, inForm(norm.NFC)(run))
	}
}

// doubling joins equal neighbours, and counts how often it is asked.
type doubling struct{ asked int }

func (d *doubling) join(_ string, left, right *symbol) (id, rank int32) {
	d.asked++
	if left.id != right.id {
		return -1, 0
	}
	return left.id + 1, left.id
}

func TestMergingTakesLinearlyManySteps(t *testing.T) {
	const n = 1 << 15
	e, by := &encoding{merger: merger{symbols: make([]symbol, n)}}, new(doubling)
	e.mergeAll("", by)
	assert.EqualValues(t, n, e.merger.symbols[0].next)
	assert.Less(t, by.asked, 6*n)
}

func TestAPatternThatBacktracksIsStopped(t *testing.T) {
	p, err := compilePattern("a*a*a*b")
	require.NoError(t, err)
	assert.ErrorIs(t, splitByPattern(p, isolated)(strings.Repeat("a", 5000), true, nil), errSlowPattern)
}

func FuzzRoundTrip(f *testing.F) {
	g, err := fromGGUF(f, func(map[string]checkpoint.Value) {})
	require.NoError(f, err)
	f.Add("abc  é\n<s>")
	f.Fuzz(func(t *testing.T, text string) {
		text = strings.ToValidUTF8(text, "?")
		decoded, err := g.Decode(mustEncode(t, g, text, &Options{Bare: true, SpecialAsText: true}))
		require.NoError(t, err)
		require.Equal(t, strings.ReplaceAll(text, spaceMark, " "), decoded)
	})
}

func FuzzDescription(f *testing.F) {
	f.Add("{"+smallUnigram+"}", "ab <s>a")
	for _, name := range []string{"qwen2", "llama-biased", "bert-first-token"} {
		content, err := os.ReadFile(filepath.Join(cases.Dir(f, name), "tokenizer.json"))
		require.NoError(f, err)
		f.Add(string(content), "Once  upon <think> é")
	}
	f.Fuzz(func(t *testing.T, content, text string) {
		d, err := parseDescription(content)
		if err != nil {
			return
		}
		if words, err := d.build(""); err == nil {
			ids, _ := words.Encode(text, nil)
			_, err = words.Decode(ids)
			require.NoError(t, err)
		}
	})
}

// Go's own expressions are the reference, for a pattern without the look-ahead.
func FuzzPattern(f *testing.F) {
	f.Add(`(?i:'s|'ll)|[^\r\n\p{L}]?\p{L}+(?:'t)?| ?[-/]{1,3}`, "it'S a--- café't")
	f.Fuzz(func(t *testing.T, source, text string) {
		p, err := compilePattern(source)
		expression, goErr := regexp.Compile(source)
		if err != nil || goErr != nil || strings.Contains(source, `\s`) ||
			strings.Contains(source, "N}") || strings.ContainsAny(strings.ReplaceAll(source, "[^", ""), "^") {
			return
		}
		s := p.in(text)
		if first, end, err := s.next(0); err == nil && first < len(text) {
			got := []int{first, end}
			require.Equal(t, expression.FindStringIndex(text), got)
		}
	})
}

func FuzzPrecompiled(f *testing.F) {
	f.Add([]byte("\x08\x00\x00\x00\x00\x80\x01\x00\x61\x01\x00\x00x\x00"), "a\r\né\u0301")
	f.Fuzz(func(t *testing.T, table []byte, text string) {
		if p, err := newPrecompiled(table); err == nil {
			require.LessOrEqual(t, len(p.normalize(text)), len(text)*len(table))
		}
	})
}

func FuzzForms(f *testing.F) {
	f.Add("a\u0323\u0307\u0301 \u1112\u1161\u11ab ﬁ")
	f.Fuzz(func(t *testing.T, text string) {
		text = strings.ToValidUTF8(text, "?")
		for _, form := range forms {
			var own strings.Builder
			writeRun(&own, form, text)
			if want := form.String(text); !strings.Contains(want, "\u034f") {
				require.Equal(t, want, own.String())
			}
		}
	})
}

func TestCategoriesAreThoseOfTheReference(t *testing.T) {
	assert.True(t, isAccentToBERT(0x1734))
	assert.False(t, isAccentToBERT(0x1885))
	p, err := compilePattern(llama3Pattern)
	require.NoError(t, err)
	var words []string
	require.NoError(t, splitByPattern(p, isolated)(" \U00010D401", true, func(word string, _ bool) bool {
		words = append(words, word)
		return true
	}))
	assert.Equal(t, []string{" ", "\U00010D401"}, words)
}

func TestAVeryLongWordHasTheTokensOfOneMerging(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 1))
	for _, name := range []string{"qwen2-window", "qwen3", "llama2"} {
		t.Run(name, func(t *testing.T) {
			words, err := Open(cases.Dir(t, name))
			require.NoError(t, err)
			var word strings.Builder
			for word.Len() < 3*windowSymbols {
				word.WriteString(strings.Repeat([]string{"a", "on", "ce", "東", "𒀀", "the"}[random.IntN(6)],
					1+random.IntN(9)))
			}
			model := words.model.(*bpe)
			whole, parts := words.newEncoding(t.Context(), &Options{}, noLimit), words.newEncoding(t.Context(),
				&Options{}, noLimit)
			model.appendMerged(whole, word.String(), len(model.merge(whole, word.String(), noLimit).symbols))
			require.True(t, model.encodeInWindows(parts, word.String()))
			assert.Equal(t, whole.ids, parts.ids)
		})
	}
}
