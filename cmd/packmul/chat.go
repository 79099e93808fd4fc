package main

import (
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"math"
	"os"
	"os/signal"
	"strconv"

	"github.com/packmul/packmul/cmd/packmul/internal/mathflags"
	"github.com/packmul/packmul/internal/files/textfile"
	"github.com/packmul/packmul/models/decoder"
	"github.com/packmul/packmul/pool/poolflags"
)

type chatFlags struct {
	decoder.Options
	math     mathflags.Flags
	request  decoder.Request
	system   string
	schema   string
	noPacked bool
	pools    poolflags.Flags
}

func defineChat(flags *flag.FlagSet) func(*invocation) error {
	var f chatFlags
	flags.StringVar(&f.system, "system", "", "a system `message`, which comes first")
	flags.StringVar(&f.schema, "schema", "", "a `file` with a JSON Schema, which every answer then fits")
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
	f.math.Define(flags)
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
	if f.schema != "" {
		f.request.Schema, err = readSchema(f.schema)
		if err != nil {
			return err
		}
	}
	path, err := fetchDecoder(in, in.operands[0])
	if err == nil && f.Draft != "" {
		f.Draft, err = fetchDecoder(in, f.Draft)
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
	model, err := openDecoder(in, path, f.math.Decoder(f.Options), !f.noPacked)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, model.Close()) }()
	if in.ctx.Err() != nil { // it was interrupted while it loaded
		return in.ctx.Err()
	}
	c := &conversation{model: model, request: f.request, in: in}
	if f.system != "" {
		c.request.Messages = []decoder.Message{{Role: "system", Content: f.system}}
	}
	if file, _ := in.stdin.(*os.File); isTerminal(file) {
		signals := make(chan os.Signal, 1)
		signal.Notify(signals, endingSignals...)
		defer signal.Stop(signals)
		return c.talk(signals)
	}
	return c.answerPipe()
}

func readSchema(path string) (json.RawMessage, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close() //nolint:errcheck // it is only read
	schema, err := textfile.ReadAll(file, textfile.MaxLineBytes)
	if err == nil {
		err = json.Unmarshal([]byte(schema), new(json.RawMessage))
	}
	if err != nil {
		return nil, fmt.Errorf("the schema in %s cannot be read as JSON: %w", path, err)
	}
	return json.RawMessage(schema), nil
}
