package main

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/packmul/packmul/examples/internal/folder"
	"github.com/packmul/packmul/examples/internal/poolflags"
)

// readRequests reads every line before any is run, so that a bad one costs no work. The path "-" is standard input.
func readRequests(c *config, o *options) (requests []*request, err error) {
	file := os.Stdin
	if o.prompts != "-" {
		file, err = os.Open(o.prompts)
		if err != nil {
			return nil, err
		}
		defer func() { err = errors.Join(err, file.Close()) }()
	}
	err = folder.EachLine(file, func(line string) error {
		if strings.TrimSpace(line) == "" {
			return nil
		}
		var fields struct{ Prompt *string }
		if err := json.Unmarshal([]byte(line), &fields); err != nil || fields.Prompt == nil {
			return fmt.Errorf(`%.40q is not of the form {"prompt": "some text"}`, line)
		}
		r, err := newRequest(c, o, *fields.Prompt)
		requests = append(requests, r)
		return err
	})
	if err != nil {
		return nil, fmt.Errorf("%s: %w", o.prompts, err)
	}
	return requests, nil
}

// A server runs requests side by side. One that finishes gives its place to the next.
type server struct {
	pass
	options          *options
	requests         []*request
	started, written int
	active           []*sequence
	serves           map[*sequence]*request
	finished         map[*request]bool
}

func serve(m *model, requests []*request, o *options, stdout, stderr io.Writer) error {
	s := &server{pass: pass{model: m}, options: o, requests: requests, serves: map[*sequence]*request{}, finished: map[*request]bool{}}
	start := time.Now()
	err := poolflags.Run(m.batchPool, func() error {
		for s.written < len(requests) {
			if err := cmp.Or(s.step(), s.write(stdout)); err != nil {
				return err
			}
		}
		return nil
	})
	if err != nil {
		return err
	}
	var read, generated, full float64
	for _, r := range requests {
		read, generated = read+float64(len(r.prompt)), generated+float64(len(r.tokens))
		if r.isFull {
			full++
		}
	}
	seconds := time.Since(start).Seconds()
	fmt.Fprintf(stderr, "%d requests in %.2f s: %.2f requests/s, %.1f tokens/s in all, %.1f generated tokens/s\n",
		len(requests), seconds, float64(len(requests))/seconds, (read+generated)/seconds, generated/seconds)
	if full > 0 {
		fmt.Fprintf(stderr, "%.0f stopped because the context of %d tokens is full (see -ctx)\n", full, o.context)
	}
	return nil
}

// step fills the free places, and runs one pass.
func (s *server) step() error {
	for ; len(s.active) < s.options.parallel && s.started < len(s.requests); s.started++ {
		r := s.requests[s.started]
		s.finished[r] = s.options.tokens == 0
		if s.finished[r] {
			continue
		}
		next, err := newSequence(s.model)
		if err != nil {
			return err
		}
		next.pending, s.serves[next], s.active = r.prompt, r, append(s.active, next)
	}
	if len(s.active) == 0 || s.run(s.active...) != nil {
		return s.err
	}
	s.active = slices.DeleteFunc(s.active, func(one *sequence) bool {
		if len(one.pending) > 0 {
			return false
		}
		goesOn, err := s.serves[one].advance(s.config, s.options, one)
		s.do(err)
		if !goesOn {
			s.finished[s.serves[one]] = err == nil
			delete(s.serves, one)
			one.close()
		}
		return !goesOn
	})
	return s.err
}

// write writes the results that are next in order.
func (s *server) write(stdout io.Writer) error {
	for ; s.written < len(s.requests) && s.finished[s.requests[s.written]]; s.written++ {
		r := s.requests[s.written]
		var text strings.Builder
		for i := range r.tokens {
			text.WriteString(r.text(s.config, i))
		}
		if err := json.NewEncoder(stdout).Encode(result{r.prompt, r.tokens, text.String()}); err != nil {
			return err
		}
	}
	return nil
}

// A result is a line of output.
type result struct {
	Prompt []int  `json:"prompt_ids"`
	Tokens []int  `json:"ids"`
	Text   string `json:"text"`
}
