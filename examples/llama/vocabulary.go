package main

import (
	"errors"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"

	"github.com/packmul/packmul/weights"
)

// SentencePiece writes a space as this.
const spaceMark = "▁"

// GGUF's kinds of token.
const (
	normalToken      = 1
	userDefinedToken = 4
	byteToken        = 6
)

type vocabulary struct {
	texts               []string // what each token prints
	scores              []float64
	pieces              map[string]int
	bytes               map[byte]int
	longest             int
	begin, end, unknown int
	addBegin, addSpace  bool
}

func checkTokenizer(m *metadata) error {
	if kind := get(m, "tokenizer.ggml.model", "none"); kind != "llama" {
		return fmt.Errorf("the model's tokenizer is %.40q, and only SentencePiece (\"llama\") is supported", kind)
	}
	return nil
}

func readVocabulary(file *weights.File, size int) (*vocabulary, error) {
	m := &metadata{file: file}
	pieces, kinds := get[[]string](m, "tokenizer.ggml.tokens"), get[[]int](m, "tokenizer.ggml.token_type")
	v := &vocabulary{
		texts: make([]string, len(pieces)), scores: get[[]float64](m, "tokenizer.ggml.scores"),
		pieces: map[string]int{}, bytes: map[byte]int{}, longest: 1,
		begin: get(m, "tokenizer.ggml.bos_token_id", 1), end: get(m, "tokenizer.ggml.eos_token_id", 2),
		unknown:  get(m, "tokenizer.ggml.unknown_token_id", 0),
		addBegin: get(m, "tokenizer.ggml.add_bos_token", true), addSpace: get(m, "tokenizer.ggml.add_space_prefix", true),
	}
	switch {
	case m.err != nil:
		return nil, m.err
	case len(pieces) != size || len(kinds) != size || len(v.scores) != size:
		return nil, fmt.Errorf("the model has %d embeddings, but %d tokens, %d types and %d scores", size, len(pieces), len(kinds), len(v.scores))
	case min(v.begin, v.unknown) < 0 || max(v.begin, v.unknown) >= size:
		return nil, errors.New("the model's special tokens are outside its vocabulary")
	}
	for id, piece := range pieces {
		switch kinds[id] {
		case normalToken, userDefinedToken:
			v.texts[id], v.pieces[piece], v.longest = strings.ReplaceAll(piece, spaceMark, " "), id, max(v.longest, len(piece))
		case byteToken:
			if b, err := strconv.ParseUint(strings.Trim(piece, "<>"), 0, 8); err == nil {
				v.texts[id], v.bytes[byte(b)] = string([]byte{byte(b)}), id
			}
		}
	}
	return v, nil
}

// encode returns the tokens of a prompt, of which there must be at most limit.
func (v *vocabulary) encode(text string, limit int) ([]int, error) {
	if len(text)/v.longest > limit {
		return nil, fmt.Errorf("the prompt of %d bytes cannot fit the context of %d tokens; raise -ctx", len(text), limit)
	}
	var tokens []int
	if v.addBegin || text == "" {
		tokens = append(tokens, v.begin)
	}
	if v.addSpace && text != "" {
		text = " " + text
	}
	for _, symbol := range v.merge(strings.Split(strings.ReplaceAll(text, " ", spaceMark), "")) {
		if id, ok := v.pieces[symbol]; ok {
			tokens = append(tokens, id)
			continue
		}
		for _, b := range []byte(symbol) {
			id, ok := v.bytes[b]
			if !ok {
				id = v.unknown
			}
			tokens = append(tokens, id)
		}
	}
	if len(tokens) > limit {
		return nil, fmt.Errorf("the prompt has %d tokens, and the context holds %d; raise -ctx", len(tokens), limit)
	}
	return tokens, nil
}

// merge joins the neighbours whose union scores highest, leftmost first, until no union is a token.
func (v *vocabulary) merge(symbols []string) []string {
	none := math.Inf(-1)
	scoreAt := func(i int) float64 {
		if i+1 < len(symbols) {
			if id, ok := v.pieces[symbols[i]+symbols[i+1]]; ok {
				return v.scores[id]
			}
		}
		return none
	}
	scores := make([]float64, len(symbols))
	for i := range scores {
		scores[i] = scoreAt(i)
	}
	for {
		best, bestScore := -1, none
		for i, score := range scores {
			if score > bestScore {
				best, bestScore = i, score
			}
		}
		if best < 0 {
			return symbols
		}
		symbols[best] += symbols[best+1]
		symbols, scores = slices.Delete(symbols, best+1, best+2), slices.Delete(scores, best+1, best+2)
		for i := max(best-1, 0); i <= best; i++ {
			scores[i] = scoreAt(i)
		}
	}
}

// decode returns a token's text. The first of a text loses the space that encode would add.
func (v *vocabulary) decode(token int, first bool) string {
	if first && v.addSpace {
		return strings.TrimPrefix(v.texts[token], " ")
	}
	return v.texts[token]
}
