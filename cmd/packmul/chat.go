package main

import (
	"crypto/sha256"
	"errors"
	"flag"
	"fmt"
	"math"
	"os"
	"os/signal"
	"path/filepath"
	"strconv"
	"syscall"

	"github.com/packmul/packmul/internal/cli/poolflags"
	"github.com/packmul/packmul/internal/files/text"
	"github.com/packmul/packmul/models/decoder"
)

type chatFlags struct {
	decoder.Options
	request  decoder.Request
	system   string
	noPacked bool
	pools    poolflags.Flags
}

func defineChat(flags *flag.FlagSet) func(*invocation) error {
	var f chatFlags
	flags.StringVar(&f.system, "system", "", "a system `message`, which comes first")
	flags.IntVar(&f.request.MaxTokens, "n", 0, "the most tokens of an answer (default until it ends)")
	flags.Func("temp", "sampling `temperature`, in place of the model's own settings; 0 takes the likeliest token", func(value string) error {
		temperature, err := strconv.ParseFloat(value, 32)
		if err != nil || !(temperature >= 0) || math.IsInf(temperature, 0) {
			return errors.New("it must be a number, 0 or more")
		}
		f.request.Sampling = &decoder.Sampling{Temperature: float32(temperature)}
		return nil
	})
	flags.Uint64Var(&f.request.Seed, "seed", 0, "seed for sampling (default a new one for each answer)")
	flags.IntVar(&f.Context, "ctx", 0, "tokens of context (default the model's)")
	flags.StringVar(&f.Draft, "draft", "", "a smaller `model` with the same vocabulary, which guesses tokens")
	flags.BoolVar(&f.NoSpeculation, "no-speculation", false, "guess no tokens")
	flags.BoolVar(&f.noPacked, "no-packed", false, "keep no file of packed layers in the user's cache")
	flags.BoolVar(&f.BF16Math, "bf16-math", false, "allow rounding to bfloat16, where the CPU has instructions for it")
	f.pools.Define(flags)
	return func(in *invocation) error {
		switch {
		case len(in.operands) == 0:
			return usagef("MODEL is missing; give a folder, a GGUF file, or a name such as HuggingFaceTB/SmolLM2-135M-Instruct")
		case f.request.MaxTokens < 0 || f.Context < 0:
			return usagef("-n and -ctx must be 0 or more")
		}
		return f.run(in)
	}
}

func (f *chatFlags) run(in *invocation) (err error) {
	path, err := fetch(in, in.operands[0])
	if err == nil && f.Draft != "" {
		f.Draft, err = fetch(in, f.Draft)
	}
	if err == nil && !f.noPacked {
		err = f.choosePacked(path)
	}
	if err != nil {
		return err
	}
	f.Pool, f.BatchPool, err = f.pools.Open(in.stderr)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, f.Pool.Close(), f.BatchPool.Close()) }()
	f.Log = in.stderr
	model, err := decoder.Open(path, &f.Options)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, model.Close()) }()
	if in.ctx.Err() != nil { // it was interrupted while it loaded
		return in.ctx.Err()
	}
	if f.Packed != "" {
		fmt.Fprintf(in.stderr, "The packed layers are kept in %s, for a quick start; -no-packed keeps none.\n", text.Plain(f.Packed))
	}
	c := &conversation{model: model, request: f.request, in: in}
	if f.system != "" {
		c.request.Messages = []decoder.Message{{Role: "system", Content: f.system}}
	}
	if file, _ := in.stdin.(*os.File); isTerminal(file) {
		signals := make(chan os.Signal, 1)
		signal.Notify(signals, os.Interrupt, syscall.SIGTERM)
		defer signal.Stop(signals)
		return c.talk(signals)
	}
	return c.answerPipe()
}

// choosePacked names a file in the user's cache, which is this model's alone.
func (f *chatFlags) choosePacked(path string) error {
	cache, err := os.UserCacheDir()
	dir := filepath.Join(cache, "packmul", "packed")
	if err == nil {
		path, err = filepath.Abs(path)
	}
	if err == nil {
		err = os.MkdirAll(dir, 0o700)
	}
	if err != nil {
		return fmt.Errorf("there is no place for the packed layers (%w); -no-packed does without them", err)
	}
	f.Packed = filepath.Join(dir, fmt.Sprintf("%.8x.safetensors", sha256.Sum256(fmt.Append(nil, path, f.BF16Math))))
	return nil
}
