package hub_test

import (
	"crypto/sha1"
	"crypto/sha256"
	"fmt"
	"net/http"
	"net/http/httptest"
	"path"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"
)

const commit = "0123456789abcdef0123456789abcdef01234567"

// A server stands in for Hugging Face's, on loopback. As there, weights come from another host by a redirect.
type server struct {
	*httptest.Server
	store *httptest.Server
	cache string

	mu        sync.Mutex
	files     map[string]string
	commit    string
	downloads []string                                      // each file's name, and any range
	leaked    bool                                          // whether the store has seen a token
	meddle    func(http.ResponseWriter, *http.Request) bool // reports whether it has answered
}

var weights = strings.Repeat("weights!", 40_000)

func newServer(t *testing.T) *server {
	s := &server{cache: t.TempDir(), commit: commit, files: map[string]string{
		"config.json": "{}", "tokenizer.json": `{"a": 1}`, "vocab.txt": "a",
		"model.safetensors": weights, "pytorch_model.bin": "pickle",
		"onnx/model.onnx": "onnx", "README.md": "words", "consolidated.safetensors": "again",
	}}
	s.Server = httptest.NewServer(http.HandlerFunc(s.serveHub))
	s.store = httptest.NewServer(http.HandlerFunc(s.serveStore))
	t.Cleanup(s.Close)
	t.Cleanup(s.store.Close)
	for _, name := range []string{
		"HF_TOKEN", "HUGGING_FACE_HUB_TOKEN", "HF_TOKEN_PATH", "HF_HUB_OFFLINE",
		"TRANSFORMERS_OFFLINE", "HUGGINGFACE_HUB_CACHE", "HF_HUB_ETAG_TIMEOUT", "HF_HUB_DISABLE_SYMLINKS",
	} {
		t.Setenv(name, "")
	}
	t.Setenv("HF_ENDPOINT", s.URL+"/")
	t.Setenv("HF_HOME", t.TempDir())
	t.Setenv("HF_HUB_CACHE", s.cache)
	return s
}

func hashOf(name, content string) string {
	if path.Ext(name) == ".safetensors" {
		return fmt.Sprintf("%x", sha256.Sum256([]byte(content)))
	}
	return fmt.Sprintf("%x", sha1.Sum(fmt.Appendf(nil, "blob %d\x00%s", len(content), content)))
}

func (s *server) serveHub(w http.ResponseWriter, r *http.Request) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.meddle != nil && s.meddle(w, r) {
		return
	}
	if strings.HasPrefix(r.URL.Path, "/api/models/owner/model/revision/") {
		var names []string
		for name := range s.files {
			names = append(names, fmt.Sprintf(`{"rfilename": %q}`, name))
		}
		fmt.Fprintf(w, `{"sha": %q, "siblings": [%s]}`, s.commit, strings.Join(names, ","))
		return
	}
	name := strings.TrimPrefix(r.URL.Path, "/owner/model/resolve/"+s.commit+"/")
	content, ok := s.files[name]
	switch {
	case !ok:
		http.NotFound(w, r)
	case path.Ext(name) == ".safetensors":
		w.Header().Set("X-Linked-Etag", `"`+hashOf(name, content)+`"`)
		w.Header().Set("X-Linked-Size", strconv.Itoa(len(content)))
		http.Redirect(w, r, s.store.URL+"/store/"+name, http.StatusFound)
	default:
		w.Header().Set("Etag", `W/"`+hashOf(name, content)+`"`)
		s.send(w, r, name)
	}
}

func (s *server) serveStore(w http.ResponseWriter, r *http.Request) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.leaked = s.leaked || r.Header.Get("Authorization") != ""
	if s.meddle == nil || !s.meddle(w, r) {
		s.send(w, r, strings.TrimPrefix(r.URL.Path, "/store/"))
	}
}

func (s *server) send(w http.ResponseWriter, r *http.Request, name string) {
	if r.Method == http.MethodGet {
		s.downloads = append(s.downloads, strings.TrimSpace(name+" "+r.Header.Get("Range")))
	}
	http.ServeContent(w, r, "", time.Time{}, strings.NewReader(s.files[name]))
}

// taken returns the downloads since it was last called.
func (s *server) taken() []string {
	s.mu.Lock()
	defer s.mu.Unlock()
	all := s.downloads
	s.downloads = nil
	return all
}

// meddleWith answers the first so many requests for a part of a path in its own way.
func (s *server) meddleWith(part string, times int, answer http.HandlerFunc) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.meddle = func(w http.ResponseWriter, r *http.Request) bool {
		if times == 0 || !strings.Contains(r.URL.Path, part) {
			return false
		}
		times--
		answer(w, r)
		return true
	}
}

func (s *server) folder(parts ...string) string {
	return filepath.Join(append([]string{s.cache, "models--owner--model"}, parts...)...)
}

func status(code int, headerAndValue ...string) http.HandlerFunc {
	return func(w http.ResponseWriter, _ *http.Request) {
		for pair := range slices.Chunk(headerAndValue, 2) {
			w.Header().Set(pair[0], pair[1])
		}
		w.WriteHeader(code)
	}
}

// cutAfter sends the start of the weights, and cuts the connection.
func cutAfter(bytes int) http.HandlerFunc {
	return func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Length", strconv.Itoa(len(weights)))
		fmt.Fprint(w, weights[:bytes])
		_ = http.NewResponseController(w).Flush()
		panic(http.ErrAbortHandler)
	}
}
