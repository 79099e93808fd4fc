package decoder

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/packmul/packmul/models/internal/budget"
	"github.com/packmul/packmul/models/internal/chat"
	"github.com/packmul/packmul/models/internal/generate"
	"github.com/packmul/packmul/models/internal/grammar"
	"github.com/packmul/packmul/models/internal/sample"
)

const (
	maxStops, maxStopBytes     = 256, 1024
	maxChoices, maxChoiceBytes = 100_000, 1024
	maxTopLogProbs             = 100
)

func (r *Request) check() error {
	isBadStop := func(stop string) bool { return stop == "" || len(stop) > maxStopBytes }
	isBadChoice := func(text string) bool { return text == "" || len(text) > maxChoiceBytes || !utf8.ValidString(text) }
	hasChoices, hasSchema := len(r.Choices) > 0, len(r.Schema) > 0
	switch {
	case r.MaxTokens < 0:
		return fmt.Errorf("the request's MaxTokens is %d; 0 goes on until the text or the context ends", r.MaxTokens)
	case len(r.Stop) > maxStops || slices.ContainsFunc(r.Stop, isBadStop):
		return fmt.Errorf("a request may have up to %d stop strings, each of 1 to %d bytes", maxStops, maxStopBytes)
	case len(r.Choices) > maxChoices || slices.ContainsFunc(r.Choices, isBadChoice):
		return fmt.Errorf("a request may have up to %d Choices, each of 1 to %d bytes of UTF-8",
			maxChoices, maxChoiceBytes)
	case hasChoices && hasSchema:
		return errors.New("a request takes only one of Choices and Schema")
	case (hasChoices || hasSchema) && len(r.Stop) > 0:
		return errors.New("a request with Choices or a Schema takes no Stop, which could break its answer")
	case (hasChoices || hasSchema || len(r.Tools) > 0) && r.IgnoreEnd:
		return errors.New("a request with Choices, a Schema or Tools takes no IgnoreEnd")
	case r.MustCall && (len(r.Tools) == 0 || r.Continue):
		return errors.New("a request with MustCall needs Tools, and takes no Continue")
	case r.TopLogProbs < 0 || r.TopLogProbs > maxTopLogProbs:
		return fmt.Errorf("the request's TopLogProbs must be from 0 to %d", maxTopLogProbs)
	}
	return nil
}

// prepare checks a request, and gives it its tokens and the model's defaults.
func (m *Model) prepare(ctx context.Context, r Request) (g generate.Request, err error) {
	settings, err := m.samplingOf(r)
	err = cmp.Or(r.check(), m.defaults.RefusalOfAll, err, sample.CheckBias(r.LogitBias, m.weights.Vocabulary))
	if err != nil {
		return g, err
	}
	g = generate.Request{Scope: r.Scope, MaxTokens: r.MaxTokens, MayGuess: !r.NoSpeculation, Top: r.TopLogProbs}
	work := budget.New(ctx)
	g.Prompt, err = m.promptOf(ctx, r, work)
	if err != nil {
		return g, err
	}
	g.Matcher, err = m.matcherOf(r, &g.Prompt.Layout, work)
	if err != nil {
		return g, err
	}
	prompt := g.Prompt.IDs
	g.Sampler = sample.New(settings, cmp.Or(r.Seed, rand.Uint64()), len(prompt))
	g.Sampler.Bias = maps.Clone(r.LogitBias)
	g.Sampler.Rules = m.defaults.Rules
	stops := slices.Clone(r.Stop)
	if g.Prompt.Layout.Body == nil && !r.IgnoreEnd {
		stops = append(stops, m.defaults.Stops...)
	}
	g.Writer = chat.NewWriter(m.words, stops, g.Prompt.Layout)
	if r.Continue || len(r.Messages) == 0 && !slices.Equal(prompt, []int{m.defaults.Begin}) {
		g.Writer.FollowPrompt(prompt[len(prompt)-1])
	}
	if !r.IgnoreEnd {
		g.Ends = m.defaults.Ends
	}
	return g, nil
}

func (m *Model) samplingOf(r Request) (sample.Settings, error) {
	if r.Sampling == nil {
		return m.defaults.Sampling, cmp.Or(m.defaults.Refusal, m.defaults.Sampling.Check())
	}
	settings := sample.Settings(*r.Sampling)
	return settings, settings.Check()
}

// matcherOf completes an answer's layout. It returns nil if the answer is free.
func (m *Model) matcherOf(r Request, layout *chat.Layout, work *budget.Budget) (*grammar.Matcher, error) {
	compiler := grammar.NewCompiler(work)
	layout.MustCall, layout.OneCall = r.MustCall, r.OneCall
	beginsWithSpace := func(choice string) bool { return strings.TrimLeft(choice, " \n\t\r") != choice }
	var err error
	if len(r.Choices) > 0 {
		layout.KeepsSpace = layout.KeepsSpace || slices.ContainsFunc(r.Choices, beginsWithSpace)
		layout.Body = grammar.Texts(r.Choices)
	} else if len(r.Schema) > 0 {
		layout.Body, err = compiler.Schema(r.Schema)
	}
	if err != nil {
		return nil, fmt.Errorf("the Schema is refused: %w", err)
	}
	if !layout.HasRule() {
		return nil, nil
	}
	rule, err := layout.Rule(compiler)
	if err != nil {
		return nil, err
	}
	begun := ""
	if layout.Body != nil {
		begun = layout.Begun
	}
	matcher, err := grammar.NewMatcher(rule, m.vocabulary(), begun, work)
	if err == nil && (matcher == nil || matcher.IsFinished()) {
		return nil, errors.New("the message to continue cannot be the start of an answer under Choices or Schema")
	}
	return matcher, err
}

func (m *Model) newVocabulary() *grammar.Vocabulary {
	spellings := make([]string, m.weights.Vocabulary)
	copy(spellings, m.words.Spellings())
	return grammar.NewVocabulary(spellings, m.defaults.Ends, m.words.EncodePlain)
}
