package main

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"slices"
	"time"

	"github.com/packmul/packmul/examples/internal/poolflags"
)

// A request is one prompt, and the tokens that have followed it.
type request struct {
	prompt, tokens []int
	sampler        *sampler
	isFull         bool // whether it ended because the context is full
}

func newRequest(c *config, o *options, text string) (*request, error) {
	prompt, err := c.tokenizer.EncodeUpTo(text, o.context+1)
	switch {
	case err != nil:
		return nil, err
	case len(prompt) > o.context:
		return nil, fmt.Errorf("the prompt does not fit the context of %d tokens; raise -ctx", o.context)
	case len(prompt) == 0 && c.begin < 0:
		return nil, errors.New("the prompt is empty, and the model has no token to begin a text with")
	case len(prompt) == 0:
		prompt = []int{c.begin}
	}
	return &request{prompt: prompt, tokens: []int{}, sampler: newSampler(o.temperature, o.seed)}, nil
}

// advance picks the next token, which becomes the sequence's pending one. It reports whether the text goes on.
func (r *request) advance(c *config, o *options, s *sequence) (goesOn bool, err error) {
	token, err := r.sampler.pick(s.logits)
	if err != nil {
		return false, err
	}
	r.tokens = append(r.tokens, token)
	s.pending = r.tokens[len(r.tokens)-1:]
	goesOn = !slices.Contains(c.ends, token) && len(r.tokens) != o.tokens
	r.isFull = goesOn && s.length() == o.context
	return goesOn && !r.isFull, nil
}

// text returns what the ith generated token prints.
func (r *request) text(c *config, i int) string {
	if slices.Contains(c.ends, r.tokens[i]) {
		return ""
	}
	return c.tokenizer.Decode(r.tokens[i], i == 0 && slices.Equal(r.prompt, []int{c.begin}))
}

// generate streams the text that follows one prompt.
func generate(m *model, r *request, o *options, stdout, stderr io.Writer) error {
	s, err := newSequence(m)
	if err != nil {
		return err
	}
	defer s.close()
	p, out, start := &pass{model: m}, &textWriter{to: stdout}, time.Now()
	if err := cmp.Or(out.write(o.prompt), poolflags.Run(m.batchPool, func() error { return p.feed(s, r.prompt...) })); err != nil {
		return err
	}
	promptTime := time.Since(start)

	err = poolflags.Run(m.rowPool, func() (err error) {
		for goesOn := o.tokens != 0; goesOn && err == nil; {
			goesOn, err = r.advance(m.config, o, s)
			if err == nil {
				err = out.write(r.text(m.config, len(r.tokens)-1))
			}
			if goesOn && err == nil {
				err = p.run(s)
			}
		}
		return err
	})
	err = errors.Join(err, out.write("\n"))
	note := ""
	if r.isFull {
		note = fmt.Sprintf("; stopped because the context of %d tokens is full (see -ctx)", o.context)
	}
	fmt.Fprintf(stderr, "prompt: %d tokens, %.1f t/s; generated: %d tokens, %.1f t/s%s\n", len(r.prompt),
		float64(len(r.prompt))/promptTime.Seconds(), len(r.tokens), float64(s.length()-len(r.prompt))/(time.Since(start)-promptTime).Seconds(), note)
	return err
}
