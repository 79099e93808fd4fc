package main

import (
	"bufio"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/packmul/packmul/internal/engine/isa"
	"github.com/packmul/packmul/internal/testing/cases"
)

const small = "bert-first-token"

func embed(input string, args ...string) (string, error) {
	var out strings.Builder
	err := run(args, strings.NewReader(input), &out, io.Discard)
	return out.String(), err
}

func TestEmbeddingsMatchTransformers(t *testing.T) {
	cases.Each(t, []string{"bert", small}, func(t *testing.T, dir string, expected []cases.Line) {
		var input string
		for _, line := range expected {
			input += line.Text + "\n"
		}
		out, err := embed(input, "-model", dir)
		require.NoError(t, err)
		got := cases.Parse[[]float32](t, out)
		require.Len(t, got, len(expected))
		for i, line := range expected {
			assert.InDeltaSlice(t, line.Embedding, got[i], 2e-5, line.Text)
		}
	})
}

func TestEmbeddingIsTheSameAloneAndInAnyBatchAndOnEveryCPU(t *testing.T) {
	t.Setenv("PACKMUL_BACKEND", "fallback")
	dir, texts := cases.Changed(t, small, "1_Pooling/config.json", `true, "pooling_mode_mean_tokens": false`, `false, "pooling_mode_mean_tokens": true`), "Once upon\n\na time, the layer's weights\n"
	var alone string
	for text := range strings.Lines(texts) {
		out, err := embed(text, "-model", dir, "-threads", "1")
		require.NoError(t, err)
		alone += out
	}
	asOnWindows := "\ufeff" + strings.TrimSuffix(strings.ReplaceAll(strings.Repeat(texts, 100), "\n", "\r\n"), "\r\n")
	together, err := embed(asOnWindows, "-model", dir, "-threads", "3")
	require.NoError(t, err)
	assert.Equal(t, strings.Repeat(alone, 100), together)
	if level, _ := isa.Selected(); level == isa.Portable {
		t.Skip("the portable kernel does not promise the others' bits")
	}
	assert.Equal(t, "2ec093437bc6afc4", fmt.Sprintf("%.8x", sha256.Sum256([]byte(alone))))
}

func TestEachLineIsAnsweredBeforeTheNextComes(t *testing.T) {
	in, questions := io.Pipe()
	answers, out := io.Pipe()
	done := make(chan error, 1)
	go func() {
		done <- errors.Join(run([]string{"-model", cases.Dir(t, small)}, in, out, io.Discard), out.Close())
	}()
	for range 2 {
		_, err := io.WriteString(questions, "a time\n")
		require.NoError(t, err)
		answer, err := bufio.NewReader(answers).ReadString('\n')
		require.NoError(t, err)
		assert.Len(t, cases.Parse[[]float32](t, answer)[0], 16)
	}
	require.NoError(t, errors.Join(questions.Close(), <-done))
}

func TestWhatCannotRunIsRefusedByName(t *testing.T) {
	for _, c := range [][4]string{
		{"config.json", `"bert"`, `"albert"`, "albert"}, {"config.json", "gelu_new", "mish", "mish"},
		{"config.json", `"intermediate_size": 24`, `"intermediate_size": 25`, "intermediate.dense.weight"},
		{"config.json", "{", `{"position_embedding_type": "relative_key",`, "relative_key"},
		{"modules.json", "models.Pooling", "models.Dense", "Dense"}, {"1_Pooling/config.json", "cls_token", "median_tokens", "median_tokens"},
	} {
		out, err := embed("a\n", "-model", cases.Changed(t, small, c[0], c[1], c[2]))
		require.ErrorContains(t, err, c[3])
		assert.Empty(t, out)
	}
	out, err := embed("fine\nna\xefve\n", "-model", cases.Dir(t, small))
	require.ErrorContains(t, err, "line 2: it is not UTF-8")
	assert.Equal(t, 1, strings.Count(out, "\n"))
}

func TestBench(t *testing.T) {
	out, err := embed("", "-model", cases.Dir(t, small), "-bench", "-r", "1")
	require.NoError(t, err)
	assert.Contains(t, out, "| 32×20 |")
}
