package main

import (
	"crypto/sha256"
	"fmt"
	"io"
	"os"
	"path/filepath"

	"github.com/packmul/packmul/cmd/packmul/internal/mathflags"
	"github.com/packmul/packmul/internal/engine/arithmetic"
	"github.com/packmul/packmul/internal/files/text"
	"github.com/packmul/packmul/models/decoder"
)

// A packing is where a model's packed layers are kept, or why they are not.
type packing struct {
	path  string
	cause error
}

// openPacked keeps the packed layers in the user's cache. That file is only for speed, so no fault of it is an error.
func openPacked[Model io.Closer](dir string, opts decoder.Options,
	open func(string, decoder.Options) (Model, error)) (Model, packing, error) {
	var model Model
	plain := opts
	path, cause := packedPathOf(dir, mathflags.OfDecoder(opts))
	if cause == nil {
		cause = os.MkdirAll(filepath.Dir(path), 0o700)
	}
	if cause == nil {
		opts.Packed = path
		model, cause = open(dir, opts)
	}
	if cause == nil {
		return model, packing{path: path}, nil
	}
	model, err := open(dir, plain)
	if err != nil || os.Remove(path) != nil {
		return model, packing{cause: cause}, err
	}
	// The model opens without the file, so that was damaged.
	if err := model.Close(); err != nil {
		return model, packing{}, err
	}
	return openPacked(dir, plain, open)
}

func openDecoder(in *invocation, path string, opts decoder.Options, keepsPacked bool) (*decoder.Model, error) {
	open := func(path string, opts decoder.Options) (*decoder.Model, error) { return decoder.Open(path, &opts) }
	if !keepsPacked {
		return open(path, opts)
	}
	model, kept, err := openPacked(path, opts, open)
	switch {
	case err != nil:
	case kept.cause == nil:
		fmt.Fprintf(in.stderr, "The packed layers are kept in %s, for a quick start; -no-packed keeps none.\n",
			text.Plain(kept.path))
	default:
		fmt.Fprintf(in.stderr, "The packed layers cannot be kept, so each start will pack them: %s\n",
			text.Plain(kept.cause.Error()))
	}
	return model, err
}

// packedPathOf names a file in the user's cache, which is this model's alone, by whatever link it is reached.
func packedPathOf(path string, math mathflags.Flags) (string, error) {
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
	rounds := math.Arithmetic() == arithmetic.BFloat16
	key := fmt.Append(nil, path, rounds)
	if math.Arithmetic() == arithmetic.Int16 {
		key = fmt.Append(key, arithmetic.Int16.Option())
	}
	name := fmt.Sprintf("%.8x.safetensors", sha256.Sum256(key))
	return filepath.Join(cache, "packmul", "packed", name), nil
}

// packedFilesOf lists those that a model may have, whether or not they are there.
func packedFilesOf(dir string) (all []string) {
	for _, math := range mathflags.All {
		if path, err := packedPathOf(dir, math); err == nil {
			all = append(all, path, filepath.Join(filepath.Dir(path), "."+filepath.Base(path)+".stamp"))
		}
	}
	return all
}
