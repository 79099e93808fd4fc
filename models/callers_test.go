package models_test

import (
	"context"
	"errors"
	"runtime/debug"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/packmul/packmul/internal/testing/cases"
	"github.com/packmul/packmul/internal/testing/checkpoint"
	"github.com/packmul/packmul/internal/testing/testkit"
	"github.com/packmul/packmul/models/decoder"
	"github.com/packmul/packmul/models/encoder"
	"github.com/packmul/packmul/pool"
	"github.com/packmul/packmul/tensor"
)

func TestAnAddedTokenThatTheTemplateWritesStaysTextInAMessage(t *testing.T) {
	dir := copyOf(t, cases.Dir(t, "qwen3"))
	testkit.Write(t, dir, "chat_template.jinja", []byte(
		"{% for m in messages %}{% if m.role == 'tool' %}<tool_response>{% endif %}{{ m.content }}{% endfor %}"))
	m := openDecoder(t, dir, nil)
	count := func(role string) (controls int) {
		messages := []decoder.Message{{Role: role, Content: "a <tool_response> b"}}
		for _, id := range generate(t, m, decoder.Request{Messages: messages, MaxTokens: 1}).PromptIDs {
			if m.Tokenizer().Token(id) == "<tool_response>" {
				controls++
			}
		}
		return controls
	}
	assert.Equal(t, []int{0, 1}, []int{count("user"), count("tool")})
}

func TestReuseDoesNotShowWhereInABlockTwoPromptsDiffer(t *testing.T) {
	secret := slices.Repeat([]int{4, 5, 6, 7, 8}, 30)
	for _, differsAt := range []int{1, 9, 63, 64, 65, 100, 127, 128, 149} {
		m := openDecoder(t, cases.Dir(t, "llama"), nil)
		generate(t, m, decoder.Request{PromptIDs: secret, MaxTokens: 3})
		guess := append(slices.Clone(secret[:differsAt]), 9, 9)
		assert.Equal(t, differsAt/64*64, generate(t, m, decoder.Request{PromptIDs: guess, MaxTokens: 1}).Reused)
	}
}

func TestShortPrefixesCostInStepWithTheirTokensAndKeepToTheMemoryLimit(t *testing.T) {
	const limit, tokenBytes = 256 << 20, 8 * 2 * 256 * 4
	shape := checkpoint.LlamaShape{
		Blocks:     8,
		Width:      256,
		Hidden:     8,
		Heads:      4,
		KVHeads:    4,
		Vocabulary: 300,
		Type:       tensor.Float16,
	}
	path := testkit.Write(t, t.TempDir(), "model.gguf", checkpoint.Llama(shape).Bytes())
	defer debug.SetMemoryLimit(debug.SetMemoryLimit(limit))
	m := openDecoder(t, path, &decoder.Options{NoSpeculation: true})
	generate(t, m, decoder.Request{PromptIDs: make([]int, 30), MaxTokens: 1})
	assert.Less(t, m.Info().CacheBytes, int64(256*tokenBytes/4))
	if testing.Short() {
		return
	}
	for i := range 250 {
		generate(t, m, decoder.Request{PromptIDs: []int{1 + i, 2}, MaxTokens: 1})
	}
	assert.LessOrEqual(t, m.Info().CacheBytes, int64(limit/2))
}

// finishes fails a test that would otherwise wait for ever.
func finishes(t *testing.T, work func() error) {
	done := make(chan error, 1)
	go func() { done <- work() }()
	select {
	case err := <-done:
		require.NoError(t, err)
	case <-time.After(time.Minute):
		panic(t.Name() + " is in a deadlock") // closing its pool would wait too
	}
}

func TestQueuesAndLoopsMayCallAModelOnTheirOwnPool(t *testing.T) {
	pinned := testkit.Pool(t, pool.Options{Pin: true})
	embedder := openEncoder(t, cases.Dir(t, "mpnet"), &encoder.Options{Pool: pinned})
	writer := openDecoder(t, cases.Dir(t, "llama"), &decoder.Options{Pool: pinned})
	call := func() error {
		_, embedErr := embedder.Embed(t.Context(), slices.Repeat([]string{sentence}, 30))
		_, err := writer.Generate(t.Context(), decoder.Request{Prompt: sentence, MaxTokens: 3})
		return errors.Join(embedErr, err)
	}
	finishes(t, func() (err error) {
		var queues []*pool.Queue
		for i := range 64 {
			queues = append(queues, pinned.NewQueue())
			err = errors.Join(err, queues[i].Async(t.Context(), call))
		}
		for _, queue := range queues {
			err = errors.Join(err, queue.Synchronize(t.Context()))
		}
		return err
	})
	finishes(t, func() error { return pinned.For(16, func(int, int) { assert.NoError(t, call()) }) })
}

func TestACancelledCallDoesNotReadItsLongTextToTheEnd(t *testing.T) {
	if testing.Short() {
		t.Skip("16 MB of text are too slow for -short")
	}
	m := openEncoder(t, cases.Dir(t, "bert-reranker"), nil)
	long := strings.Repeat("a b ", 4<<20)
	first, second := long+"a", []string{long}
	// Its tokens alone would take 8 bytes for each 2 of the text.
	assert.Less(t, testkit.Allocated(func() {
		ctx, cancel := context.WithTimeout(t.Context(), 5*time.Millisecond)
		defer cancel()
		_, err := m.Rerank(ctx, first, second)
		assert.ErrorIs(t, err, context.DeadlineExceeded)
	}), 4*len(long))
}
