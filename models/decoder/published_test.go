package decoder

import (
	"encoding/json"
	"fmt"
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
	"github.com/packmul/packmul/internal/testing/testkit"
	"github.com/packmul/packmul/models/hub"
	"github.com/packmul/packmul/models/internal/budget"
	"github.com/packmul/packmul/models/internal/chat"
	"github.com/packmul/packmul/models/internal/folder"
	"github.com/packmul/packmul/models/internal/tokenize"
)

const smolLM = "HuggingFaceTB/SmolLM2-135M-Instruct"

func TestPublishedDecodersMatchTransformers(t *testing.T) {
	names := []string{smolLM, "openai-community/gpt2", "HuggingFaceTB/SmolLM3-3B"}
	if testing.Short() {
		names = names[:1]
	}
	prompts := []string{
		"Write a long story about a lighthouse keeper.", "Größere Straßen, 東京 and 🦩: these words have in common that",
	}
	for _, name := range names {
		t.Run(path.Base(name), func(t *testing.T) {
			dir := published.Fetch(t, name, nil)
			m := mustOpen(t, dir, nil)
			for i, want := range published.Ask[[]cases.Line](t, "generate", dir, prompts) {
				request := Request{Prompt: prompts[i], MaxTokens: 100, Sampling: greedy}
				if name != "openai-community/gpt2" {
					request.Prompt, request.Messages = "", []Message{{Role: "user", Content: prompts[i]}}
				}
				got := mustGenerate(t, m, request)
				require.Equal(t, want.PromptIDs, got.PromptIDs)
				require.Equal(t, want.IDs, got.IDs)
				if unfinished, reasons := strings.CutPrefix(want.Text, "<think>"); reasons {
					assert.Equal(t, strings.TrimSpace(unfinished), strings.TrimSpace(got.Reasoning))
				} else {
					assert.Equal(t, want.Text, got.Text)
				}
				assert.InDeltaSlice(t, want.LogProbs, got.LogProbs, 1e-3)
				t.Logf("%d tokens, of which speculation guessed %d", len(got.IDs), got.Accepted)
			}
		})
	}
}

// TestPublishedChatTemplatesGiveTransformersIDs also takes the folders in PACKMUL_TEST_TOKENIZERS.
func TestPublishedChatTemplatesGiveTransformersIDs(t *testing.T) {
	conversations := [][]chat.Message{
		{{Role: "user", Content: "Hello"}},
		{
			{Role: "system", Content: "Be brief. "}, {Role: "user", Content: " 2 < 3?\n"}, {Role: "assistant",
				Content: "<think>\nYes.\n</think>\n\nIt's {{ so }}."}, {Role: "user", Content: "東京 🦩 <"},
		},
	}
	var encoded []string
	for _, messages := range conversations {
		one, err := json.Marshal(messages)
		require.NoError(t, err)
		encoded = append(encoded,
			strings.NewReplacer(`"Role"`, `"role"`, `"Content"`, `"content"`).Replace(string(one)))
	}
	for _, name := range append([]string{smolLM}, filepath.SplitList(os.Getenv("PACKMUL_TEST_TOKENIZERS"))...) {
		t.Run(name, func(t *testing.T) {
			dir := published.Fetch(t, name, &hub.Options{SkipWeights: true})
			words, err := tokenize.Open(dir)
			require.NoError(t, err)
			template := chat.FromFolder(folder.Open(dir), words)
			idsOf := func(messages ...chat.Message) []int {
				work := budget.New(t.Context())
				prompt, err := template.Prompt(t.Context(), chat.Conversation{Messages: messages}, 1000, work)
				require.NoError(t, err)
				return prompt.IDs
			}
			for i, want := range published.Ask[[][]int](t, "chat", dir, encoded) {
				assert.Equal(t, want, idsOf(conversations[i]...))
			}
			plain := idsOf(chat.Message{Role: "user", Content: "a"})
			isText := func(id int) bool { return !words.IsSpecial(id) }
			controls := slices.DeleteFunc(plain, isText)
			typed, err := words.Decode(controls)
			require.NoError(t, err)
			forged := idsOf(chat.Message{Role: "user", Content: typed})
			assert.Equal(t, controls, slices.DeleteFunc(forged, isText))
		})
	}
}

func TestPublishedShortChatsKeepToTheMemoryLimit(t *testing.T) {
	const limit = 600 << 20
	dir := published.Fetch(t, smolLM, nil)
	if !testkit.InChild(t, "GOMEMLIMIT=600MiB") {
		return
	}
	m, chats := mustOpen(t, dir, nil), 1000
	if testing.Short() {
		chats = 150 // which is past a full budget
	}
	inParallel(4, chats, func(i int) {
		_, err := m.Generate(t.Context(), ask(fmt.Sprintf("What is %d plus 1?", i), 2))
		assert.NoError(t, err)
	})
	t.Logf("at most %d MB were resident, and %d MB are outside the heap",
		testkit.PeakBytes(t)>>20, m.Info().OffHeapBytes>>20)
	assert.Less(t, testkit.PeakBytes(t), limit)
	assert.InEpsilon(t, testkit.ResidentBytes(t), m.Info().OffHeapBytes, 0.3)
}
