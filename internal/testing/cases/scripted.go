package cases

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/packmul/packmul/internal/testing/checkpoint"
	"github.com/packmul/packmul/internal/testing/testkit"
	"github.com/packmul/packmul/tensor"
)

// These are the added tokens of a scripted model. The first is its end token.
var (
	specialMarkers = []string{
		"</s>", "<s>", "<|im_start|>", "<|im_end|>", "<|eot_id|>", "<|python_tag|>", "[TOOL_CALLS]", "[ARGS]",
		"<|turn>", "<turn|>", "<|tool_call>", "<tool_call|>", `<|"|>`, "<|channel>", "<channel|>", "<|end|>",
	}
	plainMarkers = []string{"<think>", "</think>", "<tool_call>", "</tool_call>", "<|tool_call|>", "<|/tool_call|>"}
)

const scriptedWidth = 288

// Scripted writes a chat model with a token for each byte and some markers. Where a prompt has so many tokens,
// the model then wants to say the given ones, and to end.
func Scripted(t testing.TB, template string, promptTokens int, answer []int) string {
	dir := t.TempDir()
	writeByteTokenizer(t, dir)
	testkit.Write(t, dir, "chat_template.jinja", []byte(template))
	context := max(promptTokens+2*len(answer)+64, 1024)
	if promptTokens == 0 {
		context = 8192
	}
	testkit.Write(t, dir, "config.json", fmt.Appendf(nil, `{"model_type": "gpt2", "n_embd": %d, "n_head": 9,
		"n_layer": 1, "n_inner": 16, "n_positions": %d, "vocab_size": %[1]d, "eos_token_id": 256}`,
		scriptedWidth, context))

	// A position's embedding names the next token, and nothing else adds to it.
	places, head := make([]float32, context*scriptedWidth), make([]float32, scriptedWidth*scriptedWidth)
	for place := range context {
		next := 256
		if i := place + 1 - promptTokens; i >= 0 && i < len(answer) {
			next = answer[i]
		}
		places[place*scriptedWidth+next] = 1
	}
	for token := range scriptedWidth {
		head[token*scriptedWidth+token] = 1
	}
	tensors := []checkpoint.Tensor{
		checkpoint.Of("transformer.wte.weight", tensor.New(tensor.Float32, scriptedWidth, scriptedWidth)),
		checkpoint.Of("transformer.wpe.weight", tensor.Of(context, scriptedWidth, places)),
		checkpoint.Of("lm_head.weight", tensor.Of(scriptedWidth, scriptedWidth, head)),
	}
	vector := func(name string, size int, value float32) checkpoint.Tensor {
		return checkpoint.Of("transformer."+name, tensor.Of(1, size, slices.Repeat([]float32{value}, size)), size)
	}
	for _, norm := range []string{"h.0.ln_1", "h.0.ln_2", "ln_f"} {
		tensors = append(tensors, vector(norm+".weight", scriptedWidth, 1), vector(norm+".bias", scriptedWidth, 0))
	}
	for name, shape := range map[string][2]int{
		"attn.c_attn": {scriptedWidth, 3 * scriptedWidth}, "attn.c_proj": {scriptedWidth, scriptedWidth},
		"mlp.c_fc": {scriptedWidth, 16}, "mlp.c_proj": {16, scriptedWidth},
	} {
		weight := checkpoint.Of("transformer.h.0."+name+".weight", tensor.New(tensor.Float32, shape[0], shape[1]))
		tensors = append(tensors, weight, vector("h.0."+name+".bias", shape[1], 0))
	}
	testkit.Write(t, dir, "model.safetensors", checkpoint.Safetensors(0, tensors...))
	return dir
}

func writeByteTokenizer(t testing.TB, dir string) {
	vocabulary := map[string]int{}
	for b := range 256 {
		vocabulary[fmt.Sprintf("<0x%02X>", b)] = b
	}
	var added []string
	for i, marker := range slices.Concat(specialMarkers, plainMarkers) {
		vocabulary[marker] = 256 + i
		added = append(added, fmt.Sprintf(`{"id": %d, "content": %q, "special": %t}`,
			256+i, marker, i < len(specialMarkers)))
	}
	listed, err := json.Marshal(vocabulary)
	require.NoError(t, err)
	testkit.Write(t, dir, "tokenizer.json", fmt.Appendf(nil, `{"added_tokens": [%s],
		"decoder": {"type": "Sequence", "decoders": [{"type": "ByteFallback"}, {"type": "Fuse"}]},
		"model": {"type": "BPE", "byte_fallback": true, "vocab": %s, "merges": []}}`, strings.Join(added, ","), listed))
	testkit.Write(t, dir, "tokenizer_config.json",
		[]byte(`{"tokenizer_class": "PreTrainedTokenizerFast", "bos_token": "<s>", "eos_token": "</s>"}`))
}
