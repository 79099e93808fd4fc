package main

import (
	"cmp"
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"sync"

	"github.com/packmul/packmul/internal/cli/embedlines"
	"github.com/packmul/packmul/internal/cli/poolflags"
	"github.com/packmul/packmul/models/encoder"
)

// encoderFlags are those that embed and rerank share.
type encoderFlags struct {
	encoder.Options
	pools poolflags.Flags
}

func (f *encoderFlags) define(flags *flag.FlagSet) {
	flags.IntVar(&f.MaxTokens, "max-tokens", 0, "cut each text to so many tokens (default the model's own limit)")
	flags.BoolVar(&f.BF16Math, "bf16-math", false, "allow rounding to bfloat16, where the CPU has instructions for it")
	flags.StringVar(&f.Packed, "packed", "", "keep the packed layers in this `file`, so that later runs start sooner")
	f.pools.Define(flags)
}

// with opens the model that the first operand names, for as long as use runs.
func (f *encoderFlags) with(in *invocation, use func(*encoder.Model) error) (err error) {
	dir, err := fetch(in, in.operands[0])
	if err != nil {
		return err
	}
	unused, threads, err := f.pools.Open(in.stderr)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, unused.Close(), threads.Close()) }()
	f.Pool = threads
	model, err := encoder.Open(dir, &f.Options)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, model.Close()) }()
	return use(model)
}

// A lineCounter shows how far through its input a command is.
type lineCounter struct {
	*progressBar
	lines, bytes, total int64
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

func (c *lineCounter) add(lines []string) {
	for _, line := range lines {
		c.lines, c.bytes = c.lines+1, c.bytes+int64(len(line))+1
	}
	c.show(fmt.Sprint(c.lines, " lines"), c.bytes, c.total)
}

func defineEmbed(flags *flag.FlagSet) func(*invocation) error {
	var f encoderFlags
	f.define(flags)
	flags.IntVar(&f.Dimensions, "dimensions", 0, "keep only so many values of each embedding (default all)")
	role := flags.String("as", "", "embed each line as a `query` or as a document, after the model's prompt for that")
	return func(in *invocation) error {
		switch {
		case len(in.operands) == 0:
			return usagef("MODEL is missing; give a folder, or a name such as sentence-transformers/all-MiniLM-L6-v2")
		case *role != "" && *role != "query" && *role != "document":
			return usagef("-as is %q, and it must be query or document", *role)
		}
		return f.with(in, func(model *encoder.Model) error {
			if _, err := model.Embed(in.ctx, nil); err != nil { // a reranker is refused before any input is read
				return err
			}
			counter := newLineCounter(in)
			defer counter.clear()
			if file, _ := in.stdout.(*os.File); isTerminal(file) {
				counter.terminal = nil
			}
			return embedlines.Run(in.ctx, func(ctx context.Context, texts []string) ([][]float32, error) {
				vectors, err := embedAs(ctx, model, *role, texts)
				counter.add(texts[:len(vectors)])
				return vectors, err
			}, in.stdin, in.stdout)
		})
	}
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
