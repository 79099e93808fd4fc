package models_test

import (
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/packmul/packmul/internal/testing/cases"
	"github.com/packmul/packmul/models/decoder"
	"github.com/packmul/packmul/models/encoder"
)

func TestNothingIsReusedAcrossScopes(t *testing.T) {
	m := openDecoder(t, cases.Dir(t, "llama"), nil)
	reused := func(scope string) int {
		return generate(t, m,
			decoder.Request{PromptIDs: slices.Repeat([]int{4}, 130), MaxTokens: 1, Scope: scope}).Reused
	}
	assert.Equal(t, []int{0, 0, 0, 129, 129}, []int{reused("a"), reused("b"), reused(""), reused("a"), reused("")})
}

func TestTheNextTurnReusesAllEarlierOnes(t *testing.T) {
	m := openDecoder(t, cases.Dir(t, "gemma3"), nil)
	first := generate(t, m, decoder.Request{Prompt: sentence, MaxTokens: 9, IgnoreEnd: true})
	prompt := slices.Concat(first.PromptIDs, first.IDs, []int{5, 6})
	assert.Equal(t, len(prompt)-3, generate(t, m, decoder.Request{PromptIDs: prompt, MaxTokens: 1}).Reused)
	other := slices.Concat(first.PromptIDs, first.IDs[:4], []int{1})
	assert.Equal(t, len(first.PromptIDs), generate(t, m, decoder.Request{PromptIDs: other, MaxTokens: 1}).Reused)
}

func TestTurnsAreReusedThoughTheTemplateRewritesTheLastAnswersStart(t *testing.T) {
	m := openDecoder(t, cases.Changed(t, "llama", "chat_template.jinja", "<s>assistant", "<s>assistant thinks"), nil)
	request := decoder.Request{Messages: []decoder.Message{{Role: "user", Content: sentence}}, MaxTokens: 2}
	first := generate(t, m, request)
	request.Messages = append(request.Messages, decoder.Message{Role: "assistant", Content: "a"},
		decoder.Message{Role: "user"})
	second := generate(t, m, request)
	assert.Greater(t, second.Reused, slices.Index(first.PromptIDs, m.Tokenizer().Ends()[0]))
}

func TestPromptsMayBeGivenAsOptions(t *testing.T) {
	m := openEncoder(t, cases.Dir(t, "mpnet"), &encoder.Options{QueryPrompt: "query: ", DocumentPrompt: "passage: "})
	query, err := m.EmbedQuery(t.Context(), sentence)
	require.NoError(t, err)
	documents, err := m.EmbedDocuments(t.Context(), []string{sentence})
	require.NoError(t, err)
	assert.Equal(t, embed(t, m, "query: "+sentence), query)
	assert.Equal(t, embed(t, m, "passage: "+sentence), documents[0])
}

func TestACallerCanLearnWhichTextsWereCut(t *testing.T) {
	var cut []int
	ctx := encoder.OnTruncate(t.Context(), func(index int) { cut = append(cut, index) })
	texts := []string{"a a a a a a", "a a a a a a a", "a", strings.Repeat("a ", 9999)}
	_, err := openEncoder(t, cases.Dir(t, "mpnet"), &encoder.Options{MaxTokens: 8}).Embed(ctx, texts)
	require.NoError(t, err)
	assert.Equal(t, []int{1, 3}, cut)
	cut = nil
	_, err = openEncoder(t, cases.Dir(t, "bert-reranker"), &encoder.Options{MaxTokens: 10}).Rerank(ctx, "a", texts)
	require.NoError(t, err)
	assert.Equal(t, []int{1, 3}, cut)
}
