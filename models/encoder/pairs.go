package encoder

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/packmul/packmul/models/internal/tokenize"
)

// A Pair is two texts that the model reads together, such as a premise and a hypothesis.
type Pair struct{ First, Second string }

// ClassifyPairs returns, for each pair, a logit for each of Labels. Of a pair that is too long, the longer text is cut.
func (m *Model) ClassifyPairs(ctx context.Context, pairs []Pair) ([][]float32, error) {
	if _, err := m.Classify(ctx, nil); err != nil {
		return nil, err
	}
	return m.run(ctx, len(pairs), func(i int) (item, error) {
		next, err := m.pair(ctx, m.firstOfPairs(pairs[i].First), pairs[i].Second)
		return next.at(i), err
	})
}

// ZeroShotOptions changes one call. A nil *ZeroShotOptions is the zero value.
type ZeroShotOptions struct {
	// Hypothesis is a sentence with {} where a label goes. The default is "This example is {}."
	Hypothesis string
	// MultiLabel judges each label on its own. Otherwise a text's scores add up to 1, if there are several.
	MultiLabel bool
}

// ZeroShot returns, for each text, how likely each of the caller's own labels is. It needs a model of entailment.
func (m *Model) ZeroShot(ctx context.Context, texts, labels []string, opts *ZeroShotOptions) ([][]float32, error) {
	opts = cmp.Or(opts, &ZeroShotOptions{})
	hypothesis := cmp.Or(opts.Hypothesis, "This example is {}.")
	isEntailment := func(label string) bool { return strings.HasPrefix(strings.ToLower(label), "entail") }
	yes := slices.IndexFunc(m.Labels(), isEntailment)
	switch {
	case !m.isMade():
		return nil, errNotMade
	case yes < 0 || len(m.Labels()) < 2:
		return nil, fmt.Errorf("encoder: labels of your own need a model of entailment (NLI), and this one's labels "+
			"are %.200s", fmt.Sprintf("%q", m.Labels()))
	case len(labels) == 0 || !strings.Contains(hypothesis, "{}"):
		return nil, errors.New("encoder: ZeroShot needs some labels, and a Hypothesis with {} in it")
	}
	var first *tokenize.First
	logits, err := m.run(ctx, len(texts)*len(labels), func(i int) (item, error) {
		text, label := i/len(labels), i%len(labels)
		if label == 0 {
			first = m.firstOfPairs(texts[text])
		}
		next, err := m.pair(ctx, first, strings.ReplaceAll(hypothesis, "{}", labels[label]))
		return next.at(text), err
	})
	if err != nil {
		return nil, err
	}
	no := m.contradiction(yes)
	scores := make([][]float32, 0, len(texts))
	for own := range slices.Chunk(logits, len(labels)) {
		scores = append(scores, entailments(own, yes, no, opts.MultiLabel || len(labels) == 1))
	}
	return scores, nil
}

// contradiction returns the label of that name, or else the one that transformers takes for it.
func (m *Model) contradiction(entailment int) int {
	labels := m.Labels()
	named := slices.IndexFunc(labels, func(l string) bool {
		return strings.HasPrefix(strings.ToLower(l), "contradict")
	})
	switch {
	case named >= 0:
		return named
	case entailment == 0:
		return len(labels) - 1
	}
	return 0
}

func entailments(logits [][]float32, yes, no int, areApart bool) (scores []float32) {
	for _, own := range logits {
		if areApart {
			scores = append(scores, softmax([]float32{own[yes], own[no]})[0])
		} else {
			scores = append(scores, own[yes])
		}
	}
	if areApart {
		return scores
	}
	return softmax(scores)
}
