package main

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"

	"github.com/packmul/packmul/models/decoder"
	"github.com/packmul/packmul/models/hub"
)

// fetch returns the folder of a model that is given by its name or its path.
//
// open, unless it is nil, is tried on the model's settings alone, so that one which cannot be run is refused before
// its weights are downloaded.
func fetch[Model io.Closer](in *invocation, name string, open func(dir string) (Model, error)) (string, error) {
	return fetchWith(in, name, hub.Options{}, open)
}

func fetchWith[Model io.Closer](in *invocation, name string, opts hub.Options,
	open func(dir string) (Model, error)) (string, error) {
	bar := newProgressBar(in.stderr)
	defer bar.clear()
	opts.Progress = func(p hub.Progress) {
		bar.show(fmt.Sprintf("%.0f MB of %s", float64(p.Done)/1e6, p.File), p.Done, p.Total)
	}
	if bar.terminal == nil {
		opts.Progress = downloadLog(in.stderr)
	}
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
