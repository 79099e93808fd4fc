package main

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"math"
	"regexp"
	"strconv"
	"strings"
	"time"

	"github.com/packmul/packmul/models/decoder"
	"github.com/packmul/packmul/models/tokenizer"
)

// A generator turns prompts into requests, as the flags say.
type generator struct {
	*options
	model         *decoder.Model
	specialAsText bool // in prompts
}

func (g *generator) request(prompt string) (decoder.Request, error) {
	ids, err := g.model.Tokenizer().Encode(prompt, &tokenizer.Options{SpecialAsText: g.specialAsText, MaxTokens: g.context + 1})
	if len(ids) > g.context {
		err = fmt.Errorf("the prompt does not fit the context of %d tokens; raise -ctx", g.context)
	}
	most := g.context + 1 - max(len(ids), 1)
	if g.tokens >= 0 {
		most = min(most, max(g.tokens, 1))
	}
	// Here the seed 0 is as fixed as any other.
	seed, sampling := cmp.Or(g.seed, math.MaxUint64), &decoder.Sampling{Temperature: float32(min(g.temperature, math.MaxFloat32))}
	return decoder.Request{PromptIDs: ids, MaxTokens: most, Sampling: sampling, Seed: seed}, err
}

// isFull reports whether an answer ended because the context is full.
func (g *generator) isFull(r decoder.Result) bool {
	return r.Ending != decoder.EndToken && len(r.IDs) != g.tokens
}

// generate streams the text that follows one prompt.
func (g *generator) generate(stdout, stderr io.Writer) error {
	request, err := g.request(g.prompt)
	if err != nil {
		return err
	}
	if _, err := io.WriteString(stdout, printable(g.prompt)); err != nil {
		return err
	}
	start, promptTime := time.Now(), time.Duration(0)
	var result decoder.Result
	for token, err := range g.model.Stream(context.Background(), request) {
		promptTime = cmp.Or(promptTime, time.Since(start))
		if err == nil && g.tokens != 0 {
			_, err = io.WriteString(stdout, printable(token.Text))
		}
		if err != nil {
			return err
		}
		result = *cmp.Or(token.Result, &result)
	}
	if g.tokens == 0 {
		result.IDs = nil
	}
	_, err = io.WriteString(stdout, "\n")
	note := ""
	if g.isFull(result) {
		note = fmt.Sprintf("; stopped because the context of %d tokens is full (see -ctx)", g.context)
	}
	read, generated := len(result.PromptIDs), len(result.IDs)
	fmt.Fprintf(stderr, "prompt: %d tokens, %.1f t/s; generated: %d tokens, %.1f t/s%s\n",
		read, float64(read)/promptTime.Seconds(), generated, float64(max(generated-1, 0))/(time.Since(start)-promptTime).Seconds(), note)
	return err
}

// printable escapes the control characters that could drive a terminal, but keeps lines and tabs.
func printable(text string) string {
	return controls.ReplaceAllStringFunc(text, func(control string) string { return strings.Trim(strconv.Quote(control), `"`) })
}

var controls = regexp.MustCompile(`[^\P{Cc}\n\t]`)
