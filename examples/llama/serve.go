package main

import (
	"bufio"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"slices"
	"strings"
	"time"
	"unicode/utf8"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/packmul/packmul/models/decoder"
)

// readRequests reads every line before any is run, so that a bad one costs no work. The path "-" is standard input.
func (g *generator) readRequests(stderr io.Writer) (requests []decoder.Request, err error) {
	file := os.Stdin
	if g.prompts != "-" {
		file, err = os.Open(g.prompts)
		if err != nil {
			return nil, err
		}
		defer func() { err = errors.Join(err, file.Close()) }()
	}
	ignored := map[string]bool{}
	err = eachLine(file, func(line string) error {
		if strings.TrimSpace(line) == "" {
			return nil
		}
		var fields struct{ Prompt *string }
		var all map[string]json.RawMessage
		if json.Unmarshal([]byte(line), &fields) != nil || json.Unmarshal([]byte(line), &all) != nil || fields.Prompt == nil {
			return fmt.Errorf(`%.40q is not of the form {"prompt": "some text"}`, line)
		}
		for name := range all {
			if !strings.EqualFold(name, "prompt") {
				ignored[name] = true
			}
		}
		r, err := g.request(*fields.Prompt)
		requests = append(requests, r)
		return err
	})
	if err != nil {
		return nil, fmt.Errorf("%s: %w", g.prompts, err)
	}
	if len(ignored) > 0 {
		names := slices.Sorted(maps.Keys(ignored))
		fmt.Fprintf(stderr, "warning: only a line's prompt is read, so these fields are ignored: %.40q\n", names[:min(len(names), 20)])
	}
	return requests, nil
}

// eachLine takes UTF-8, or UTF-16 with a byte-order mark. An error gains the line's number.
func eachLine(file io.Reader, visit func(line string) error) error {
	const maxLineBytes = 16 << 20
	lines := bufio.NewScanner(transform.NewReader(file, unicode.BOMOverride(transform.Nop)))
	lines.Buffer(nil, maxLineBytes)
	number := 1
	for ; lines.Scan(); number++ {
		err := errors.New("it is not UTF-8 text; save the file in that encoding")
		if utf8.Valid(lines.Bytes()) {
			err = visit(lines.Text())
		}
		if err != nil {
			return fmt.Errorf("line %d: %w", number, err)
		}
	}
	if errors.Is(lines.Err(), bufio.ErrTooLong) {
		return fmt.Errorf("line %d: it is past the limit of %d bytes", number, maxLineBytes)
	}
	return lines.Err()
}

// An outcome is a request's result, once done is closed.
type outcome struct {
	decoder.Result
	err  error
	done chan struct{}
}

// start runs the requests side by side. One that finishes gives its place to the next.
func (g *generator) start(ctx context.Context, requests []decoder.Request) []outcome {
	outcomes, next := make([]outcome, len(requests)), make(chan int, len(requests))
	for i := range outcomes {
		outcomes[i].done = make(chan struct{})
		next <- i
	}
	close(next)
	for range g.parallel {
		go func() {
			for i := range next {
				outcomes[i].Result, outcomes[i].err = g.model.Generate(ctx, requests[i])
				close(outcomes[i].done)
			}
		}()
	}
	return outcomes
}

// A result is a line of output.
type result struct {
	Prompt []int  `json:"prompt_ids"`
	Tokens []int  `json:"ids"`
	Text   string `json:"text"`
}

func (g *generator) serve(stdout, stderr io.Writer) error {
	requests, err := g.readRequests(stderr)
	if err != nil {
		return err
	}
	ctx, cancel := context.WithCancel(context.Background())
	defer cancel()
	start, outcomes := time.Now(), g.start(ctx, requests)
	var read, generated, full float64
	for i := range outcomes {
		o := &outcomes[i]
		<-o.done
		if o.err != nil {
			return fmt.Errorf("prompt %d: %w", i+1, o.err)
		}
		if g.tokens == 0 {
			o.IDs, o.Text = []int{}, ""
		}
		if err := json.NewEncoder(stdout).Encode(result{o.PromptIDs, o.IDs, o.Text}); err != nil {
			return err
		}
		read, generated = read+float64(len(o.PromptIDs)), generated+float64(len(o.IDs))
		if g.isFull(o.Result) {
			full++
		}
	}
	seconds := time.Since(start).Seconds()
	fmt.Fprintf(stderr, "%d requests in %.2f s: %.2f requests/s, %.1f tokens/s in all, %.1f generated tokens/s\n",
		len(requests), seconds, float64(len(requests))/seconds, (read+generated)/seconds, generated/seconds)
	if full > 0 {
		fmt.Fprintf(stderr, "%.0f stopped because the context of %d tokens is full (see -ctx)\n", full, g.context)
	}
	return nil
}
