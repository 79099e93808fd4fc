package main

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"github.com/packmul/packmul/internal/files/text"
	"github.com/packmul/packmul/models/decoder"
	"github.com/packmul/packmul/models/hub"
)

// fetch returns the folder of a model that is given by its name or its path.
//
// open, unless it is nil, is tried on the model's settings alone, so that one which cannot be run is refused before
// its weights are downloaded.
func fetch[Model io.Closer](in *invocation, name string, open func(dir string) (Model, error)) (string, error) {
	bar := newProgressBar(in.stderr)
	defer bar.clear()
	opts := hub.Options{Progress: func(p hub.Progress) {
		bar.show(fmt.Sprintf("%.0f MB of %s", float64(p.Done)/1e6, p.File), p.Done, p.Total)
	}}
	if _, err := os.Stat(name); err != nil && open != nil {
		opts.SkipWeights = true
		dir, err := hub.Fetch(in.ctx, name, &opts)
		if err != nil {
			return "", err
		}
		if err := checkSettings(dir, open); err != nil {
			return "", err
		}
		opts.SkipWeights = false
	}
	return hub.Fetch(in.ctx, name, &opts)
}

func checkSettings[Model io.Closer](dir string, open func(dir string) (Model, error)) error {
	if present, _ := fs.Glob(os.DirFS(dir), "*.safetensors"); len(present) > 0 {
		return nil
	}
	model, err := open(dir)
	switch {
	case err == nil:
		return model.Close()
	case errors.Is(err, fs.ErrNotExist):
		return nil
	}
	return err
}

func fetchDecoder(in *invocation, name string) (string, error) {
	return fetch(in, name, func(dir string) (*decoder.Model, error) { return decoder.Open(dir, nil) })
}

// openDecoder may keep the packed layers in the user's cache. That file is only for speed, so no fault of it is an
// error.
func openDecoder(in *invocation, path string, opts decoder.Options, keepsPacked bool) (*decoder.Model, error) {
	if !keepsPacked {
		return decoder.Open(path, &opts)
	}
	packed, cause := packedPathOf(path, opts.BF16Math)
	if cause == nil {
		var model *decoder.Model
		opts.Packed = packed
		model, cause = decoder.Open(path, &opts)
		if cause != nil && strings.Contains(cause.Error(), filepath.Base(packed)) && os.Remove(packed) == nil {
			model, cause = decoder.Open(path, &opts)
		}
		if cause == nil {
			fmt.Fprintf(in.stderr, "The packed layers are kept in %s, for a quick start; -no-packed keeps none.\n",
				text.Plain(packed))
			return model, nil
		}
	}
	opts.Packed = ""
	model, err := decoder.Open(path, &opts)
	if err == nil {
		fmt.Fprintf(in.stderr, "The packed layers cannot be kept, so each start will pack them: %s\n",
			text.Plain(cause.Error()))
	}
	return model, err
}

// packedPathOf names a file in the user's cache, which is this model's alone, by whatever link it is reached.
func packedPathOf(path string, bf16Math bool) (string, error) {
	cache, err := os.UserCacheDir()
	if err == nil {
		path, err = filepath.Abs(path)
	}
	if err == nil {
		path, err = filepath.EvalSymlinks(path)
	}
	if err != nil {
		return "", err
	}
	dir := filepath.Join(cache, "packmul", "packed")
	name := fmt.Sprintf("%.8x.safetensors", sha256.Sum256(fmt.Append(nil, path, bf16Math)))
	return filepath.Join(dir, name), os.MkdirAll(dir, 0o700)
}
