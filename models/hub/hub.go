// Package hub finds a published model by its name, and downloads it into Hugging Face's own cache.
// No other package of packmul asks the network for anything. See docs/hub.md.
//
// It is written on net/http, because github.com/gomlx/go-huggingface neither resumes
// a download, nor checks it against its hash, nor follows Hugging Face's variables.
package hub

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"regexp"
	"runtime"
	"slices"
	"strings"
	"syscall"
)

// Options configures a fetch. A nil *Options is the zero value.
type Options struct {
	// Progress, if set, is called as bytes arrive, on the goroutine of Fetch. A cached model makes no call.
	Progress func(Progress)
	// Refresh asks the server whether a cached model has a newer commit.
	Refresh bool
	// SkipWeights fetches only the settings and the tokenizer.
	SkipWeights bool
}

// Progress is how far one file's download has come.
type Progress struct {
	File        string
	Done, Total int64 // bytes
}

// Fetch returns the folder of a model such as "intfloat/e5-small-v2" or "name@revision". An existing path comes
// back as it is.
//
// It downloads only the files that packmul reads, and a model that it has fetched before opens with no network. It
// follows HF_HOME, HF_HUB_CACHE, HF_HUB_OFFLINE, HF_ENDPOINT and HF_TOKEN as huggingface_hub does.
// If there is no such folder or model, the error matches [fs.ErrNotExist], and if access is refused,
// [fs.ErrPermission].
func Fetch(ctx context.Context, name string, opts *Options) (string, error) {
	_, err := os.Stat(name)
	if err == nil {
		return name, nil
	}
	m, isName := parseName(name)
	if !isName {
		return "", fmt.Errorf("hub: %w; nor is it a model's name, such as intfloat/e5-small-v2", err)
	}
	env, err := readEnvironment()
	if err != nil {
		return "", fmt.Errorf("hub: %w", err)
	}
	f := &fetch{model: m, Options: *cmp.Or(opts, &Options{}), cache: newCache(env.cache, m), client: newClient(env)}
	dir, err := f.run(ctx)
	switch {
	case err == nil:
		return dir, nil
	case ctx.Err() != nil:
		return "", ctx.Err()
	case isDiskFull(err):
		err = fmt.Errorf("the disk is full (%w); free some space and try again, which resumes, "+
			"or set HF_HUB_CACHE to another disk", err)
	}
	return "", fmt.Errorf("hub: there is no file or folder %q, and fetching it as a model failed: %w",
		name, env.withoutToken(err))
}

// A model is a repository at a branch, a tag or a commit.
type model struct{ repository, revision string }

var (
	repositoryName = regexp.MustCompile(`^(\w[\w.-]{0,95}/)?\w[\w.-]{0,95}$`)
	commitHash     = regexp.MustCompile(`^[0-9a-f]{40}$`)
	plainPath      = regexp.MustCompile(`^[\w.+=@ /-]{1,250}$`)
)

// staysInside reports whether a name, perhaps a server's, leads only down from a folder, on any system.
func staysInside(name string) bool {
	return plainPath.MatchString(name) && fs.ValidPath(name) && name != "." && filepath.IsLocal(name)
}

func parseName(name string) (m model, ok bool) {
	repository, revision, hasRevision := strings.Cut(name, "@")
	if !hasRevision {
		revision = "main"
	}
	isFile := slices.Contains([]string{".gguf", ".safetensors", ".json", ".packed"}, path.Ext(repository))
	isName := repositoryName.MatchString(repository) && !strings.Contains(repository, "--") &&
		!strings.Contains(repository, "..")
	return model{repository, revision}, isName && !isFile && staysInside(revision)
}

func isDiskFull(err error) bool {
	const windowsDiskFull, windowsHandleDiskFull = syscall.Errno(112), syscall.Errno(39)
	if runtime.GOOS == "windows" {
		return errors.Is(err, windowsDiskFull) || errors.Is(err, windowsHandleDiskFull)
	}
	return errors.Is(err, syscall.ENOSPC) || errors.Is(err, syscall.EDQUOT)
}
