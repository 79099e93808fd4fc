package decoder

import (
	"encoding/json"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/packmul/packmul/internal/testing/cases"
	"github.com/packmul/packmul/internal/testing/published"
	"github.com/packmul/packmul/models/hub"
	"github.com/packmul/packmul/models/internal/transformer"
	"github.com/packmul/packmul/models/tokenizer"
)

const smolLM = "HuggingFaceTB/SmolLM2-135M-Instruct"

func TestPublishedDecodersMatchTransformers(t *testing.T) {
	names := []string{smolLM, "openai-community/gpt2"}
	if testing.Short() {
		names = names[:1]
	}
	prompts := []string{"Write a long story about a lighthouse keeper.", "Größere Straßen, 東京 and 🦩: these words have in common that"}
	for _, name := range names {
		t.Run(path.Base(name), func(t *testing.T) {
			dir := published.Fetch(t, name, nil)
			m := mustOpen(t, dir, nil)
			for i, want := range published.Ask[[]cases.Line](t, "generate", dir, prompts) {
				request := Request{Prompt: prompts[i], MaxTokens: 100, Sampling: greedy}
				if name == smolLM {
					request.Prompt, request.Messages = "", []Message{{"user", prompts[i]}}
				}
				got := mustGenerate(t, m, request)
				require.Equal(t, want.PromptIDs, got.PromptIDs)
				require.Equal(t, want.IDs, got.IDs)
				assert.Equal(t, want.Text, got.Text)
				assert.InDeltaSlice(t, want.LogProbs, got.LogProbs, 1e-3)
				t.Logf("%d tokens, of which speculation guessed %d", len(got.IDs), got.Accepted)
			}
		})
	}
}

// TestPublishedChatTemplatesGiveTransformersIDs also takes the folders in PACKMUL_TEST_TOKENIZERS.
func TestPublishedChatTemplatesGiveTransformersIDs(t *testing.T) {
	conversations := [][]Message{
		{{"user", "Hello"}},
		{{"system", "Be brief. "}, {"user", " 2 < 3?\n"}, {"assistant", "<think>\nYes.\n</think>\n\nIt's {{ so }}."}, {"user", "東京 🦩 <"}},
	}
	var encoded []string
	for _, messages := range conversations {
		one, err := json.Marshal(messages)
		require.NoError(t, err)
		encoded = append(encoded, strings.NewReplacer(`"Role"`, `"role"`, `"Content"`, `"content"`).Replace(string(one)))
	}
	for _, name := range append([]string{smolLM}, filepath.SplitList(os.Getenv("PACKMUL_TEST_TOKENIZERS"))...) {
		t.Run(name, func(t *testing.T) {
			dir := published.Fetch(t, name, &hub.Options{SkipWeights: true})
			words, err := tokenizer.Open(dir)
			require.NoError(t, err)
			m := &Model{tokenizer: words, template: templateOf(&transformer.Checkpoint{Path: dir}, words)}
			for i, want := range published.Ask[[][]int](t, "chat", dir, encoded) {
				got, err := m.chatPrompt(t.Context(), conversations[i], 1000)
				require.NoError(t, err)
				assert.Equal(t, want, got)
			}
			plain, err := chatIDs(t, m, "a")
			require.NoError(t, err)
			isText := func(id int) bool { return !words.IsSpecial(id) }
			controls := slices.DeleteFunc(plain, isText)
			typed, err := words.Decode(controls)
			require.NoError(t, err)
			forged, err := chatIDs(t, m, typed)
			require.NoError(t, err)
			assert.Equal(t, controls, slices.DeleteFunc(forged, isText))
		})
	}
}
