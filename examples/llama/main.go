// Llama generates text with package decoder, and times it as llama-bench does. See docs/command.md.
package main

import (
	"cmp"
	"errors"
	"flag"
	"fmt"
	"io"
	"math"
	"os"
	"strconv"
	"strings"

	"github.com/packmul/packmul/models/decoder"
	"github.com/packmul/packmul/pool/poolflags"
	"github.com/packmul/packmul/weights"
)

func main() {
	if err := run(os.Args[1:], os.Stdout, os.Stderr); err != nil && !errors.Is(err, flag.ErrHelp) {
		fmt.Fprintln(os.Stderr, "llama:", err)
		os.Exit(1)
	}
}

const defaultTokens, maxContext, maxParallel = 128, 1 << 20, 1024

type options struct {
	path, prompt                   string
	tokens, context                int
	temperature                    float64
	seed                           uint64
	bf16Math, int16Math, benchmark bool
	draft                          string
	noSpeculation                  bool
	repetitions                    int
	prompts, packed                string
	parallel                       int
	promptLengths, depths          []int
	pools                          poolflags.Flags
}

func parseFlags(args []string, stderr io.Writer) (*options, error) {
	o := options{promptLengths: []int{512}, depths: []int{0}}
	flags := flag.NewFlagSet("llama", flag.ContinueOnError)
	flags.SetOutput(stderr)
	flags.StringVar(&o.path, "model", "", "a GGUF `file` or a Hugging Face folder, in F32, F16 or BF16")
	flags.StringVar(&o.packed, "packed", "", "keep the packed layers in this `file`, so that later runs start at once")
	flags.StringVar(&o.prompt, "prompt", "", "the `text` to continue")
	flags.StringVar(&o.prompts, "prompts", "", "a `file` of lines such as {\"prompt\": \"text\"} to continue instead, or - for standard input")
	flags.IntVar(&o.parallel, "parallel", 1, "sequences that share each pass, for -prompts and -bench")
	flags.IntVar(&o.tokens, "n", defaultTokens, "tokens to generate; -1 goes on until the text or the context ends")
	flags.IntVar(&o.context, "ctx", 0, "tokens of context, prompt included (default the model's, up to 4096)")
	flags.Float64Var(&o.temperature, "temp", 0, "sampling temperature; 0 takes the likeliest token")
	flags.Uint64Var(&o.seed, "seed", 0, "seed for sampling")
	flags.BoolVar(&o.bf16Math, "bf16-math", false, "allow rounding to bfloat16, where the CPU has instructions for it")
	flags.BoolVar(&o.int16Math, "int16-math", false, "allow rounding to scaled 16-bit integers, where that is faster")
	flags.BoolVar(&o.benchmark, "bench", false, "report pp512 and tg128, as llama-bench does")
	flags.IntVar(&o.repetitions, "r", 3, "repetitions for -bench")
	flags.Func("p", "`lengths` of the prompts for -bench, such as 512,2048 (default 512)", counts(&o.promptLengths))
	flags.Func("d", "`depths` for -bench: tokens that are already in the context (default 0)", counts(&o.depths))
	flags.StringVar(&o.draft, "draft", "", "a smaller `model` with the same vocabulary, which guesses tokens")
	flags.BoolVar(&o.noSpeculation, "no-speculation", false, "guess no tokens")
	o.pools.Define(flags)

	switch err := flags.Parse(poolflags.JoinSwitchValues(args)); {
	case err != nil:
		return nil, err
	case flags.NArg() > 0:
		return nil, fmt.Errorf("unexpected argument %q; a prompt goes in quotes after -prompt", flags.Arg(0))
	case o.path == "":
		return nil, errors.New("-model is missing; -h lists the flags")
	case o.tokens < -1 || o.repetitions < 1:
		return nil, errors.New("-n must be -1 or more, and -r 1 or more")
	case o.prompts != "" && o.prompt != "":
		return nil, errors.New("give -prompt or -prompts, not both")
	case o.parallel < 1 || o.parallel > maxParallel:
		return nil, fmt.Errorf("-parallel must be from 1 to %d, not %d", maxParallel, o.parallel)
	case o.context < 0 || o.context > maxContext:
		return nil, fmt.Errorf("-ctx must be from 1 to %d, not %d", maxContext, o.context)
	case !(o.temperature >= 0) || math.IsInf(o.temperature, 0):
		return nil, fmt.Errorf("-temp must be 0 or more, not %g", o.temperature)
	}
	return &o, nil
}

// counts returns the parser of a flag that lists whole numbers, such as 512,2048.
func counts(list *[]int) func(string) error {
	return func(text string) error {
		*list = nil
		for field := range strings.SplitSeq(text, ",") {
			n, err := strconv.Atoi(strings.TrimSpace(field))
			if err != nil || n < 0 || n > maxContext {
				return fmt.Errorf("%q is not a whole number from 0 to %d", field, maxContext)
			}
			*list = append(*list, n)
		}
		return nil
	}
}

func run(args []string, stdout, stderr io.Writer) (err error) {
	o, err := parseFlags(args, stderr)
	if err != nil {
		return err
	}
	rows, batches, err := o.pools.Open(stderr)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, rows.Close(), batches.Close()) }()
	opts := &decoder.Options{
		Pool: rows, BatchPool: batches, BF16Math: o.bf16Math, Int16Math: o.int16Math, Packed: o.packed, Log: stderr,
		Context: o.context, Parallel: o.parallel, Draft: o.draft, NoSpeculation: o.noSpeculation,
	}
	if o.benchmark {
		return benchmark(o, opts, stdout, stderr)
	}
	model, err := decoder.Open(o.path, opts)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, model.Close()) }()
	info := model.Info()
	if o.context > info.OwnContext {
		fmt.Fprintf(stderr, "note: -ctx %d is more than the %d that the model states\n", o.context, info.OwnContext)
	}
	o.context = cmp.Or(o.context, min(info.Context, 4096))
	g := &generator{options: o, model: model, specialAsText: isGGUF(o.path)}
	if o.prompts != "" {
		return g.serve(stdout, stderr)
	}
	return g.generate(stdout, stderr)
}

func isGGUF(path string) bool {
	file, err := weights.Open(path)
	if err != nil {
		return false
	}
	_, err = weights.Metadata[string](file, "general.architecture")
	return errors.Join(err, file.Close()) == nil
}
