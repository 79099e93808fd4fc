// Package poolflags gives a program llama.cpp's flags for thread pools, which docs/pools.md lists.
package poolflags

import (
	"errors"
	"flag"
	"fmt"
	"io"
	"slices"
	"strconv"

	"github.com/packmul/packmul/cpus"
	"github.com/packmul/packmul/internal/poolargs"
	"github.com/packmul/packmul/pool"
)

// Flags is what the flags say.
type Flags struct {
	pool.Options
	batchThreads, poll int
}

// Define adds the flags.
func (f *Flags) Define(flags *flag.FlagSet) {
	addCPUs := func(parse func(string) (cpus.Set, error)) func(string) error {
		return func(text string) error {
			set, err := parse(text)
			f.CPUs = cpus.Of(append(f.CPUs.List(), set.List()...)...)
			return err
		}
	}
	flags.IntVar(&f.Threads, "threads", 0, "threads for single tokens (default one for each core)")
	flags.IntVar(&f.batchThreads, "threads-batch", 0, "threads for batches (default as -threads)")
	flags.Func("cpu-range", "CPUs to run on, as `lo-hi`", addCPUs(poolargs.ParseRange))
	flags.Func("cpu-mask", "CPUs to run on, as a hexadecimal `mask`", addCPUs(poolargs.ParseMask))
	flags.BoolVar(&f.Pin, "cpu-strict", false, "pin each thread to one CPU")
	flags.BoolVar(&f.Reserve, "reserve", false, "reserve the threads' cores")
	flags.IntVar(&f.poll, "poll", 50, "from 0 to 100: idle threads spin for 10 µs times this")
	flags.Func("prio", "`priority`: low (-1), normal (0), medium (1), high (2) or realtime (3)",
		func(name string) error {
			for i, priority := range []pool.Priority{pool.Low, pool.Normal, pool.Medium, pool.High, pool.Realtime} {
				if name == priority.String() || name == strconv.Itoa(i-1) {
					f.Priority = priority
					return nil
				}
			}
			return errors.New("there is no such priority")
		})
}

// JoinSwitchValues lets a switch be written as llama.cpp writes it: "-cpu-strict 1".
func JoinSwitchValues(args []string) (joined []string) {
	for i, arg := range args {
		if (arg == "0" || arg == "1") && i > 0 &&
			slices.Contains([]string{"-cpu-strict", "--cpu-strict", "-reserve", "--reserve"}, args[i-1]) {
			joined[len(joined)-1] += "=" + arg
		} else {
			joined = append(joined, arg)
		}
	}
	return joined
}

// Open starts one pool for single rows and one for batches, on the same CPUs.
func (f *Flags) Open(stderr io.Writer) (rows, batches *pool.Pool, err error) {
	if f.poll < 0 || f.poll > 100 {
		return nil, nil, fmt.Errorf("-poll must be from 0 to 100, not %d", f.poll)
	}
	f.Threads, f.batchThreads = max(f.Threads, 0), max(f.batchThreads, 0)
	opts := f.Options
	opts.Poll = poolargs.Poll(f.poll)
	pair, err := poolargs.OpenPair(opts, f.batchThreads)
	if err != nil {
		return nil, nil, err
	}
	if got := pair.Rows.Options(); got.Priority != f.Priority || got.Pin != f.Pin {
		fmt.Fprintf(stderr, "warning: the system allows only priority %v, with pinning %t\n", got.Priority, got.Pin)
	}
	return pair.Rows, pair.Batches, nil
}
