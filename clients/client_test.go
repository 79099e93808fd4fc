// Package clients_test runs other people's libraries with packmul. scripts/test-clients.sh starts the server for them.
package clients_test

import (
	"encoding/json"
	"errors"
	"io"
	"os"
	"testing"

	openai "github.com/sashabaranov/go-openai"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func newClient(t *testing.T) *openai.Client {
	config := openai.DefaultConfig(os.Getenv("OPENAI_API_KEY"))
	config.BaseURL = os.Getenv("OPENAI_BASE_URL")
	require.Contains(t, config.BaseURL, "127.0.0.1", "scripts/test-clients.sh runs this test")
	return openai.NewClientWithConfig(config)
}

func all[Event any](t *testing.T, receive func() (Event, error)) (events []Event) {
	for {
		event, err := receive()
		if errors.Is(err, io.EOF) {
			return events
		}
		require.NoError(t, err)
		events = append(events, event)
	}
}

func TestChat(t *testing.T) {
	client := newClient(t)
	request := openai.ChatCompletionRequest{
		Model: "qwen2-window", Messages: []openai.ChatCompletionMessage{{Role: "user", Content: "Hello"}},
		MaxCompletionTokens: 9, Temperature: 0.7, Seed: new(1), LogProbs: true, TopLogProbs: 2,
	}
	whole, err := client.CreateChatCompletion(t.Context(), request)
	require.NoError(t, err)
	assert.Len(t, whole.Choices[0].LogProbs.Content[0].TopLogProbs, 2)
	stream, err := client.CreateChatCompletionStream(t.Context(), request)
	require.NoError(t, err)
	text := ""
	for _, event := range all(t, stream.Recv) {
		text += event.Choices[0].Delta.Content
	}
	assert.Equal(t, whole.Choices[0].Message.Content, text)

	parameters := json.RawMessage(`{"properties": {"on": {"const": true}}, "required": ["on"], ` +
		`"additionalProperties": false}`)
	request.Tools = []openai.Tool{
		{Type: "function", Function: &openai.FunctionDefinition{Name: "set", Parameters: parameters}},
	}
	request.ToolChoice = openai.ToolChoice{Type: "function", Function: openai.ToolFunction{Name: "set"}}
	request.MaxCompletionTokens = 0
	called, err := client.CreateChatCompletion(t.Context(), request)
	require.NoError(t, err)
	assert.JSONEq(t, `{"on": true}`, called.Choices[0].Message.ToolCalls[0].Function.Arguments)
}

func TestCompletions(t *testing.T) {
	client := newClient(t)
	request := openai.CompletionRequest{Model: "qwen2-window", Prompt: "Once", LogProbs: 1}
	whole, err := client.CreateCompletion(t.Context(), request)
	require.NoError(t, err)
	assert.NotEmpty(t, whole.Choices[0].LogProbs.Tokens)
	stream, err := client.CreateCompletionStream(t.Context(), request)
	require.NoError(t, err)
	text := ""
	for _, event := range all(t, stream.Recv) {
		text += event.Choices[0].Text
	}
	assert.Equal(t, whole.Choices[0].Text, text)
}

func TestEmbeddingsAndModels(t *testing.T) {
	client := newClient(t)
	request := openai.EmbeddingRequestStrings{Model: "mpnet", Input: []string{"once", "a time"}}
	floats, err := client.CreateEmbeddings(t.Context(), request)
	require.NoError(t, err)
	request.EncodingFormat = openai.EmbeddingEncodingFormatBase64
	packed, err := client.CreateEmbeddings(t.Context(), request)
	require.NoError(t, err)
	assert.Len(t, floats.Data[1].Embedding, 16)
	assert.Equal(t, floats.Data, packed.Data)

	models, err := client.ListModels(t.Context())
	require.NoError(t, err)
	assert.Len(t, models.Models, 4)
	_, err = client.GetModel(t.Context(), "other")
	refusal, _ := errors.AsType[*openai.APIError](err)
	require.NotNil(t, refusal)
	assert.Equal(t, "model_not_found", refusal.Code)
}
