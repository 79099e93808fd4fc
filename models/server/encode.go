package server

import (
	"bytes"
	"cmp"
	"context"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"slices"

	"gonum.org/v1/gonum/blas/blas32"

	"github.com/packmul/packmul/models/encoder"
)

// maxTexts is OpenAI's limit on the inputs of one request.
const maxTexts = 2048

func (f *fields) needSome(name string, texts []string) {
	if len(texts) == 0 || len(texts) > maxTexts {
		f.refuse(name, fmt.Sprintf("must have from 1 to %d texts", maxTexts))
	}
}

// cutting is what a request says of texts that are too long.
type cutting struct {
	isAllowed bool
	encoder.Limits
}

// readCutting takes packmul's field, Cohere's and vLLM's.
func readCutting(f *fields) (c cutting) {
	if f.startsWith("truncate", '"') {
		c.isAllowed = f.oneOf("truncate", "NONE", "END") == "END"
	}
	c.isAllowed = get(f, "truncate", c.isAllowed)
	f.oneOf("truncation_side", "right")
	if f.has("truncate_prompt_tokens") {
		tokens := within(f, "truncate_prompt_tokens", 0, -1, math.MaxInt32)
		if tokens == 0 {
			f.refuse("truncate_prompt_tokens", "must be 1 or more, or -1 for the model's limit")
		}
		c.isAllowed = true
		c.Tokens = max(tokens, 0)
	}
	return c
}

// encode runs an encoder's call on a field's texts, and counts their tokens.
func encode[T any](x *exchange, field string, c cutting, call func(context.Context) (T, error)) (T, error) {
	ctx, cancel := context.WithCancelCause(encoder.InScope(x.request.Context(), x.scope))
	defer cancel(nil)
	ctx = encoder.OnTokens(encoder.WithLimits(ctx, c.Limits), func(count int) {
		x.usage.Prompt += count
		x.usage.Total += count
	})
	if !c.isAllowed {
		ctx = encoder.OnTruncate(ctx, func(index int) {
			const why = `%s[%d] is past the model's limit of %d tokens; "truncate": true would cut it`
			tooLong := badRequest(field, why, field, index, x.model.encoder.Info().MaxTokens)
			tooLong.code = "context_length_exceeded"
			cancel(tooLong)
		})
	}
	results, err := call(ctx)
	if errors.Is(err, encoder.ErrBadText) {
		err = badRequest(field, "%v", err)
	}
	return results, cmp.Or(context.Cause(ctx), err)
}

type embedding[Vector []float32 | []byte] struct {
	Object string `json:"object"`
	Index  int    `json:"index"`
	Vector Vector `json:"embedding"`
}

func serveEmbeddings(x *exchange, body *fields) error {
	m := x.model.encoder
	if m.Info().Dimensions == 0 {
		return badRequest("model", "the model %q gives no embeddings", x.model.name)
	}
	if body.startsWith("input", '[') && hasTokens(body.members["input"]) {
		body.refuse("input", "must be a text or a list of texts, since a client's tokens are not this model's; "+
			"give langchain's OpenAIEmbeddings check_embedding_ctx_length=False")
	}
	texts := body.texts("input", maxTexts)
	body.needSome("input", texts)
	format := body.oneOf("encoding_format", "float", "base64")
	dimensions := within(body, "dimensions", 0, 1, m.Info().Dimensions)
	cut := readCutting(body)
	if err := body.finish(harmless...); err != nil {
		return err
	}
	vectors, err := encode(x, "input", cut,
		func(ctx context.Context) ([][]float32, error) { return m.Embed(ctx, texts) })
	if err != nil {
		return err
	}
	for i := range vectors {
		vectors[i] = shorten(vectors[i], dimensions)
	}
	if format == "float" {
		return replyWithVectors(x, vectors, func(vector []float32) []float32 { return vector })
	}
	return replyWithVectors(x, vectors, func(vector []float32) []byte { // which JSON writes as base64
		packed, _ := binary.Append(nil, binary.LittleEndian, vector) // floats always can be
		return packed
	})
}

// hasTokens reports whether a list begins with a number or with another list.
func hasTokens(list json.RawMessage) bool {
	for _, first := range itemsOf(list) {
		return first[0] == '[' || first[0] >= '0' && first[0] <= '9'
	}
	return false
}

// shorten gives a shorter vector a length of 1, as OpenAI does.
func shorten(vector []float32, dimensions int) []float32 {
	if dimensions == 0 || dimensions == len(vector) {
		return vector
	}
	kept := blas32.Vector{N: dimensions, Inc: 1, Data: vector[:dimensions]}
	if length := blas32.Nrm2(kept); length > 0 {
		blas32.Scal(1/length, kept)
	}
	return kept.Data
}

// replyWithVectors writes one at a time, since all their digits take several times the memory of the vectors.
func replyWithVectors[Vector []float32 | []byte](x *exchange, vectors [][]float32, form func([]float32) Vector) error {
	x.leaveQueue()
	whole, err := json.Marshal(list[struct{}]{Object: "list", Data: []struct{}{}, Model: x.model.name, Usage: &x.usage})
	if err != nil {
		return err
	}
	before, after, _ := bytes.Cut(whole, []byte("]"))
	x.writer.Header().Set("Content-Type", "application/json")
	text := bytes.NewBuffer(slices.Clone(before))
	for i, vector := range vectors {
		if i > 0 {
			text.WriteByte(',')
		}
		_ = json.NewEncoder(text).Encode(embedding[Vector]{"embedding", i, form(vector)}) // its values are finite
		text.Truncate(text.Len() - 1)
		if i == len(vectors)-1 {
			fmt.Fprintf(text, "]%s\n", after)
		}
		if err := x.writeBytes(text.Bytes()); err != nil {
			return err
		}
		text.Reset()
	}
	return nil
}
