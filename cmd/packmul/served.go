package main

import (
	"errors"
	"fmt"
	"io"
	"log/slog"
	"os"
	"path/filepath"
	"regexp"
	"runtime/debug"
	"strings"

	"github.com/packmul/packmul/cmd/packmul/internal/mathflags"
	"github.com/packmul/packmul/models/decoder"
	"github.com/packmul/packmul/models/encoder"
)

// A served model is a decoder or an encoder.
type served struct {
	io.Closer
	packing
}

var aliasForm = regexp.MustCompile(`^\w[\w.:/@-]*=`)

// sourcesOf returns the model that each name stands for. A path that exists is no ALIAS=MODEL.
func sourcesOf(operands []string) (map[string]string, error) {
	sources := map[string]string{}
	for _, operand := range operands {
		name, source := operand, operand
		if _, err := os.Stat(operand); err != nil && aliasForm.MatchString(operand) {
			name, source, _ = strings.Cut(operand, "=")
		}
		if source == "" || sources[name] != "" && sources[name] != source {
			return nil, usagef("the name %q must stand for one model, as in %[1]s=MODEL", name)
		}
		sources[name] = source
	}
	return sources, nil
}

// openEither takes a language model as a decoder, unless sentence-transformers has made an embedder of it.
func openEither(path string, opts decoder.Options) (io.Closer, error) {
	if _, err := os.Stat(filepath.Join(path, "modules.json")); err != nil {
		model, err := decoder.Open(path, &opts)
		if !errors.Is(err, decoder.ErrNotADecoder) {
			return model, err
		}
	}
	own := mathflags.OfDecoder(opts).Encoder(encoder.Options{Pool: opts.BatchPool, Packed: opts.Packed})
	return encoder.Open(path, &own)
}

func (f *serveFlags) open(in *invocation, source string) (m served, err error) {
	path, err := fetch(in, source, func(dir string) (io.Closer, error) { return openEither(dir, f.decoding) })
	if err != nil {
		return m, err
	}
	if f.noPacked {
		m.Closer, err = openEither(path, f.decoding)
	} else {
		m, err = openShared(path, f.decoding)
	}
	if err != nil {
		return m, fmt.Errorf("%s: %w", source, err)
	}
	debug.FreeOSMemory() // what loading has left would otherwise stay for minutes
	return m, nil
}

// openShared runs a model on its packed file's pages, which replicas share, even if it has just written that file.
func openShared(path string, opts decoder.Options) (m served, err error) {
	file, _ := packedPathOf(path, mathflags.OfDecoder(opts)) // any error comes again
	before, _ := os.Stat(file)
	m.Closer, m.packing, err = openPacked(path, opts, openEither)
	after, _ := os.Stat(file)
	if err != nil || m.cause != nil || before != nil && os.SameFile(before, after) {
		return m, err
	}
	if err := m.Close(); err != nil {
		return m, err
	}
	m.Closer, m.packing, err = openPacked(path, opts, openEither)
	return m, err
}

func (m served) describe(log *slog.Logger, name string) {
	var context int
	var kernel string
	var bytes int64
	switch model := m.Closer.(type) {
	case *decoder.Model:
		info := model.Info()
		context, kernel, bytes = info.Context, info.Kernel, info.OffHeapBytes
	case *encoder.Model:
		info := model.Info()
		context, kernel, bytes = info.MaxTokens, info.Kernel, info.OffHeapBytes
	}
	log.Info("serving", "model", name, "context", context, "kernel", kernel, "memory", megabytes(bytes), "packed",
		m.path)
	if m.cause != nil {
		log.Warn("the packed layers cannot be kept, so replicas will not share them", "model", name, "error", m.cause)
	}
}
