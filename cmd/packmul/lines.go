package main

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"io"
	"os"
	"regexp"
	"strings"

	"github.com/packmul/packmul/internal/files/atomicfile"
	"github.com/packmul/packmul/internal/files/textfile"
)

// lineFlags are those of a command that gives a result for each line.
type lineFlags struct {
	isJSON        bool
	field, output string
}

func (f *lineFlags) define(flags *flag.FlagSet) {
	flags.BoolVar(&f.isJSON, "jsonl", false,
		"read JSON Lines: each line is a string, or an object with the text in -field")
	flags.StringVar(&f.field, "field", "text", "the `key` of the text under -jsonl")
	flags.StringVar(&f.output, "output", "", "write to this `file`, whole or not at all (default standard output)")
}

// toOutput gives write the file or the stream that the results go to.
func (f *lineFlags) toOutput(in *invocation, write func(io.Writer) error) error {
	if f.output == "" {
		return write(in.stdout)
	}
	return atomicfile.Write(f.output, write)
}

func (f *lineFlags) textOf(line string) (string, error) {
	if !f.isJSON {
		return line, nil
	}
	value := json.RawMessage(line)
	if strings.HasPrefix(strings.TrimSpace(line), "{") {
		var members map[string]json.RawMessage
		if err := json.Unmarshal(value, &members); err != nil {
			return "", fmt.Errorf("it is not valid JSON: %w", err)
		}
		value = members[f.field]
	}
	var text *string
	if json.Unmarshal(value, &text) != nil || text == nil {
		return "", fmt.Errorf("it must be a JSON string, or an object with a string under %q; see -field", f.field)
	}
	return *text, nil
}

// A lineJob computes a result for each text, and writes those in order.
type lineJob[Result any] struct {
	compute func(ctx context.Context, texts []string) ([]Result, error)
	write   func([]Result) error
}

// mostTexts keeps the threads busy, and the output coming.
const mostTexts = 512

// run writes the results of all lines before a bad one. Under -jsonl it passes over blank lines.
func (j lineJob[Result]) run(in *invocation, f *lineFlags) error {
	counter := newLineCounter(in)
	defer counter.finish(in.stderr)
	if file, _ := in.stdout.(*os.File); isTerminal(file) && f.output == "" {
		counter.terminal = nil
	}
	return textfile.EachGroup(in.ctx, in.stdin, func(first int, lines []string) error {
		var numbers []int
		var texts []string
		flush := func() error {
			defer func() { numbers, texts = nil, nil }()
			return j.runTexts(in.ctx, counter, numbers, texts)
		}
		for i, line := range lines {
			if f.isJSON && strings.TrimSpace(line) == "" {
				continue
			}
			text, err := f.textOf(line)
			if err != nil {
				return errors.Join(flush(), fmt.Errorf("line %d: %w", first+i, err))
			}
			numbers = append(numbers, first+i)
			texts = append(texts, text)
			if len(texts) < mostTexts {
				continue
			}
			if err := flush(); err != nil {
				return err
			}
		}
		return flush()
	})
}

func (j lineJob[Result]) runTexts(ctx context.Context, counter *lineCounter, numbers []int, texts []string) error {
	if len(texts) == 0 {
		return nil
	}
	counted, keep := counter.counting(ctx)
	results, err := j.compute(counted, texts)
	switch {
	case err == nil:
		keep()
		counter.add(texts)
		return j.write(results)
	case ctx.Err() != nil:
		return ctx.Err()
	case len(texts) == 1:
		return fmt.Errorf("line %d: %w", numbers[0], cause(err))
	}
	half := len(texts) / 2 // until the bad line is alone
	if err := j.runTexts(ctx, counter, numbers[:half], texts[:half]); err != nil {
		return err
	}
	return j.runTexts(ctx, counter, numbers[half:], texts[half:])
}

// cause drops the text's index, which means nothing beside a line's number.
func cause(err error) error {
	inner := errors.Unwrap(err)
	if inner == nil {
		return err
	}
	return inner
}

// c1Controls are those that JSON leaves as they are, and a terminal obeys.
var c1Controls = regexp.MustCompile(`[\x{7f}-\x{9f}]`)

// writeJSONLines writes only whole lines.
func writeJSONLines[Result any](w io.Writer, results []Result) error {
	var lines bytes.Buffer
	for _, result := range results {
		if err := json.NewEncoder(&lines).Encode(result); err != nil {
			return err
		}
	}
	text := lines.Bytes()
	if bytes.ContainsAny(text, `"`) {
		text = c1Controls.ReplaceAllFunc(text, func(control []byte) []byte {
			return fmt.Appendf(nil, `\u%04x`, bytes.Runes(control)[0])
		})
	}
	_, err := w.Write(text)
	return err
}

// runToJSON writes a line of JSON for each text.
func runToJSON[Result any](in *invocation, f *lineFlags,
	compute func(context.Context, []string) ([]Result, error)) error {
	if _, err := compute(in.ctx, nil); err != nil { // the wrong kind of model is refused before any input is read
		return err
	}
	return f.toOutput(in, func(w io.Writer) error {
		write := func(results []Result) error { return writeJSONLines(w, results) }
		return lineJob[Result]{compute, write}.run(in, f)
	})
}
