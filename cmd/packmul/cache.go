package main

import (
	"errors"
	"flag"
	"fmt"
	"io"
	"os"
	"slices"
	"text/tabwriter"

	"github.com/packmul/packmul/internal/files/text"
	"github.com/packmul/packmul/models/decoder"
	"github.com/packmul/packmul/models/hub"
)

var errNoName = usagef("MODEL is missing; give a name such as HuggingFaceTB/SmolLM2-135M-Instruct")

func definePull(flags *flag.FlagSet) func(*invocation) error {
	refreshes := flags.Bool("refresh", false, "ask whether a cached model has a newer commit")
	return func(in *invocation) error {
		if len(in.operands) == 0 {
			return errNoName
		}
		for _, name := range in.operands {
			open := func(dir string) (io.Closer, error) { return openEither(dir, decoder.Options{}) }
			dir, err := fetchWith(in, name, hub.Options{Refresh: *refreshes}, open)
			if err != nil {
				return err
			}
			fmt.Fprintln(in.stdout, text.Plain(dir))
		}
		return nil
	}
}

func defineList(*flag.FlagSet) func(*invocation) error {
	return func(in *invocation) error {
		all, err := hub.List()
		if err != nil {
			return err
		}
		table := tabwriter.NewWriter(in.stdout, 0, 0, 2, ' ', 0)
		fmt.Fprintln(table, "name\tcommit\tsize\tweights")
		for _, m := range all {
			weights := map[bool]string{true: "safetensors", false: "none"}[m.HasWeights]
			fmt.Fprintf(table, "%s\t%s\t%s\t%s\n", text.Plain(m.Name), m.Commit, megabytes(m.Bytes), weights)
		}
		return table.Flush()
	}
}

func megabytes(bytes int64) string { return fmt.Sprintf("%.1f MB", float64(bytes)/1e6) }

func defineRemove(*flag.FlagSet) func(*invocation) error {
	return func(in *invocation) (err error) {
		if len(in.operands) == 0 {
			return errNoName
		}
		for _, name := range in.operands {
			freed, ownErr := remove(name)
			if ownErr == nil {
				fmt.Fprintf(in.stderr, "%s is removed, which has freed %s.\n", text.Plain(name), megabytes(freed))
			}
			err = errors.Join(err, ownErr)
		}
		return err
	}
}

// remove also takes away the packed files that chat and serve have kept for a model.
func remove(name string) (freed int64, err error) {
	before, err := hub.List()
	if err != nil {
		return 0, err
	}
	packedFiles := map[string][]string{}
	for _, m := range before {
		packedFiles[m.Dir] = packedFilesOf(m.Dir)
	}
	freed, err = hub.Remove(name)
	after, listErr := hub.List()
	if err != nil || listErr != nil {
		return freed, errors.Join(err, listErr)
	}
	for dir, paths := range packedFiles {
		if slices.ContainsFunc(after, func(m hub.Cached) bool { return m.Dir == dir }) {
			continue
		}
		for _, path := range paths {
			if info, err := os.Stat(path); err == nil && os.Remove(path) == nil {
				freed += info.Size()
			}
		}
	}
	return freed, nil
}
