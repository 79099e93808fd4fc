package tokenize

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/packmul/packmul/internal/testing/measure"
	"github.com/packmul/packmul/internal/testing/published"
	"github.com/packmul/packmul/internal/testing/testkit"
	"github.com/packmul/packmul/models/hub"
)

// eachPublished runs on Hugging Face's tokenizers, on those in the optional data folder, and on any folders in
// PACKMUL_TEST_TOKENIZERS.
func eachPublished[T interface {
	testing.TB
	Run(string, func(T)) bool
}](t T, test func(t T, dir string)) {
	published.NeedPython(t)
	names := []string{
		"sentence-transformers/all-MiniLM-L6-v2",
		"sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2", "HuggingFaceTB/SmolLM2-135M-Instruct",
		"sentence-transformers/all-mpnet-base-v2", "google-bert/bert-base-multilingual-cased",
		"distilbert/distilbert-base-uncased-finetuned-sst-2-english",
		"FacebookAI/xlm-roberta-base", "FacebookAI/roberta-base",
		"openai-community/gpt2", "answerdotai/ModernBERT-base", "HuggingFaceTB/SmolLM3-3B",
		"llama2", "llama3", "qwen3",
	}
	if testing.Short() {
		names = names[:3]
	}
	for _, name := range append(names, filepath.SplitList(os.Getenv("PACKMUL_TEST_TOKENIZERS"))...) {
		t.Run(filepath.Base(name), func(t T) {
			if !strings.Contains(name, "/") {
				name = testkit.Shared(t, "models/"+name)
			}
			test(t, published.Fetch(t, name, &hub.Options{SkipWeights: true}))
		})
	}
}

type reference struct {
	IDs, Cut, Bare, Pair, Types []int
	Text                        string
}

// difference shows where two results part.
func difference(want, got reference) string {
	a, b := fmt.Sprintf("%+v", want), fmt.Sprintf("%+v", got)
	same := 0
	for same < min(len(a), len(b)) && a[same] == b[same] {
		same++
	}
	from := max(0, same-40)
	return fmt.Sprintf("\nwant …%+.100q\n got …%+.100q", a[from:], b[from:])
}

func TestPublishedTokenizersMatchAutoTokenizer(t *testing.T) {
	eachPublished(t, func(t *testing.T, dir string) { matchAutoTokenizer(t, dir, "<") })
}

// These classes build their own stages around a vocabulary, so another model's serves.
func TestPublishedVocabulariesMatchAutoTokenizerUnderOtherClasses(t *testing.T) {
	for class, name := range map[string]string{
		"Qwen3_5Tokenizer":   "HuggingFaceTB/SmolLM2-135M-Instruct",
		"DebertaV2Tokenizer": "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2",
	} {
		t.Run(class, func(t *testing.T) {
			source, dir := published.Fetch(t, name, &hub.Options{SkipWeights: true}), t.TempDir()
			content, err := os.ReadFile(filepath.Join(source, "tokenizer.json"))
			require.NoError(t, err)
			asBERTs := strings.NewReplacer(`"<s>"`, `"[CLS]"`, `"</s>"`, `"[SEP]"`, `"<unk>"`, `"[UNK]"`)
			testkit.Write(t, dir, "tokenizer.json", []byte(asBERTs.Replace(string(content))))
			testkit.Write(t, dir, "tokenizer_config.json", fmt.Appendf(nil, `{"tokenizer_class": %q}`, class))
			matchAutoTokenizer(t, dir, "<[")
		})
	}
}

// matchAutoTokenizer takes the characters with which the special tokens start.
func matchAutoTokenizer(t *testing.T, dir, specialStarts string) {
	const limit, goroutines = 24, 8
	texts := published.Texts(20_000)
	if testing.Short() {
		texts = texts[:2000]
	}
	start := func(i int) string { return fmt.Sprintf("%.80s", texts[i%len(texts)]) }
	words, wanted := mustOpen(t, dir), published.Ask[[]reference](t, "tokenize", dir, texts)
	require.Len(t, wanted, len(texts))
	var failures atomic.Int64
	var wg sync.WaitGroup
	for share := range slices.Chunk(rand.New(rand.NewPCG(1, 2)).Perm(len(texts)), len(texts)/goroutines) {
		wg.Go(func() {
			for _, i := range share {
				got, want := reference{}, wanted[i]
				var errs [5]error
				got.IDs, errs[0] = words.Encode(texts[i], nil)
				got.Cut, errs[1] = words.Encode(texts[i], &Options{MaxTokens: limit})
				got.Bare, errs[2] = words.Encode(texts[i], &Options{Bare: true, SpecialAsText: true})
				got.Pair, got.Types, errs[3] = words.EncodePair(start(i), start(i+1), &Options{MaxTokens: limit})
				got.Text, errs[4] = words.Decode(want.IDs)
				// The reference's Unigram makes special tokens out of text even when it is told not to.
				if _, isUnigram := words.model.(*unigram); isUnigram && strings.ContainsAny(texts[i], specialStarts) {
					want.Bare = got.Bare
				}
				assert.NoError(t, errors.Join(errs[:]...))
				if fmt.Sprint(want) != fmt.Sprint(got) && failures.Add(1) <= 2 {
					t.Errorf("%+.200q, with %+.80q: %s", texts[i], start(i+1), difference(want, got))
				}
			}
		})
	}
	wg.Wait()
	assert.Zero(t, failures.Load())
}

// BenchmarkBesideTokenizers times opening a file, and encoding this project's docs and its Go source, on one thread.
func BenchmarkBesideTokenizers(b *testing.B) {
	b.Setenv("RAYON_NUM_THREADS", "1")
	read := func(pattern string) (texts []string) {
		paths, err := filepath.Glob(filepath.Join(testkit.Root(b), pattern))
		require.NoError(b, err)
		for _, path := range paths {
			content, err := os.ReadFile(path)
			require.NoError(b, err)
			texts = append(texts, string(content))
		}
		return texts
	}
	eachPublished(b, func(b *testing.B, dir string) {
		path := filepath.Join(dir, "tokenizer.json")
		if _, err := os.Stat(path); err != nil {
			b.Skip("it has no tokenizer.json")
		}
		ratios := map[string][]float64{}
		for b.Loop() {
			for kind, texts := range map[string][]string{"×-prose": read("docs/*.md"), "×-code": read("[lnpw]*/*.go")} {
				theirs := published.Ask[[2]float64](b, "time-tokenizer", path, texts)
				var words *Tokenizer
				opening := testkit.Time(func() { words = mustOpen(b, path) })
				encoding := testkit.Time(func() {
					for _, text := range texts {
						mustEncode(b, words, text, nil)
					}
				})
				ratios["×-opening"], ratios[kind] = append(ratios["×-opening"],
					theirs[0]/opening.Seconds()), append(ratios[kind], theirs[1]/encoding.Seconds())
			}
		}
		for unit, all := range ratios {
			b.ReportMetric(measure.Median(all), unit)
		}
	})
}

// BenchmarkHostileTexts reports the most that 16 MiB of one pattern takes, with a limit of 512 tokens.
func BenchmarkHostileTexts(b *testing.B) {
	patterns := []string{
		"a", " ", "\n", "-", "7", "ab", "a ", " \n", "é", "\u0301", "\x00",
		"你", "가", "🦩", "<", "<s>", "\xff", "the rain ",
	}
	eachPublished(b, func(b *testing.B, dir string) {
		words := mustOpen(b, dir)
		var seconds, megabytes []float64
		for b.Loop() {
			for _, pattern := range patterns {
				text := strings.Repeat(pattern, 16<<20/len(pattern))
				bytes := testkit.Allocated(func() {
					seconds = append(seconds, testkit.Time(func() {
						mustEncode(b, words, text, &Options{MaxTokens: 512})
					}).Seconds())
				})
				megabytes = append(megabytes, float64(bytes)/1e6)
			}
		}
		worst := func(costs []float64) string { return patterns[slices.Index(costs, slices.Max(costs))%len(patterns)] }
		b.Logf("%+q takes longest, and %+q the most memory", worst(seconds), worst(megabytes))
		b.ReportMetric(slices.Max(seconds), "s-at-most")
		b.ReportMetric(slices.Max(megabytes), "MB-at-most")
	})
}
