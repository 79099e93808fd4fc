package tokenizer

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/packmul/packmul/examples/internal/keys"
	"github.com/packmul/packmul/weights"
)

// GGUF's kinds of token.
const (
	normalToken      = 1
	userDefinedToken = 4
	byteToken        = 6
)

// endTexts are the tokens that end a text in llama.cpp, whatever the keys say.
var endTexts = []string{
	"<|eot_id|>", "<|eom_id|>", "<|end_of_text|>", "<|endoftext|>", "<|im_end|>", "<|end|>", "<end_of_turn>", "<EOT>", "_<EOT>", "</s>",
}

// GGUF is a GGUF's tokenizer, and the tokens that its keys name. Control tokens in a text are plain text to it.
type GGUF struct {
	*Tokenizer
	Begin int // or −1
	Ends  []int
}

const ggmlPrefix = "tokenizer.ggml."

func get[T weights.MetadataType](r *keys.Reader, key string, byDefault ...T) T {
	return keys.Get(r, ggmlPrefix+key, byDefault...)
}

// FromGGUF reads a vocabulary whose keys mean what they do in llama.cpp.
func FromGGUF(file *weights.File) (*GGUF, error) {
	r := &keys.Reader{File: file}
	kind := get(r, "model", "none")
	if kind != "llama" && kind != "gpt2" {
		return nil, cmp.Or(r.Err, fmt.Errorf(`the model's tokenizer is %.40q, and only SentencePiece ("llama") and BPE ("gpt2") are supported`, kind))
	}
	pieces := get[[]string](r, "tokens")
	kinds, scores := get(r, "token_type", slices.Repeat([]int{normalToken}, len(pieces))), get(r, "scores", make([]float64, len(pieces)))
	if r.Err == nil && (len(kinds) != len(pieces) || len(scores) != len(pieces)) {
		r.Err = fmt.Errorf("the model has %d tokens, but %d types and %d scores", len(pieces), len(kinds), len(scores))
	}
	if r.Err != nil {
		return nil, r.Err
	}
	g := &GGUF{Tokenizer: &Tokenizer{texts: make([]string, len(pieces))}}
	v := g.readPieces(pieces, kinds, map[string]func(string) string{"llama": sentencePieceText, "gpt2": byteLevelText}[kind])

	// llama.cpp's defaults.
	begin, end, addsBegin := 1, 2, true
	if kind == "llama" {
		g.useScores(r, v, scores)
	} else {
		begin, end, addsBegin = 11, 11, g.useMerges(r, v)
	}
	g.Begin, end = get(r, "bos_token_id", begin), get(r, "eos_token_id", end)
	g.Ends = append(g.Ends, end)
	for _, role := range []string{"eot", "eom", "fim_pad", "fim_rep", "fim_sep"} {
		g.Ends = append(g.Ends, get(r, role+"_token_id", end))
	}
	if get(r, "add_bos_token", addsBegin) {
		g.prefix = []int{g.Begin}
	}
	if get(r, "add_eos_token", false) {
		g.suffix = []int{end}
	}
	g.checkInside(r, slices.Concat(g.prefix, g.suffix)...)
	if g.Begin >= g.Size() {
		g.Begin = -1
	}
	return g, r.Err
}

func (g *GGUF) checkInside(r *keys.Reader, ids ...int) {
	if slices.ContainsFunc(ids, func(id int) bool { return id < 0 || id >= g.Size() }) {
		r.Err = cmp.Or(r.Err, errors.New("the model's special tokens are outside its vocabulary"))
	}
}

func (g *GGUF) readPieces(pieces []string, kinds []int, spelling func(string) string) vocabulary {
	v := vocabulary{ids: make(map[string]int, len(pieces)), unknown: -1}
	for id, piece := range pieces {
		switch kinds[id] {
		case normalToken, byteToken:
			g.texts[id], v.ids[piece] = spelling(piece), id
		case userDefinedToken:
			g.texts[id], v.ids[piece] = strings.ReplaceAll(piece, spaceMark, " "), id
			g.raw.add(piece, addedToken{ID: id})
		}
		if slices.Contains(endTexts, piece) {
			g.Ends = append(g.Ends, id)
		}
	}
	return v
}

func (g *GGUF) useScores(r *keys.Reader, v vocabulary, scores []float64) {
	v.unknown, g.dropsSpace = get(r, "unknown_token_id", 0), get(r, "add_space_prefix", true)
	g.checkInside(r, v.unknown)
	g.normalizers = []normalizer{always(func(text string) string {
		if g.dropsSpace {
			text = " " + text
		}
		return strings.ReplaceAll(text, " ", spaceMark)
	})}
	g.encodeWord = (&scoredBPE{v, scores}).encode
}

// useMerges reports whether texts start with a token by default.
func (g *GGUF) useMerges(r *keys.Reader, v vocabulary) bool {
	pattern, isLlama3 := llama3Pattern, false
	switch pre := get(r, "pre", "default"); pre {
	case "llama3", "llama-v3", "llama-bpe":
		isLlama3 = true
	case "gpt-2":
		pattern = gpt2Pattern
	default:
		r.Err = cmp.Or(r.Err, fmt.Errorf(`the model's "gpt2" tokenizer splits words as %.40q, and only llama-bpe and gpt-2 are supported`, pre))
	}
	r.Err = cmp.Or(r.Err, g.addPattern(pattern))
	g.splitters = append(g.splitters, spellBytes)
	merges := get[[]string](r, "merges")
	bpe := &rankedBPE{vocabulary: v, pairs: make(map[[2]int]rankedPair, len(merges)), ignoreMerges: isLlama3}
	for _, merge := range merges {
		left, right, _ := strings.Cut(merge, " ")
		if err := bpe.addMerge(left, right); err != nil && r.Err == nil {
			r.Err = fmt.Errorf("the model's tokenizer is damaged: %w", err)
		}
	}
	g.encodeWord = bpe.encode
	return isLlama3
}
