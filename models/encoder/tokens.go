package encoder

import (
	"context"
	"slices"

	"github.com/packmul/packmul/models/internal/tokenize"
	"github.com/packmul/packmul/models/tokenizer"
)

// A TokenVector is the model's last hidden state for one token.
type TokenVector struct {
	ID             int
	tokenizer.Span // which is empty for the model's own tokens, and for those of a prompt
	Vector         []float32
}

// EmbedTokens returns a vector for each token of each text, before any pooling. It cuts a long text as Embed does.
func (m *Model) EmbedTokens(ctx context.Context, texts []string) ([][]TokenVector, error) {
	tokens := make([][]TokenVector, len(texts))
	states, err := m.run(ctx, len(texts), func(i int) (item, error) {
		r := m.roles[plain]
		opts := &tokenize.Options{MaxTokens: r.limit, Lowercase: m.lowers}
		encoded, spans, err := m.words.EncodeSpans(ctx, r.prompt+texts[i], opts)
		for j, span := range spans {
			own := tokenizer.Span{Start: max(0, span.Start-len(r.prompt)), End: max(0, span.End-len(r.prompt))}
			tokens[i] = append(tokens[i], TokenVector{ID: encoded.IDs[j], Span: own})
		}
		return item{tokens: encoded.IDs, isCut: encoded.IsCut, output: eachTokensState, index: i}, err
	})
	if err != nil {
		return nil, err
	}
	for i := range tokens {
		for j, vector := range slices.Collect(slices.Chunk(states[i], m.weights.Width)) {
			tokens[i][j].Vector = vector
		}
	}
	return tokens, nil
}

// Tokenizer returns the model's tokenizer.
func (m *Model) Tokenizer() *tokenizer.Tokenizer {
	if !m.isMade() {
		return nil
	}
	return (*tokenizer.Tokenizer)(m.words)
}

// Splitter returns one whose pieces EmbedDocuments takes whole. Each repeats up to an eighth of the one before it.
func (m *Model) Splitter() tokenizer.Splitter {
	if !m.isMade() {
		return tokenizer.Splitter{}
	}
	r := m.roles[document]
	return tokenizer.Splitter{
		Tokenizer: m.Tokenizer(), MaxTokens: r.limit, Overlap: r.limit / 8, Prompt: r.prompt, Lowercase: m.lowers,
	}
}
