package main

import (
	"cmp"
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/packmul/packmul/cmd/packmul/internal/mathflags"
	"github.com/packmul/packmul/cmd/packmul/internal/npy"
	"github.com/packmul/packmul/models/encoder"
	"github.com/packmul/packmul/pool/poolflags"
)

// encoderFlags are those that the commands on encoders share.
type encoderFlags struct {
	encoder.Options
	math  mathflags.Flags
	pools poolflags.Flags
}

func (f *encoderFlags) define(flags *flag.FlagSet) {
	flags.IntVar(&f.MaxTokens, "max-tokens", 0, "cut each text to so many tokens (default the model's own limit)")
	f.math.Define(flags)
	flags.StringVar(&f.Packed, "packed", "", "keep the packed layers in this `file`, so that later runs start sooner")
	f.pools.Define(flags)
}

// with opens the model that the first operand names, for as long as use runs.
func (f *encoderFlags) with(in *invocation, use func(*encoder.Model) error) (err error) {
	dir, err := fetch(in, in.operands[0], func(dir string) (*encoder.Model, error) { return encoder.Open(dir, nil) })
	if err != nil {
		return err
	}
	unused, threads, err := f.pools.Open(in.stderr)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, unused.Close(), threads.Close()) }()
	f.Pool = threads
	model, err := encoder.Open(dir, new(f.math.Encoder(f.Options)))
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, model.Close()) }()
	return use(model)
}

// A lineCounter shows how far through its input a command is.
type lineCounter struct {
	*progressBar
	lines, cut, bytes, total int64
}

func newLineCounter(in *invocation) *lineCounter {
	c := &lineCounter{progressBar: newProgressBar(in.stderr)}
	file, _ := in.stdin.(*os.File)
	if isTerminal(file) {
		fmt.Fprintln(in.stderr, "Type one text to a line, and end with Ctrl-D.")
		c.terminal = nil
	}
	info, err := file.Stat()
	if err == nil && info.Mode().IsRegular() {
		c.total = info.Size()
	}
	return c
}

// counting returns a context under which a call counts the lines that it cuts, and what adds those if it succeeds.
func (c *lineCounter) counting(ctx context.Context) (counted context.Context, keep func()) {
	var cut atomic.Int64
	return encoder.OnTruncate(ctx, func(int) { cut.Add(1) }), func() { c.cut += cut.Load() }
}

// finish clears the bar, and says how many lines were too long.
func (c *lineCounter) finish(w io.Writer) {
	c.clear()
	if c.cut > 0 {
		fmt.Fprintf(w, "%d of %d lines were cut to the model's limit of tokens\n", c.cut, c.lines)
	}
}

func (c *lineCounter) add(lines []string) {
	for _, line := range lines {
		c.lines++
		c.bytes += int64(len(line)) + 1
	}
	c.show(fmt.Sprint(c.lines, " lines"), c.bytes, c.total)
}

func defineEmbed(flags *flag.FlagSet) func(*invocation) error {
	var f encoderFlags
	f.define(flags)
	var lines lineFlags
	lines.define(flags)
	flags.Lookup("output").Usage += "; a name that ends in .npy gets that format"
	flags.IntVar(&f.Dimensions, "dimensions", 0, "keep only so many values of each embedding (default all)")
	role := flags.String("as", "", "embed each line as a `query` or as a document, after the model's prompt for that")
	flags.StringVar(&f.QueryPrompt, "query-prompt", "", "the `text` that -as query puts first (default the model's own)")
	flags.StringVar(&f.DocumentPrompt, "document-prompt", "", "the same `text` for -as document")
	return func(in *invocation) error {
		switch {
		case len(in.operands) == 0:
			return usagef("MODEL is missing; give a folder, or a name such as sentence-transformers/all-MiniLM-L6-v2")
		case *role != "" && *role != "query" && *role != "document":
			return usagef("-as is %q, and it must be query or document", *role)
		case *role == "" && f.QueryPrompt+f.DocumentPrompt != "":
			return usagef("a prompt is of no use without -as query or -as document")
		}
		return f.with(in, func(model *encoder.Model) error {
			if _, err := model.Embed(in.ctx, nil); err != nil { // a reranker is refused before any input is read
				return err
			}
			if err := checkPrompt(model.Info(), *role); err != nil {
				return err
			}
			embed := func(ctx context.Context, texts []string) ([][]float32, error) {
				return embedAs(ctx, model, *role, texts)
			}
			if strings.EqualFold(filepath.Ext(lines.output), ".npy") {
				return embedToNPY(in, &lines, lineJob[[]float32]{compute: embed}, model.Info().Dimensions)
			}
			return runToJSON(in, &lines, embed)
		})
	}
}

// embedToNPY keeps the values in a file meanwhile, since the header needs their number.
func embedToNPY(in *invocation, lines *lineFlags, job lineJob[[]float32], dimensions int) error {
	return lines.toOutput(in, func(w io.Writer) (err error) {
		values, err := os.CreateTemp(filepath.Dir(lines.output), ".packmul-*")
		if err != nil {
			return err
		}
		defer func() { err = errors.Join(err, values.Close(), os.Remove(values.Name())) }()
		rows := 0
		job.write = func(vectors [][]float32) error {
			rows += len(vectors)
			return npy.WriteValues(values, slices.Concat(vectors...))
		}
		if err := job.run(in, lines); err != nil {
			return err
		}
		if err := npy.WriteHeader(w, []int{rows, dimensions}); err != nil {
			return err
		}
		_, err = io.Copy(w, io.NewSectionReader(values, 0, 4*int64(rows)*int64(dimensions)))
		return err
	})
}

// checkPrompt refuses a role that would do nothing. Documents need no prompt in a model that has one for queries.
func checkPrompt(info encoder.Info, role string) error {
	if role == "" || info.QueryPrompt != "" || role == "document" && info.DocumentPrompt != "" {
		return nil
	}
	example := map[string]string{"query": "query: ", "document": "passage: "}[role]
	return fmt.Errorf("the model's folder names no prompt for a %s; if its model card does, give that, "+
		"as in -%[1]s-prompt %q, and otherwise leave out -as", role, example)
}

func embedAs(ctx context.Context, model *encoder.Model, role string, texts []string) ([][]float32, error) {
	switch role {
	case "":
		return model.Embed(ctx, texts)
	case "document":
		return model.EmbedDocuments(ctx, texts)
	}
	vectors, errs := make([][]float32, len(texts)), make([]error, len(texts))
	var all sync.WaitGroup
	for i, query := range texts {
		all.Go(func() { vectors[i], errs[i] = model.EmbedQuery(ctx, query) })
	}
	all.Wait()
	if err := cmp.Or(errs...); err != nil {
		return nil, err
	}
	return vectors, nil
}
