// Embed turns each line of standard input into an embedding, with package encoder. See docs/command.md.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"os"
	"os/signal"

	"github.com/packmul/packmul/models/encoder"
	"github.com/packmul/packmul/pool/poolflags"
)

func main() {
	if err := run(os.Args[1:], os.Stdin, os.Stdout, os.Stderr); err != nil && !errors.Is(err, flag.ErrHelp) {
		fmt.Fprintln(os.Stderr, "embed:", err)
		os.Exit(1)
	}
}

func run(args []string, stdin io.Reader, stdout, stderr io.Writer) (err error) {
	flags := flag.NewFlagSet("embed", flag.ContinueOnError)
	flags.SetOutput(stderr)
	path := flags.String("model", "", "a sentence-transformers `folder`, such as all-MiniLM-L6-v2")
	timesIt := flags.Bool("bench", false, "time batches of 1×32, 1×128 and 32×128 tokens, and read no input")
	repetitions := flags.Int("r", 20, "repetitions for -bench")
	var pools poolflags.Flags
	pools.Define(flags)
	switch err := flags.Parse(poolflags.JoinSwitchValues(args)); {
	case err != nil:
		return err
	case flags.NArg() > 0:
		return fmt.Errorf("unexpected argument %q; the texts come on standard input, one to a line", flags.Arg(0))
	case *path == "":
		return errors.New("-model is missing; -h lists the flags")
	case *repetitions < 1:
		return errors.New("-r must be 1 or more")
	}

	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt) // so that no line is cut
	defer stop()
	unused, threads, err := pools.Open(stderr)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, unused.Close(), threads.Close()) }()
	opts := encoder.Options{Pool: threads}
	if *timesIt {
		return benchmark(ctx, *path, opts, *repetitions, stdout)
	}
	model, err := encoder.Open(*path, &opts)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, model.Close()) }()
	return embedLines(ctx, model, stdin, stdout)
}
