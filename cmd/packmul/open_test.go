package main

import (
	"crypto/sha256"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/packmul/packmul/internal/testing/cases"
	"github.com/packmul/packmul/internal/testing/testkit"
	"github.com/packmul/packmul/models/decoder"
)

func newUserCache(t *testing.T) string {
	cache := t.TempDir()
	for _, name := range []string{"XDG_CACHE_HOME", "HOME", "LocalAppData"} {
		t.Setenv(name, cache)
	}
	return cache
}

// publish serves a folder as the model a/b, and counts the requests for its weights.
func publish(t *testing.T, dir string) *atomic.Int64 {
	var downloads atomic.Int64
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if strings.HasPrefix(r.URL.Path, "/api/") {
			entries, _ := os.ReadDir(dir)
			var files []string
			for _, entry := range entries {
				files = append(files, fmt.Sprintf(`{"rfilename": %q}`, entry.Name()))
			}
			fmt.Fprintf(w, `{"sha": %q, "siblings": [%s]}`, strings.Repeat("a", 40), strings.Join(files, ","))
			return
		}
		if path.Ext(r.URL.Path) == ".safetensors" {
			downloads.Add(1)
		}
		file := filepath.Join(dir, path.Base(r.URL.Path))
		content, _ := os.ReadFile(file)
		w.Header().Set("Etag", fmt.Sprintf(`"%x"`, sha256.Sum256(content)))
		http.ServeFile(w, r, file)
	}))
	t.Cleanup(server.Close)
	for name, value := range map[string]string{
		"HF_ENDPOINT": server.URL, "HF_HUB_CACHE": t.TempDir(), "HF_HUB_OFFLINE": "",
	} {
		t.Setenv(name, value)
	}
	return &downloads
}

func TestAModelThatCannotRunIsRefusedBeforeItsWeightsArrive(t *testing.T) {
	newUserCache(t)
	downloads := publish(t, cases.Changed(t, "mpnet", "config.json", `"mpnet"`, `"albert"`))
	for _, command := range []string{"embed", "chat"} {
		_, log, _ := piped(t, "a", command, "a/b")
		assert.Contains(t, log, "albert")
	}
	assert.Zero(t, downloads.Load())

	publish(t, cases.Dir(t, "mpnet"))
	_, log, status := piped(t, "a", "embed", "a/b")
	assert.Zero(t, status, log)
}

func TestInfoDescribesAModelByName(t *testing.T) {
	publish(t, cases.Dir(t, "mpnet"))
	out, log, status := piped(t, "", "info", "a/b")
	assert.Zero(t, status, log)
	assert.Contains(t, out, "word_embeddings")
}

func TestEmbedNeedsAPromptForARoleAndCountsCutLines(t *testing.T) {
	dir := cases.Dir(t, "mpnet")
	_, log, status := piped(t, "a", "embed", dir, "-as", "query")
	assert.Equal(t, 1, status)
	assert.Contains(t, log, "-query-prompt")
	want, _, _ := piped(t, "query: a", "embed", dir)
	got, _, _ := piped(t, "a", "embed", dir, "-as", "query", "-query-prompt", "query: ")
	assert.Equal(t, want, got)

	_, log, _ = piped(t, "a a a a\na\na a a\n", "embed", dir, "-max-tokens", "4")
	assert.Contains(t, log, "2 of 3 lines were cut")
}

func TestChatSurvivesAnyFaultOfItsOwnPackedFile(t *testing.T) {
	cache, dir, link := newUserCache(t), cases.Dir(t, "llama"), filepath.Join(t.TempDir(), "link")
	want, _, _ := piped(t, "Once", "chat", dir, "-n", "9")
	chats := func(path string) {
		got, log, status := piped(t, "Once", "chat", path, "-n", "9")
		assert.Zero(t, status, log)
		assert.Equal(t, want, got)
	}
	if os.Symlink(dir, link) == nil {
		chats(link)
	}
	userCache, err := os.UserCacheDir()
	require.NoError(t, err)
	files, err := filepath.Glob(filepath.Join(userCache, "packmul", "packed", "*"))
	require.NoError(t, err)
	require.Len(t, files, 1)
	whole, err := os.ReadFile(files[0])
	require.NoError(t, err)
	flipped := slices.Clone(whole)
	flipped[len(flipped)-100] ^= 1
	for _, damaged := range [][]byte{whole[:len(whole)/2], flipped, []byte("something else")} {
		testkit.Write(t, filepath.Dir(files[0]), filepath.Base(files[0]), damaged)
		chats(dir)
		again, err := os.ReadFile(files[0])
		require.NoError(t, err)
		assert.Equal(t, whole, again)
	}
	require.NoError(t, os.RemoveAll(cache))
	testkit.Write(t, filepath.Dir(cache), filepath.Base(cache), nil) // so that no folder can be made
	chats(dir)
}

func TestAFullContextDropsTheOldestTurns(t *testing.T) {
	model, err := decoder.Open(cases.Dir(t, "llama"), &decoder.Options{Context: 150})
	require.NoError(t, err)
	defer func() { assert.NoError(t, model.Close()) }()
	var log strings.Builder
	system := decoder.Message{Role: "system", Content: "a"}
	c := &conversation{model: model, in: &invocation{stdout: io.Discard, stderr: &log}}
	c.request = decoder.Request{MaxTokens: 3, Messages: []decoder.Message{system}}
	for range 20 {
		require.NoError(t, c.answer(t.Context(), "Once"))
	}
	assert.Contains(t, log.String(), "oldest turns")
	assert.Equal(t, system, c.request.Messages[0])
	before := len(c.request.Messages)
	require.ErrorIs(t, c.answer(t.Context(), strings.Repeat("a b ", 200)), decoder.ErrTooLong)
	assert.Len(t, c.request.Messages, before)
}

func TestPullListAndRemove(t *testing.T) {
	cache := newUserCache(t)
	downloads := publish(t, cases.Dir(t, "llama"))
	out, log, status := piped(t, "", "info", "a/b")
	require.Zero(t, status, log)
	assert.Regexp(t, `model_type +"llama"`, out)
	assert.Zero(t, downloads.Load())

	_, log, status = piped(t, "", "pull", "a/b")
	require.Zero(t, status, log)
	assert.Contains(t, log, "downloading model.safetensors: 100%")
	t.Setenv("HF_HUB_OFFLINE", "1")
	out, _, _ = piped(t, "", "list")
	assert.Regexp(t, `a/b +a{40} .* MB +safetensors`, out)
	out, _, _ = piped(t, "", "info", "a/b")
	assert.Contains(t, out, "tensors")
	piped(t, "a", "chat", "a/b", "-n", "1")
	packed := func() []string {
		all, _ := filepath.Glob(filepath.Join(cache, "*", "*", "*.safetensors"))
		more, _ := filepath.Glob(filepath.Join(cache, "*", "*", "*", "*", "*.safetensors")) // on macOS
		return append(all, more...)
	}
	require.Len(t, packed(), 1)

	_, log, status = piped(t, "", "rm", "a/b")
	require.Zero(t, status, log)
	assert.Empty(t, packed())
	assert.NoDirExists(t, filepath.Join(os.Getenv("HF_HUB_CACHE"), "models--a--b"))
	_, log, _ = piped(t, "", "rm", "a/b")
	assert.Contains(t, log, "no such model")
}
