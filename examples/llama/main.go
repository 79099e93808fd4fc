// Llama generates text from an unquantized GGUF model with a SentencePiece
// vocabulary, on packmul's public API alone. See docs/llama.md.
package main

import (
	"errors"
	"flag"
	"fmt"
	"io"
	"math"
	"os"
	"time"

	"github.com/packmul/packmul/linear"
	"github.com/packmul/packmul/weights"
)

func main() {
	if err := run(os.Args[1:], os.Stdout, os.Stderr); err != nil && !errors.Is(err, flag.ErrHelp) {
		fmt.Fprintln(os.Stderr, "llama:", err)
		os.Exit(1)
	}
}

type options struct {
	path, prompt        string
	tokens, context     int
	temperature         float64
	seed                uint64
	bf16Math, benchmark bool
	repetitions         int
	pools               poolFlags
}

func parseFlags(args []string, stderr io.Writer) (*options, error) {
	var o options
	flags := flag.NewFlagSet("llama", flag.ContinueOnError)
	flags.SetOutput(stderr)
	flags.StringVar(&o.path, "model", "", "the GGUF `file`, in F32, F16 or BF16")
	flags.StringVar(&o.prompt, "prompt", "", "the `text` to continue")
	flags.IntVar(&o.tokens, "n", 128, "tokens to generate; -1 goes on until the text or the context ends")
	flags.IntVar(&o.context, "ctx", 0, "tokens of context, prompt included (default the model's, up to 4096)")
	flags.Float64Var(&o.temperature, "temp", 0, "sampling temperature; 0 takes the likeliest token")
	flags.Uint64Var(&o.seed, "seed", 0, "seed for sampling")
	flags.BoolVar(&o.bf16Math, "bf16-math", false, "allow rounding to bfloat16, where the CPU has instructions for it")
	flags.BoolVar(&o.benchmark, "bench", false, "report pp512 and tg128, as llama-bench does")
	flags.IntVar(&o.repetitions, "r", 3, "repetitions for -bench")
	o.pools.define(flags)

	switch err := flags.Parse(joinSwitchValues(args)); {
	case err != nil:
		return nil, err
	case flags.NArg() > 0:
		return nil, fmt.Errorf("unexpected argument %q; a prompt goes in quotes after -prompt", flags.Arg(0))
	case o.path == "":
		return nil, errors.New("-model is missing; -h lists the flags")
	case o.tokens < -1 || o.repetitions < 1:
		return nil, errors.New("-n must be -1 or more, and -r 1 or more")
	case o.context < 0 || o.context > 1<<20:
		return nil, fmt.Errorf("-ctx must be from 1 to %d, not %d", 1<<20, o.context)
	case !(o.temperature >= 0) || math.IsInf(o.temperature, 0):
		return nil, fmt.Errorf("-temp must be 0 or more, not %g", o.temperature)
	}
	return &o, nil
}

func run(args []string, stdout, stderr io.Writer) (err error) {
	o, err := parseFlags(args, stderr)
	if err != nil {
		return err
	}
	file, err := weights.Open(o.path)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, file.Close()) }()

	// Whatever can be refused is refused before the weights load.
	c, err := readConfig(file)
	if err != nil {
		return err
	}
	vocabulary, err := readVocabulary(file, c.vocabulary)
	if err != nil {
		return err
	}
	if o.context == 0 {
		o.context = min(c.trainedContext, 4096)
	} else if o.context > c.trainedContext {
		fmt.Fprintf(stderr, "note: -ctx %d is more than the %d that the model states\n", o.context, c.trainedContext)
	}
	prompt, err := vocabulary.encode(o.prompt, o.context)
	if err != nil && !o.benchmark {
		return err
	}

	rows, batches, err := o.pools.open(stderr)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, rows.Close(), batches.Close()) }()
	m, err := loadModel(file, c, linear.Options{BF16Math: o.bf16Math, Pool: rows, BatchPool: batches}, stderr)
	if err != nil {
		return err
	}
	defer m.close()
	if o.benchmark {
		return benchmark(m, o.repetitions, stdout, stderr)
	}
	return generate(m, vocabulary, prompt, o, stdout, stderr)
}

func generate(m *model, vocabulary *vocabulary, prompt []int, o *options, stdout, stderr io.Writer) error {
	s, sampler, out := newSequence(m), newSampler(o.temperature, o.seed), &textWriter{to: stdout}
	if err := out.write(o.prompt); err != nil {
		return err
	}
	start := time.Now()
	if err := onPool(m.batchPool, func() error { return s.feed(prompt) }); err != nil {
		return err
	}
	promptTime, generated, note := time.Since(start), 0, ""

	err := onPool(m.rowPool, func() error {
		for generated != o.tokens {
			token, err := sampler.pick(s.logits)
			if err != nil || token == vocabulary.end {
				return err
			}
			if err := out.write(vocabulary.decode(token, generated == 0 && o.prompt == "")); err != nil {
				return err
			}
			if generated++; generated == o.tokens {
				break
			}
			if s.length == o.context {
				note = fmt.Sprintf("; stopped because the context of %d tokens is full (see -ctx)", o.context)
				break
			}
			if err := s.feed([]int{token}); err != nil {
				return err
			}
		}
		return nil
	})
	err = errors.Join(err, out.write("\n"))
	fmt.Fprintf(stderr, "prompt: %d tokens, %.1f t/s; generated: %d tokens, %.1f t/s%s\n", len(prompt),
		float64(len(prompt))/promptTime.Seconds(), generated, float64(s.length-len(prompt))/(time.Since(start)-promptTime).Seconds(), note)
	return err
}
