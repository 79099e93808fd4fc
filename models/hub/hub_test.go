package hub_test

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"net/http"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/packmul/packmul/internal/testing/testkit"
	"github.com/packmul/packmul/models/hub"
)

const name = "owner/model"

func requireWeights(t *testing.T, name string, opts *hub.Options) string {
	t.Helper()
	dir, err := hub.Fetch(t.Context(), name, opts)
	require.NoError(t, err)
	content, err := os.ReadFile(filepath.Join(dir, "model.safetensors"))
	require.NoError(t, err)
	require.True(t, weights == string(content)) //nolint:testifylint // a difference would be too long to print
	return dir
}

func fetchError(t *testing.T, name string) error {
	dir, err := hub.Fetch(t.Context(), name, nil)
	require.Error(t, err)
	require.Empty(t, dir)
	return err
}

func TestOnlyWhatIsReadIsFetchedAndOnlyOnce(t *testing.T) {
	s := newServer(t)
	var last hub.Progress
	assert.Equal(t, s.folder("snapshots", commit), requireWeights(t, name, &hub.Options{Progress: func(p hub.Progress) {
		last = p
	}}))
	assert.Equal(t, hub.Progress{
		File:  "model.safetensors",
		Done:  int64(len(weights)),
		Total: int64(len(weights)),
	}, last)
	assert.ElementsMatch(t, []string{"config.json", "tokenizer.json", "model.safetensors"}, s.taken())
	ref, err := os.ReadFile(s.folder("refs", "main"))
	require.NoError(t, err)
	assert.Equal(t, commit, string(ref))

	s.meddleWith("/", -1, func(http.ResponseWriter, *http.Request) {
		assert.Fail(t, "a cached model needs no network")
	})
	requireWeights(t, name, nil)
	requireWeights(t, name+"@"+commit, nil)
	assert.Equal(t, s.folder("snapshots", commit), requireWeights(t, s.folder("snapshots", commit), nil))
}

func TestRefreshAndRevisions(t *testing.T) {
	s := newServer(t)
	requireWeights(t, name, nil)
	s.taken()
	s.commit, s.files["config.json"] = strings.Repeat("f", 40), `{"new": true}`
	assert.Equal(t, s.folder("snapshots", s.commit), requireWeights(t, name, &hub.Options{Refresh: true}))
	assert.Contains(t, s.taken(), "config.json")
	requireWeights(t, name+"@refs/pr/1", nil)
	assert.FileExists(t, s.folder("refs", "refs", "pr", "1"))
	assert.Empty(t, s.taken())
}

func TestShardsModulesAndOldVocabularies(t *testing.T) {
	s := newServer(t)
	delete(s.files, "model.safetensors")
	delete(s.files, "tokenizer.json")
	wanted := map[string]string{
		"model.safetensors.index.json": `{"weight_map": {"a": "1.safetensors", "b": "2.safetensors", "c": ` +
			`"1.safetensors"}}`, "1.safetensors": "1", "2.safetensors": "2",
		"modules.json": `[{"path": "", "type": "m.Transformer"}, {"path": "1_Pooling", "type": ` +
			`"m.Pooling"}, {"path": "2_Dense", "type": "m.Dense"}, {"path": "3", "type": "m.Normalize"}]`,
		"1_Pooling/config.json": "[1]", "2_Dense/config.json": "[2]",
		"2_Dense/model.safetensors": "3", "config.json": "{}", "vocab.txt": "a",
	}
	maps.Copy(s.files, wanted)
	_, err := hub.Fetch(t.Context(), name, &hub.Options{SkipWeights: true})
	require.NoError(t, err)
	first := s.taken()
	assert.NotContains(t, strings.Join(first, " "), "safetensors")
	_, err = hub.Fetch(t.Context(), name, nil)
	require.NoError(t, err)
	assert.ElementsMatch(t, slices.Collect(maps.Keys(wanted)), append(first, s.taken()...))
}

func TestWhatPythonLeftIsCompletedOrUsedOffline(t *testing.T) {
	s := newServer(t)
	s.files["generation_config.json"] = "[]"
	dir := requireWeights(t, name, nil)
	asPythonLeavesIt := func() {
		require.NoError(t, os.RemoveAll(s.folder(".packmul")))
		require.NoError(t, os.Remove(filepath.Join(dir, "generation_config.json")))
	}
	asPythonLeavesIt()
	requireWeights(t, name, nil)
	asPythonLeavesIt()
	s.Close()
	requireWeights(t, name, nil)

	t.Setenv("HF_HUB_OFFLINE", "yes")
	requireWeights(t, name, nil)
	require.NoError(t, os.Remove(filepath.Join(dir, "model.safetensors")))
	assert.ErrorContains(t, fetchError(t, name), "HF_HUB_OFFLINE is set")
}

func TestACutDownloadResumes(t *testing.T) {
	s := newServer(t)
	s.meddleWith("/store/", 1, cutAfter(100_000))
	requireWeights(t, name, nil)
	assert.Contains(t, s.taken(), "model.safetensors bytes=100000-")
}

func TestAServerThatCannotResumeOrFallsSilent(t *testing.T) {
	s := newServer(t)
	t.Setenv("HF_HUB_DOWNLOAD_TIMEOUT", "1")
	answers := []http.HandlerFunc{
		cutAfter(1000), func(_ http.ResponseWriter, r *http.Request) {
			<-r.Context().Done()
		}, func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, weights) },
	}
	s.meddleWith("/store/", len(answers), func(w http.ResponseWriter, r *http.Request) {
		answer := answers[0]
		answers = answers[1:]
		answer(w, r)
	})
	requireWeights(t, name, nil)
}

func TestACancelledDownloadLeavesNoFileAndResumes(t *testing.T) {
	s := newServer(t)
	s.meddleWith("/store/", 1, cutAfter(50_000))
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	_, err := hub.Fetch(ctx, name, &hub.Options{Progress: func(p hub.Progress) {
		if p.Done == 50_000 {
			cancel()
		}
	}})
	require.ErrorIs(t, err, context.Canceled)
	assert.NoFileExists(t, s.folder("snapshots", commit, "model.safetensors"))
	assert.NoFileExists(t, s.folder("refs", "main"))
	requireWeights(t, name, nil)
	assert.Contains(t, s.taken(), "model.safetensors bytes=50000-")
}

func TestWrongBytesAreNeverKept(t *testing.T) {
	s := newServer(t)
	wrong := func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, strings.ToUpper(weights)) }
	s.meddleWith("/store/", 2, wrong)
	assert.ErrorContains(t, fetchError(t, name), "does not match its hash")
	assert.NoFileExists(t, s.folder("blobs", hashOf("model.safetensors", weights)))

	testkit.Write(t, s.folder("blobs"), hashOf("model.safetensors", weights)+".incomplete", []byte("a damaged start"))
	requireWeights(t, name, nil)
}

func TestFetchesAtOnceShareOneDownload(t *testing.T) {
	s := newServer(t)
	var wg sync.WaitGroup
	for range 8 {
		wg.Go(func() {
			_, err := hub.Fetch(t.Context(), name, nil)
			assert.NoError(t, err)
		})
	}
	wg.Wait()
	assert.Len(t, s.taken(), 3)
	requireWeights(t, name, nil)
}

func TestEachFailureNamesItsCauseAndTheWayOut(t *testing.T) {
	s := newServer(t)
	for want, c := range map[string]struct {
		part   string
		answer http.HandlerFunc
		kind   error
	}{
		"no file or folder.*no such model.*HF_TOKEN": {"/api/", status(404), fs.ErrNotExist},
		"no such model; check the name": {"/api/",
			status(401, "X-Error-Code", "RepoNotFound"), fs.ErrNotExist},
		"no such revision": {"/api/",
			status(404, "X-Error-Code", "RevisionNotFound"), fs.ErrNotExist},
		"gated; accept its terms.*HF_TOKEN": {"/resolve/",
			status(401, "X-Error-Code", "GatedRepo"), fs.ErrPermission},
		"refuses access.*HF_TOKEN": {"/api/", status(403), fs.ErrPermission},
		"refuses the token": {"/api/",
			status(401, "X-Error-Message", "Invalid credentials in Authorization header"), fs.ErrPermission},
		"no such model; check the name, which": {"/api/", status(401), fs.ErrNotExist},
		"too many requests.*later":             {"/api/", status(429, "Retry-After", "3600"), nil},
		"list of files; check HF_ENDPOINT":     {"/api/", status(200), nil},
		"no size or hash": {"/resolve/",
			status(200, "Etag", `"../../x"`, "Content-Length", "1"), nil},
	} {
		s.meddleWith(c.part, -1, c.answer)
		err := fetchError(t, name)
		assert.Regexp(t, want, err.Error())
		assert.True(t, c.kind == nil || errors.Is(err, c.kind), want)
	}
	s.meddleWith("/", 0, nil)
	delete(s.files, "model.safetensors")
	assert.ErrorContains(t, fetchError(t, name), "no model.safetensors")
	for _, mistyped := range []string{
		"./owner/model", filepath.Join(s.cache, "gone"), "a/b/c", "model.gguf", "", "owner/model@../x",
	} {
		assert.ErrorIs(t, fetchError(t, mistyped), fs.ErrNotExist)
	}
	s.Close()
	assert.Regexp(t, "connection to .* failed.*check the network", fetchError(t, name).Error())
}

func TestABusyServerIsAskedAgain(t *testing.T) {
	for _, code := range []int{408, 429, 500, 503} {
		newServer(t).meddleWith("/", 6, status(code))
		requireWeights(t, name, nil)
	}
}

func TestTheServersOwnTimeToWaitIsFollowed(t *testing.T) {
	for _, answer := range []http.HandlerFunc{
		status(429, "RateLimit", `"api";r=0;t=1`), status(503, "Retry-After", "1"),
	} {
		newServer(t).meddleWith("/", 1, answer)
		assert.GreaterOrEqual(t, testkit.Time(func() { requireWeights(t, name, nil) }), time.Second)
	}
}

func TestFullDisk(t *testing.T) {
	s := newServer(t)
	if runtime.GOOS != "linux" {
		t.Skip("this needs Linux's /dev/full")
	}
	require.NoError(t, os.MkdirAll(s.folder("blobs"), 0o777))
	require.NoError(t, os.Symlink("/dev/full", s.folder("blobs", hashOf("model.safetensors", weights)+".incomplete")))
	assert.Regexp(t, "the disk is full.*HF_HUB_CACHE", fetchError(t, name).Error())
	assert.NoFileExists(t, s.folder("snapshots", commit, "model.safetensors"))
}

func TestTheTokenGoesOnlyToTheEndpoint(t *testing.T) {
	s := newServer(t)
	testkit.Write(t, os.Getenv("HF_HOME"), "token", []byte("hf_secret\n"))
	s.meddleWith("/api/", 1, func(w http.ResponseWriter, r *http.Request) {
		assert.Equal(t, "Bearer hf_secret", r.Header.Get("Authorization"))
		http.Redirect(w, r, r.URL.Path, http.StatusTemporaryRedirect)
	})
	requireWeights(t, name, nil)
	assert.False(t, s.leaked)

	t.Setenv("HF_TOKEN", "hf_other")
	s.meddleWith("/", -1, status(302, "Location", "hf_other\\:%"))
	assert.NotContains(t, fetchError(t, "owner/other").Error(), "hf_other")
}

func TestNoNameLeavesTheCache(t *testing.T) {
	for _, files := range []map[string]string{
		{
			"model.safetensors.index.json": `{"weight_map": {"a": "../../../out.safetensors"}}`,
			"../../../out.safetensors":     "x",
		},
		{
			"modules.json":         `[{"path": "../../..", "type": "m.Pooling"}]`,
			"../../../config.json": "x", "model.safetensors": "x",
		},
		{"modules.json": `[{"path": "/tmp", "type": "m.Transformer"}]`, "model.safetensors": "x"},
	} {
		s := newServer(t)
		delete(s.files, "model.safetensors")
		maps.Copy(s.files, files)
		assert.Regexp(t, "outside the model|none of its safetensors", fetchError(t, name).Error())
	}
	s := newServer(t)
	s.commit = "../../../" + commit[9:]
	assert.ErrorContains(t, fetchError(t, name), "did not answer with a list")
	assert.NoDirExists(t, s.folder())
}

func TestWhereTheCacheIs(t *testing.T) {
	newServer(t)
	t.Setenv("HF_HUB_CACHE", "")
	assert.Contains(t, requireWeights(t, name, nil), filepath.Join(os.Getenv("HF_HOME"), "hub", "models--owner--model"))
	t.Setenv("HF_HOME", "")
	t.Setenv("XDG_CACHE_HOME", t.TempDir())
	assert.Contains(t, requireWeights(t, name, nil), filepath.Join(os.Getenv("XDG_CACHE_HOME"), "huggingface", "hub"))
}
