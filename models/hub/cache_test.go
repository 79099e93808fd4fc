package hub_test

import (
	"crypto/md5"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/packmul/packmul/internal/testing/checkpoint"
	"github.com/packmul/packmul/internal/testing/testkit"
	"github.com/packmul/packmul/models/hub"
)

// asPythonLeavesIt fetches the model, and then removes packmul's receipt and some files.
func asPythonLeavesIt(t *testing.T, s *server, without ...string) (dir string) {
	dir = requireWeights(t, name, nil)
	require.NoError(t, os.RemoveAll(s.folder(".packmul")))
	for _, file := range without {
		require.NoError(t, os.Remove(filepath.Join(dir, file)))
	}
	return dir
}

func TestASnapshotThatMayLackItsModulesIsNotUsed(t *testing.T) {
	for _, missing := range []string{"modules.json", "sentence_bert_config.json", "tokenizer_config.json"} {
		s := newServer(t)
		s.files["modules.json"] = `[{"path": "", "type": "m.Transformer"}]`
		s.files["sentence_bert_config.json"], s.files["tokenizer_config.json"] = "{ }", "{  }"
		asPythonLeavesIt(t, s, missing)
		for _, code := range []int{429, 503, 403} {
			s.meddleWith("/", -1, status(code))
			_ = fetchError(t, name)
		}
		t.Setenv("HF_HUB_OFFLINE", "1")
		assert.ErrorContains(t, fetchError(t, name), missing)
		require.NoError(t, os.MkdirAll(s.folder(".no_exist", commit), 0o777))
		testkit.Write(t, s.folder(".no_exist", commit), missing, nil)
		requireWeights(t, name, nil)
	}
}

func TestALanguageModelNeedsNoWordOfModules(t *testing.T) {
	s := newServer(t)
	s.files["config.json"] = `{"architectures": ["LlamaForCausalLM"]}`
	asPythonLeavesIt(t, s)
	require.NoError(t, os.RemoveAll(s.folder(".no_exist", commit, "modules.json")))
	t.Setenv("HF_HUB_OFFLINE", "1")
	requireWeights(t, name, nil)
}

func TestAReceiptOfVersion1StillServesOffline(t *testing.T) {
	s := newServer(t)
	requireWeights(t, name, nil)
	require.NoError(t, os.RemoveAll(s.folder(".no_exist")))
	testkit.Write(t, s.folder(".packmul"), commit+".json",
		[]byte(`{"version":1,"files":["config.json","tokenizer.json","model.safetensors"],"has_weights":true}`))
	t.Setenv("HF_HUB_OFFLINE", "1")
	requireWeights(t, name, nil)
}

func TestOnlyRefreshLeavesTheCachedCommit(t *testing.T) {
	s := newServer(t)
	dir := asPythonLeavesIt(t, s)
	s.commit = strings.Repeat("f", 40)
	assert.Equal(t, dir, requireWeights(t, name, nil))
}

func TestRefreshingOnlyTheSettingsKeepsTheWorkingModel(t *testing.T) {
	s := newServer(t)
	dir := requireWeights(t, name, nil)
	s.commit = strings.Repeat("f", 40)
	newer, err := hub.Fetch(t.Context(), name, &hub.Options{Refresh: true, SkipWeights: true})
	require.NoError(t, err)
	assert.NotEqual(t, dir, newer)
	t.Setenv("HF_HUB_OFFLINE", "1")
	assert.Equal(t, dir, requireWeights(t, name, nil))
}

func TestACachedModelOpensWhenAccessIsRefused(t *testing.T) {
	s := newServer(t)
	s.files["special_tokens_map.json"] = "{ }"
	asPythonLeavesIt(t, s, "special_tokens_map.json")
	for _, part := range []string{"/api/", "/resolve/"} {
		s.meddleWith(part, -1, status(403))
		requireWeights(t, name, nil)
	}
	if os.Geteuid() == 0 {
		return // whom no permission stops
	}
	s.meddleWith("/", 0, nil)
	require.NoError(t, os.Chmod(s.folder("snapshots", commit), 0o555))
	requireWeights(t, name, nil)
	require.NoError(t, os.Chmod(s.folder("snapshots", commit), 0o755))
}

func TestAFileThatIsCutShortIsDownloadedAgain(t *testing.T) {
	for _, hasReceipt := range []bool{true, false} {
		s := newServer(t)
		s.files["model.safetensors"] = string(checkpoint.RawSafetensors(
			`{"a":{"dtype":"U8","shape":[99],"data_offsets":[0,99]}}`, make([]byte, 99)))
		dir, err := hub.Fetch(t.Context(), name, nil)
		require.NoError(t, err)
		if !hasReceipt {
			require.NoError(t, os.RemoveAll(s.folder(".packmul")))
		}
		files := []string{"model.safetensors", "tokenizer.json"}
		for _, file := range files {
			require.NoError(t, os.Truncate(filepath.Join(dir, file), int64(len(s.files[file])-2)))
		}
		_, err = hub.Fetch(t.Context(), name, nil)
		require.NoError(t, err)
		for _, file := range files {
			content, err := os.ReadFile(filepath.Join(dir, file))
			require.NoError(t, err)
			assert.Equal(t, s.files[file], string(content))
		}
	}
}

func TestMirrorsOfOtherKinds(t *testing.T) {
	serve := func(tag string) http.HandlerFunc {
		return func(w http.ResponseWriter, _ *http.Request) {
			w.Header().Set("Etag", strconv.Quote(tag))
			w.Header().Set("Content-Length", strconv.Itoa(len(weights)))
			fmt.Fprint(w, weights)
		}
	}
	sameHost := func(w http.ResponseWriter, r *http.Request) {
		if r.URL.RawQuery != "" {
			serve(strings.Repeat("0", 64))(w, r)
			return
		}
		w.Header().Set("X-Linked-Etag", strconv.Quote(hashOf("model.safetensors", weights)))
		http.Redirect(w, r, r.URL.Path+"?stored", http.StatusFound)
	}
	for _, answer := range []http.HandlerFunc{
		sameHost, serve(fmt.Sprintf("%x", md5.Sum([]byte(weights)))), serve("5f3a-4e200"),
	} {
		newServer(t).meddleWith("model.safetensors", -1, answer)
		requireWeights(t, name, nil)
	}
	newServer(t).meddleWith("model.safetensors", -1, serve(strings.Repeat("0", 32)))
	assert.ErrorContains(t, fetchError(t, name), "does not match its hash")
}

func TestLinksCanBeSwitchedOff(t *testing.T) {
	newServer(t)
	t.Setenv("HF_HUB_DISABLE_SYMLINKS", "1")
	info, err := os.Lstat(filepath.Join(requireWeights(t, name, nil), "model.safetensors"))
	require.NoError(t, err)
	assert.True(t, info.Mode().IsRegular())
}

func TestAPickleLeadsToTheHubsConvertedCopy(t *testing.T) {
	s := newServer(t)
	delete(s.files, "model.safetensors")
	assert.ErrorContains(t, fetchError(t, name), name+"@refs/pr/N")
	s.meddleWith("/discussions", -1, func(w http.ResponseWriter, _ *http.Request) {
		fmt.Fprint(w, `{"discussions": [{"num": 9, "isPullRequest": true, "author": {"name": "other"}},
			{"num": 130, "isPullRequest": true, "author": {"name": "SFconvertbot"}}]}`)
	})
	assert.ErrorContains(t, fetchError(t, name), name+"@refs/pr/130")
}

func TestAnAdapterIsFetchedWithItsModel(t *testing.T) {
	s := newServer(t)
	s.files["adapter_config.json"] = `{"base_model_name_or_path": "a/b"}`
	s.files["adapter_model.safetensors"] = "adapter"
	assert.FileExists(t, filepath.Join(requireWeights(t, name, nil), "adapter_model.safetensors"))
	delete(s.files, "model.safetensors")
	s.commit = strings.Repeat("f", 40)
	assert.ErrorContains(t, fetchError(t, name+"@"+s.commit), `only an adapter, for the model "a/b"`)
}
