package models_test

import (
	"crypto/sha256"
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/packmul/packmul/internal/testing/cases"
	"github.com/packmul/packmul/internal/testing/checkpoint"
	"github.com/packmul/packmul/internal/testing/testkit"
	"github.com/packmul/packmul/models/decoder"
	"github.com/packmul/packmul/models/encoder"
)

func needInt16(t *testing.T) {
	testkit.NeedInt16Math(t)
	t.Setenv("PACKMUL_BACKEND", "")
}

func TestUnderInt16MathEveryEncoderKeepsItsBitsInABatchAndFromAPackedFile(t *testing.T) {
	needInt16(t)
	texts, digest := []string{"a cat", strings.Repeat("the rain is wet ", 9), "the", "a dog and a cat"}, sha256.New()
	for _, name := range []string{
		"bert-poolings", "deberta", "distilbert", "embedding-gemma", "gte", "modernbert", "mpnet", "nomic-bert",
		"qwen3-embedding", "roberta", "xlm-roberta",
	} {
		dir, opts := cases.Dir(t, name), &encoder.Options{Int16Math: true, Packed: filepath.Join(t.TempDir(), "packed")}
		together, err := openEncoder(t, dir, opts).Embed(t.Context(), slices.Repeat(texts, 9))
		require.NoError(t, err)
		mapped, exact := openEncoder(t, dir, opts), openEncoder(t, dir, &encoder.Options{Packed: opts.Packed})
		require.Contains(t, mapped.Info().Kernel, "int16")
		for i, text := range texts {
			require.Equal(t, together[i], embed(t, mapped, text), name)
			require.InDeltaSlice(t, embed(t, exact, text), together[i], 5e-3, name)
			digest.Write(checkpoint.Encode(together[i]))
		}
	}
	assert.Equal(t, "075b10bcb66638fb", fmt.Sprintf("%.8x", digest.Sum(nil)), "on every CPU")
}

func TestUnderInt16MathEveryDecoderIsNearFloat32AndKeepsItsBitsFromAPackedFile(t *testing.T) {
	needInt16(t)
	r := decoder.Request{PromptIDs: []int{5, 9, 7, 11, 30, 4}, MaxTokens: 6, IgnoreEnd: true,
		Sampling: &decoder.Sampling{}}
	digest := sha256.New()
	for _, name := range append([]string{"llama", "mistral", "gemma3", "gpt2", "phi3", "qwen2", "qwen3-heads"},
		cases.Recent...) {
		dir, opts := cases.Dir(t, name), &decoder.Options{Int16Math: true, Packed: filepath.Join(t.TempDir(), "packed")}
		got := generate(t, openDecoder(t, dir, opts), r)
		mapped := openDecoder(t, dir, opts)
		require.Contains(t, mapped.Info().Kernel, "int16")
		require.Equal(t, got.LogProbs, generate(t, mapped, r).LogProbs, name)
		require.InDelta(t, generate(t, openDecoder(t, dir, nil), r).LogProbs[0], got.LogProbs[0], 0.01, name)
		digest.Write(checkpoint.Encode(got.LogProbs))
	}
	assert.Equal(t, "15f8b592006e811f", fmt.Sprintf("%.8x", digest.Sum(nil)), "on every CPU")
	_, err := decoder.Open(cases.Dir(t, "llama"), &decoder.Options{Int16Math: true, BF16Math: true})
	require.ErrorContains(t, err, "choose one")
}
