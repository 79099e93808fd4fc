package tokenize

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"

	"github.com/packmul/packmul/models/internal/folder"
	"github.com/packmul/packmul/weights"
)

// GGUF's kinds of token.
const (
	normalToken      = 1
	unknownToken     = 2
	controlToken     = 3
	userDefinedToken = 4
	byteToken        = 6
)

// endTexts are the tokens that end a text in llama.cpp, whatever the keys say.
var endTexts = []string{
	"<|eot_id|>", "<|eom_id|>", "<|end_of_text|>", "<|endoftext|>", "<|im_end|>",
	"<|end|>", "<end_of_turn>", "<EOT>", "_<EOT>", "</s>",
}

const ggmlPrefix = "tokenizer.ggml."

func isGGUF(path string) bool {
	info, err := os.Stat(path)
	if err != nil || !info.Mode().IsRegular() {
		return false
	}
	file, err := os.Open(path)
	if err != nil {
		return false
	}
	defer func() { _ = file.Close() }() // it was only read
	var magic [4]byte
	_, err = io.ReadFull(file, magic[:])
	return err == nil && string(magic[:]) == "GGUF"
}

// A ggufReader makes a tokenizer from keys that mean what they do in llama.cpp.
type ggufReader struct {
	builder
	folder.Keys
}

func get[T weights.MetadataType](r *ggufReader, key string, byDefault ...T) T {
	return folder.Key(&r.Keys, ggmlPrefix+key, byDefault...)
}

func (r *ggufReader) fail(err error) { r.Err = cmp.Or(r.Err, err) }

func openGGUF(path string) (*Tokenizer, error) {
	file, err := weights.Open(path)
	if err != nil {
		return nil, err
	}
	defer func() { _ = file.Close() }() // it was only read
	return OpenGGUF(file)
}

// OpenGGUF reads the tokenizer in an open GGUF file.
func OpenGGUF(file *weights.File) (*Tokenizer, error) {
	r := &ggufReader{builder{Tokenizer: &Tokenizer{added: map[int]addedToken{}}}, folder.Keys{File: file}}
	kind := get(r, "model", "none")
	if kind != "llama" && kind != "gpt2" {
		return nil, cmp.Or(r.Err, fmt.Errorf(`the model's tokenizer is %.40q, `+
			`and only SentencePiece ("llama") and BPE ("gpt2") are supported`, kind))
	}
	pieces := get[[]string](r, "tokens")
	kinds := get(r, "token_type", slices.Repeat([]int{normalToken}, len(pieces)))
	scores := get(r, "scores", make([]float64, len(pieces)))
	if len(pieces) == 0 || len(kinds) != len(pieces) || len(scores) != len(pieces) {
		r.fail(fmt.Errorf("the model has %d tokens, but %d types and %d scores", len(pieces), len(kinds), len(scores)))
	}
	if r.Err != nil {
		return nil, r.Err
	}
	added := r.readPieces(pieces, kinds)

	// These are llama.cpp's defaults.
	begin, end, addsBegin := 1, 2, true
	if kind == "llama" {
		r.useScores(scores)
	} else {
		begin, end, addsBegin = 11, 11, r.useMerges()
	}
	r.fail(r.addTokens(added))
	r.readEnds(get(r, "bos_token_id", begin), get(r, "eos_token_id", end), addsBegin)
	if r.Err != nil {
		return nil, r.Err
	}
	return r.Tokenizer, nil
}

func (r *ggufReader) readPieces(pieces []string, kinds []int) (added []addedToken) {
	r.ids = make(map[string]int32, len(pieces))
	name := strings.ToLower(folder.Key(&r.Keys, "general.name", ""))
	isPhi3 := strings.Contains(name, "phi-3") || strings.Contains(name, "phi3")
	for id, piece := range pieces {
		isEnd := slices.Contains(endTexts, piece)
		if isEnd {
			r.ends = append(r.ends, id)
		}
		isSpecial := kinds[id] == controlToken || kinds[id] == unknownToken || isEnd
		if isSpecial || kinds[id] == userDefinedToken {
			strips := isPhi3 && piece != "<unk>" && piece != "<s>" && piece != endOfText
			added = append(added, addedToken{ID: id, Content: piece, Special: isSpecial, StripRight: strips})
		}
		if kinds[id] == normalToken || kinds[id] == byteToken || kinds[id] == userDefinedToken {
			r.fail(r.add(piece, id))
		} else {
			r.fail(r.setPiece(id, ""))
		}
	}
	return added
}

func (r *ggufReader) readEnds(begin, end int, addsBegin bool) {
	isInside := func(id int) bool { return id >= 0 && id < len(r.pieces) }
	r.ends = slices.Insert(r.ends, 0, end)
	for _, role := range []string{"eot", "eom", "fim_pad", "fim_rep", "fim_sep"} {
		r.ends = append(r.ends, get(r, role+"_token_id", -1))
	}
	r.ends = slices.DeleteFunc(r.ends, func(id int) bool { return !isInside(id) })
	r.begin, r.named = -1, map[string]int{}
	if isInside(begin) {
		r.begin = begin
	}
	named := map[string]int{
		"bos_token": begin, "eos_token": end,
		"unk_token": get(r, "unknown_token_id", -1), "pad_token": get(r, "padding_token_id", -1),
	}
	for name, id := range named {
		if isInside(id) {
			r.named[name] = id
		}
	}
	added := func(id int, wanted bool) int {
		if !wanted {
			return -1
		}
		if !isInside(id) {
			r.fail(errOutside)
		}
		return id
	}
	r.single, r.pair = surroundingTemplates(added(begin, get(r, "add_bos_token", addsBegin)),
		added(end, get(r, "add_eos_token", false)))
}

var errOutside = errors.New("the model's special tokens are outside its vocabulary")

func (r *ggufReader) useScores(scores []float64) {
	merging := newBPE(&r.vocabulary, false)
	unknown := get(r, "unknown_token_id", 0)
	addsSpace := get(r, "add_space_prefix", true)
	if unknown < 0 || unknown >= len(scores) {
		r.fail(errOutside)
	}
	merging.setScores(scores)
	merging.unknown, merging.fallback = int32(unknown), r.fallbackBytes()
	r.model, r.decoding = merging, decoding{spell: spellMetaspace(false), byteFallback: true, stripsSpace: addsSpace}
	r.normalizers = []normalizer{func(text string) string {
		if addsSpace && text != "" {
			text = " " + text
		}
		return strings.ReplaceAll(text, " ", spaceMark)
	}}
	r.aligners = []func() aligner{func() aligner { return keepingEnds(r.normalizers[0]) }}
}

// useMerges reports whether texts start with a token by default.
func (r *ggufReader) useMerges() bool {
	source, isLlama3 := gpt2Pattern, false
	switch pre := get(r, "pre", "default"); pre {
	case "llama3", "llama-v3", "llama-bpe":
		source, isLlama3 = llama3Pattern, true
	case "qwen2", "deepseek-r1-qwen":
		source = qwen2Pattern
	case "smollm":
		r.splitters = []splitter{splitDigits(true)}
	case "gpt-2":
	default:
		r.fail(fmt.Errorf(`the model's "gpt2" tokenizer splits words as %.40q, and only llama-bpe, qwen2, `+
			`smollm and gpt-2 are supported`, pre))
	}
	r.fail(r.addSplit(splitStage(source)))
	var merges [][2]string
	for _, merge := range get[[]string](r, "merges") {
		left, right, _ := strings.Cut(merge, " ")
		merges = append(merges, [2]string{left, right})
	}
	merging := newBPE(&r.vocabulary, true)
	merging.ignoreMerges = isLlama3
	if err := merging.setMerges(merges); err != nil {
		r.fail(fmt.Errorf("the model's tokenizer is damaged: %w", err))
	}
	r.model, r.decoding = merging, decoding{spell: spellBytes}
	return isLlama3
}
