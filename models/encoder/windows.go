package encoder

import (
	"context"
	"math"
	"slices"

	"github.com/packmul/packmul/models/internal/tokenize"
)

// A window is some of a text's tokens, from first up to end, which the model reads together.
type window struct {
	first, end int
	offset     int // of the first in the model's input
}

// windowsOver covers so many tokens with windows of a size, each of which repeats some tokens of the last.
func windowsOver(tokens, size, overlap int) (all []window) {
	for first := 0; first < tokens; first += size - overlap {
		all = append(all, window{first: first, end: min(first+size, tokens)})
		if first+size >= tokens {
			break
		}
	}
	return all
}

func (m *Model) locate(ctx context.Context, text string) (tokenize.Located, error) {
	return m.words.Locate(ctx, text, &tokenize.Options{Lowercase: m.lowers})
}

// softmax returns the shares of some logits.
func softmax(logits []float32) []float32 {
	highest := slices.Max(logits)
	shares := make([]float32, len(logits))
	var total float64
	for i, logit := range logits {
		share := math.Exp(float64(logit - highest))
		shares[i] = float32(share)
		total += share
	}
	for i := range shares {
		shares[i] /= float32(total)
	}
	return shares
}
