package server

import (
	"cmp"
	"context"
	"encoding/binary"
	"encoding/json"
	"fmt"
	"math"
	"slices"

	"gonum.org/v1/gonum/blas/blas32"

	"github.com/packmul/packmul/models/encoder"
)

// maxTexts is OpenAI's limit on the inputs of one request.
const maxTexts = 2048

func (f *fields) checkCount(name string, count int) {
	if count == 0 || count > maxTexts {
		f.refuse(name, fmt.Sprintf("must have from 1 to %d texts", maxTexts))
	}
}

// withoutCutting runs an encoder's call, which fails if it would cut one of a field's texts.
func withoutCutting[T any](x *exchange, field string, call func(context.Context) (T, error)) (T, error) {
	ctx, cancel := context.WithCancelCause(x.request.Context())
	defer cancel(nil)
	results, err := call(encoder.OnTruncate(ctx, func(index int) {
		limit := x.model.encoder.Info().MaxTokens
		tooLong := badRequest(field, "%s[%d] is past the model's limit of %d tokens", field, index, limit)
		tooLong.code = "context_length_exceeded"
		cancel(tooLong)
	}))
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
	if json.Unmarshal(body.members["input"], new([]string)) != nil && body.startsWith("input", "[") {
		body.refuse("input", "must be a text or a list of texts, since a client's tokens are not this model's")
	}
	texts := body.texts("input")
	body.checkCount("input", len(texts))
	format := body.oneOf("encoding_format", "float", "base64")
	dimensions := within(body, "dimensions", 1, m.Info().Dimensions)
	if err := body.finish(harmless...); err != nil {
		return err
	}
	vectors, err := withoutCutting(x, "input", func(ctx context.Context) ([][]float32, error) {
		return m.Embed(ctx, texts)
	})
	if err != nil {
		return err
	}
	for i, text := range texts {
		vectors[i] = shorten(vectors[i], dimensions)
		ids, _ := m.Tokenizer().Encode(text, nil) // Embed has done so already
		x.usage.Prompt += len(ids)
	}
	x.usage.Total = x.usage.Prompt
	if format == "float" {
		return replyWithVectors(x, vectors)
	}
	packed := make([][]byte, len(vectors)) // which JSON writes as base64
	for i, vector := range vectors {
		packed[i], _ = binary.Append(nil, binary.LittleEndian, vector) // floats always can be
	}
	return replyWithVectors(x, packed)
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

func replyWithVectors[Vector []float32 | []byte](x *exchange, vectors []Vector) error {
	all := list[embedding[Vector]]{Object: "list", Model: x.model.name, Usage: &x.usage}
	for i, vector := range vectors {
		all.Data = append(all.Data, embedding[Vector]{"embedding", i, vector})
	}
	return x.reply(all)
}

type ranking struct {
	Model   string   `json:"model"`
	Results []ranked `json:"results"`
	Usage   *usage   `json:"usage"`
}

type ranked struct {
	Index    int       `json:"index"`
	Score    float32   `json:"relevance_score"`
	Document *document `json:"document,omitempty"`
}

type document struct {
	Text string `json:"text"`
}

func readDocuments(body *fields) (texts []string) {
	if json.Unmarshal(body.members["documents"], new([]document)) != nil {
		return body.texts("documents")
	}
	for _, one := range body.objects("documents") {
		texts = append(texts, required[string](one, "text"))
	}
	return texts
}

func serveRerank(x *exchange, body *fields) error {
	m := x.model.encoder
	if len(m.Labels()) != 1 {
		return badRequest("model", "the model %q is not a reranker", x.model.name)
	}
	query, texts := required[string](body, "query"), readDocuments(body)
	body.checkCount("documents", len(texts))
	top := cmp.Or(within(body, "top_n", 1, math.MaxInt32), len(texts))
	returnsTexts := get(body, "return_documents", false)
	if err := body.finish(harmless...); err != nil {
		return err
	}
	scores, err := withoutCutting(x, "documents", func(ctx context.Context) ([]float32, error) {
		return m.Rerank(ctx, query, texts)
	})
	if err != nil {
		return err
	}
	results := make([]ranked, len(texts))
	for i, text := range texts {
		results[i] = ranked{Index: i, Score: scores[i]}
		if returnsTexts {
			results[i].Document = &document{text}
		}
		ids, _, _ := m.Tokenizer().EncodePair(query, text, nil) // Rerank has done so already
		x.usage.Prompt += len(ids)
	}
	x.usage.Total = x.usage.Prompt
	slices.SortStableFunc(results, func(a, b ranked) int { return cmp.Compare(b.Score, a.Score) })
	return x.reply(ranking{x.model.name, results[:min(top, len(results))], &x.usage})
}
