package server

import (
	"cmp"
	"context"
	"crypto/rand"
	"math"
	"slices"
)

type ranking struct {
	ID      string   `json:"id"`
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
	areObjects := false
	for _, first := range itemsOf(body.members["documents"]) {
		areObjects = first[0] == '{'
		break
	}
	if !areObjects {
		return body.texts("documents", maxTexts)
	}
	for one := range body.objects("documents") {
		texts = append(texts, one.need("text").text("text"))
		if len(texts) > maxTexts {
			break
		}
	}
	return texts
}

func serveRerank(x *exchange, body *fields) error {
	m := x.model.encoder
	if len(m.Labels()) != 1 {
		return badRequest("model", "the model %q is not a reranker", x.model.name)
	}
	query, texts := body.need("query").text("query"), readDocuments(body)
	body.needSome("documents", texts)
	top := cmp.Or(within(body, "top_n", 0, 0, math.MaxInt32), len(texts))
	returnsTexts, givesLogits := get(body, "return_documents", false), get(body, "raw_scores", false)
	cut := readCutting(body)
	cut.SecondTokens = within(body, "max_tokens_per_doc", 0, 1, math.MaxInt32)
	cut.isAllowed = cut.isAllowed || cut.SecondTokens > 0
	if err := body.finish(append(harmless, "priority")...); err != nil {
		return err
	}
	logits, err := encode(x, "documents", cut, func(ctx context.Context) ([]float32, error) {
		return m.Rerank(ctx, query, texts)
	})
	if err != nil {
		return err
	}
	results := make([]ranked, len(texts))
	for i, text := range texts {
		results[i] = ranked{Index: i, Score: logits[i]}
		if returnsTexts {
			results[i].Document = &document{text}
		}
	}
	// The order is that of the logits, since large ones all come to 1.
	slices.SortStableFunc(results, func(a, b ranked) int { return cmp.Compare(b.Score, a.Score) })
	for i := 0; i < len(results) && !givesLogits; i++ {
		results[i].Score = float32(1 / (1 + math.Exp(-float64(results[i].Score))))
	}
	return x.reply(ranking{"rerank-" + rand.Text(), x.model.name, results[:min(top, len(results))], &x.usage})
}
