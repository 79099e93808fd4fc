// Packmul runs models by name, and runs, times and inspects linear layers. See docs/command.md.
package main

import (
	"cmp"
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"os"
	"os/signal"
	"slices"
	"strings"
	"syscall"

	"github.com/packmul/packmul/cmd/packmul/internal/mathflags"
	"github.com/packmul/packmul/internal/files/text"
	"github.com/packmul/packmul/pool/poolflags"
)

type command struct {
	name, operands, summary string
	// define adds the command's flags, and returns what to run once they are parsed.
	define func(*flag.FlagSet) func(*invocation) error
}

var commands = []command{
	{"embed", "MODEL", "write an embedding for each line of standard input", defineEmbed},
	{"rerank", "MODEL [QUERY]", "sort the lines of standard input by how well they answer a query", defineRerank},
	{"classify", "MODEL", "write a label for each line of standard input", defineClassify},
	{"entities", "MODEL", "write the names and other entities in each line of standard input", defineEntities},
	{"chat", "MODEL", "talk with a language model, or have it answer one message from a pipe", defineChat},
	{"serve", "[ALIAS=]MODEL...", "serve models through OpenAI's HTTP API", defineServe},
	{"pull", "MODEL...", "download models into Hugging Face's cache", definePull},
	{"list", "", "show the models in that cache", defineList},
	{"rm", "MODEL...", "remove models from that cache", defineRemove},
	{"info", "[MODEL]", "show the CPU, its topology and the chosen kernel, or list a model's tensors", defineInfo},
	{"run", "", "apply layers of a checkpoint to a .npy input", defineRun},
	{"pack", "[CHECKPOINT OUTPUT]", "write a checkpoint's layers to a file that is mapped, not loaded", definePack},
	{"bench", "", "time layers beside their peers and the hardware's limits", defineBench},
	{"compare", "OLD.json NEW.json", "show the speed-ups between two reports of bench -o json", defineCompare},
	{"loadgen", "", "measure latency under load, in MLPerf's scenarios", defineLoadgen},
	{"version", "", "show which packmul this is", defineVersion},
}

// An invocation is one run of a command. Results go to stdout, and all else to stderr.
type invocation struct {
	ctx            context.Context
	operands       []string
	stdin          io.Reader
	stdout, stderr io.Writer
}

// A usageError is a mistake on the command line.
type usageError struct{ error }

func usagef(format string, args ...any) error { return usageError{fmt.Errorf(format, args...)} }

// endingSignals let a command clean up. Under nohup, SIGHUP stays ignored.
var endingSignals = slices.DeleteFunc([]os.Signal{os.Interrupt, syscall.SIGTERM, syscall.SIGHUP},
	func(s os.Signal) bool { return s == syscall.SIGHUP && signal.Ignored(s) })

func main() {
	signals := endingSignals
	if len(os.Args) > 1 && os.Args[1] == "serve" { // for which SIGHUP means to read the keys again
		signals = []os.Signal{os.Interrupt, syscall.SIGTERM}
	}
	ctx, stop := signal.NotifyContext(context.Background(), signals...)
	context.AfterFunc(ctx, stop) // a second signal ends the process at once
	os.Exit(dispatch(ctx, os.Args[1:], os.Stdin, os.Stdout, os.Stderr))
}

// dispatch returns the exit status: 1 for a failure, and 2 for a wrong command line.
func dispatch(ctx context.Context, args []string, stdin io.Reader, stdout, stderr io.Writer) int {
	if len(args) == 0 {
		overview(stderr)
		return 2
	}
	if slices.Contains([]string{"help", "-h", "-help", "--help"}, args[0]) {
		if len(args) == 1 {
			overview(stdout)
			return 0
		}
		args = []string{args[1], "-h"}
	}
	i := slices.IndexFunc(commands, func(c command) bool { return c.name == args[0] })
	if i < 0 {
		fmt.Fprintf(stderr, "packmul: there is no command %q\n\n", args[0])
		overview(stderr)
		return 2
	}

	c := commands[i]
	err := c.execute(&invocation{ctx: ctx, stdin: stdin, stdout: stdout, stderr: stderr}, args[1:])
	switch {
	case err == nil:
		return 0
	case errors.As(err, &usageError{}):
		fmt.Fprintf(stderr, "packmul %s: %s\nSee packmul %[1]s -h.\n", c.name, text.Plain(err.Error()))
		return 2
	case errors.Is(err, context.Canceled):
		err = errors.New("interrupted")
	}
	fmt.Fprintf(stderr, "packmul %s: %s\n", c.name, text.Plain(err.Error()))
	return 1
}

func (c command) execute(in *invocation, args []string) error {
	flags := flag.NewFlagSet(c.name, flag.ContinueOnError)
	flags.SetOutput(io.Discard)
	run := c.define(flags)
	operands, err := parseAnywhere(flags, joinSwitchValues(flags, poolflags.JoinSwitchValues(args)))
	switch err = cmp.Or(err, mathflags.Check(flags)); {
	case errors.Is(err, flag.ErrHelp):
		fmt.Fprintf(in.stdout, "%s\n\n%s%s.\n\n", strings.TrimSpace("usage: packmul "+c.name+" [flags] "+c.operands),
			strings.ToUpper(c.summary[:1]), c.summary[1:])
		flags.SetOutput(in.stdout)
		flags.PrintDefaults()
		return nil
	case err != nil:
		return usageError{err}
	}
	in.operands = operands
	if len(in.operands) > len(strings.Fields(c.operands)) && !strings.HasSuffix(c.operands, "...") {
		return usagef("unexpected argument %q", in.operands[len(strings.Fields(c.operands))])
	}
	return run(in)
}

// parseAnywhere takes flags before the operands and after them, up to a "--".
func parseAnywhere(flags *flag.FlagSet, args []string) (operands []string, err error) {
	for {
		if err := flags.Parse(args); err != nil {
			return nil, err
		}
		rest := flags.Args()
		if len(rest) == 0 || len(rest) < len(args) && args[len(args)-len(rest)-1] == "--" {
			return append(operands, rest...), nil
		}
		operands, args = append(operands, rest[0]), rest[1:]
	}
}

func overview(w io.Writer) {
	fmt.Fprint(w, "usage: packmul COMMAND [flags]\n\n")
	for _, c := range commands {
		fmt.Fprintf(w, "  %-8s %s\n", c.name, c.summary)
	}
	fmt.Fprint(w, "\npackmul COMMAND -h lists a command's flags.\n")
}
