package main

import (
	"flag"
	"fmt"
	"io"
	"strconv"

	"github.com/packmul/packmul/cpus"
	"github.com/packmul/packmul/internal/poolargs"
	"github.com/packmul/packmul/linear"
	"github.com/packmul/packmul/pool"
)

// poolFlags are llama.cpp's flags for thread pools.
type poolFlags struct {
	threads, batchThreads, poll *list[int]
	masks, ranges               *list[cpus.Set]
	priority                    *list[pool.Priority]
	strict, reserve             *list[bool]
}

// definePoolFlags adds the flags. With sweep, commas separate values to try in turn.
func definePoolFlags(flags *flag.FlagSet, sweep bool) *poolFlags {
	switchFlag := func(name, usage string) *list[bool] {
		l := &list[bool]{parse: strconv.ParseBool}
		flags.Var(switchList{l}, name, usage)
		return l
	}
	f := &poolFlags{
		threads:      listFlag(flags, "threads", "", "`number` of threads (default one for each core)", parseThreads),
		batchThreads: listFlag(flags, "threads-batch", "", "`number` of threads for more than one row (default as -threads)", parseThreads),
		masks:        listFlag(flags, "cpu-mask", "", "CPUs to run on, as a hexadecimal `mask`", poolargs.ParseMask),
		ranges:       listFlag(flags, "cpu-range", "", "CPUs to run on, as `lo-hi`", poolargs.ParseRange),
		strict:       switchFlag("cpu-strict", "pin each thread to one CPU (0 or 1)"),
		poll:         listFlag(flags, "poll", "50", "`level` from 0 to 100: idle threads spin for 10 µs times this", between(0, 100)),
		priority:     listFlag(flags, "prio", "normal", "`priority`: low (-1), normal (0), medium (1), high (2) or realtime (3)", parsePriority),
		reserve:      switchFlag("reserve", "reserve the threads' cores, keeping other pools off them (0 or 1)"),
	}
	f.threads.single, f.batchThreads.single, f.poll.single, f.priority.single = !sweep, !sweep, !sweep, !sweep
	f.masks.single, f.ranges.single, f.strict.single, f.reserve.single = !sweep, !sweep, !sweep, !sweep
	return f
}

// parseThreads takes any number below 1 to mean the default, as llama.cpp does.
func parseThreads(s string) (int, error) {
	if n, err := strconv.Atoi(s); err == nil && n < 0 {
		return 0, nil
	}
	return between(0, 4096)(s)
}

func parsePriority(s string) (pool.Priority, error) {
	levels := []pool.Priority{pool.Low, pool.Normal, pool.Medium, pool.High, pool.Realtime}
	if level, err := between(-1, 3)(s); err == nil {
		return levels[level+1], nil
	}
	return named(levels...)(s)
}

// poolSetting is one combination of the flags.
type poolSetting struct {
	pool.Options
	batchThreads int
	labels       []string
}

// settings returns every combination of the flags' values.
func (f *poolFlags) settings() []poolSetting {
	all := []poolSetting{{}}
	all = vary(all, f.threads, "", func(s *poolSetting, n int) { s.Threads = n })
	all = vary(all, f.batchThreads, "threads-batch", func(s *poolSetting, n int) { s.batchThreads = n })
	// Given both, the CPUs add up, as in llama.cpp.
	addCPUs := func(s *poolSetting, set cpus.Set) { s.CPUs = cpus.Of(append(s.CPUs.List(), set.List()...)...) }
	all = vary(all, f.masks, "cpus", addCPUs)
	all = vary(all, f.ranges, "cpus", addCPUs)
	all = vary(all, f.strict, "strict", func(s *poolSetting, on bool) { s.Pin = on })
	all = vary(all, f.poll, "poll", func(s *poolSetting, level int) { s.Poll = poolargs.Poll(level) })
	all = vary(all, f.priority, "prio", func(s *poolSetting, p pool.Priority) { s.Priority = p })
	return vary(all, f.reserve, "reserve", func(s *poolSetting, on bool) { s.Reserve = on })
}

func vary[T any](settings []poolSetting, l *list[T], label string, apply func(*poolSetting, T)) []poolSetting {
	if !l.given {
		return settings
	}
	var varied []poolSetting
	for _, setting := range settings {
		for _, value := range l.values {
			s := setting
			apply(&s, value)
			if label != "" {
				s.labels = append(s.labels[:len(s.labels):len(s.labels)], fmt.Sprintf("%s=%v", label, value))
			}
			varied = append(varied, s)
		}
	}
	return varied
}

// open starts the pools, and warns of what the system denied.
func (s poolSetting) open(warnings io.Writer) (opts linear.Options, closePools func(), err error) {
	if s.batchThreads == 0 || s.batchThreads == s.Threads {
		opts.Pool, err = pool.New(s.Options)
		if err == nil {
			warnOfDenials(s.Options, opts.Pool.Options(), warnings)
		}
		return opts, func() { closeAll(opts.Pool) }, err
	}
	pair, err := poolargs.OpenPair(s.Options, s.batchThreads)
	if err != nil {
		return opts, nil, err
	}
	warnOfDenials(s.Options, pair.Larger.Options(), warnings)
	opts.Pool, opts.BatchPool = pair.Rows, pair.Batches
	return opts, func() { closeAll(opts.Pool, opts.BatchPool) }, nil
}

func warnOfDenials(asked, got pool.Options, warnings io.Writer) {
	if asked.Priority != got.Priority {
		fmt.Fprintf(warnings, "warning: the system denied priority %v, so threads run at %v\n", asked.Priority, got.Priority)
	}
	if asked.Pin && !got.Pin {
		fmt.Fprintln(warnings, "warning: the system cannot pin threads")
	}
	if asked.CPUs != (cpus.Set{}) && asked.CPUs != got.CPUs && !asked.Reserve {
		fmt.Fprintf(warnings, "warning: threads run on CPUs %v, not %v\n", got.CPUs, asked.CPUs)
	}
}

// closeAll closes pools, layers, or files that were only read: none has an error to report.
func closeAll[T io.Closer](closers ...T) {
	for _, c := range closers {
		_ = c.Close()
	}
}
