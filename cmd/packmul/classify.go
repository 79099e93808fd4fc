package main

import (
	"context"
	"flag"
	"math"
	"slices"
	"strings"

	"github.com/packmul/packmul/models/encoder"
)

// A verdict is one line of classify's output.
type verdict struct {
	Label  string             `json:"label"`
	Score  float32            `json:"score"`
	Scores map[string]float32 `json:"scores"`
}

func verdictsOf(labels []string, scores [][]float32) (all []verdict) {
	for _, own := range scores {
		v := verdict{Score: slices.Max(own), Scores: map[string]float32{}}
		v.Label = labels[slices.Index(own, v.Score)]
		for i, label := range labels {
			v.Scores[label] = max(v.Scores[label], own[i])
		}
		all = append(all, v)
	}
	return all
}

// toShares turns logits into probabilities: each on its own, or else so that they add up to 1.
func toShares(logits []float32, areApart bool) {
	highest, total := slices.Max(logits), 0.0
	for _, logit := range logits {
		total += math.Exp(float64(logit - highest))
	}
	for i, logit := range logits {
		if areApart {
			logits[i] = float32(1 / (1 + math.Exp(-float64(logit))))
		} else {
			logits[i] = float32(math.Exp(float64(logit-highest)) / total)
		}
	}
}

func defineClassify(flags *flag.FlagSet) func(*invocation) error {
	var f encoderFlags
	var lines lineFlags
	var opts encoder.ZeroShotOptions
	f.define(flags)
	lines.define(flags)
	own := flags.String("labels", "", "your own `labels`, with commas between them, for a model of entailment")
	flags.StringVar(&opts.Hypothesis, "hypothesis", "", "a `sentence` with {} where each of -labels goes")
	flags.BoolVar(&opts.MultiLabel, "multi-label", false, "judge each of -labels on its own")
	return func(in *invocation) error {
		labels := strings.Split(*own, ",")
		for i := range labels {
			labels[i] = strings.TrimSpace(labels[i])
		}
		switch {
		case len(in.operands) == 0:
			return usagef("MODEL is missing; give a folder, or a name such as %s",
				"distilbert/distilbert-base-uncased-finetuned-sst-2-english")
		case *own == "" && opts != encoder.ZeroShotOptions{}:
			return usagef("-hypothesis and -multi-label are of no use without -labels")
		case *own != "" && slices.Contains(labels, ""):
			return usagef("-labels has an empty label")
		}
		return f.with(in, func(model *encoder.Model) error {
			return runToJSON(in, &lines, func(ctx context.Context, texts []string) ([]verdict, error) {
				if *own != "" {
					scores, err := model.ZeroShot(ctx, texts, labels, &opts)
					return verdictsOf(labels, scores), err
				}
				logits, err := model.Classify(ctx, texts)
				if err != nil {
					return nil, err
				}
				for _, own := range logits {
					toShares(own, model.Info().IsMultiLabel || len(own) == 1)
				}
				return verdictsOf(model.Labels(), logits), nil
			})
		})
	}
}

// A foundEntity is one item of a line of entities' output.
type foundEntity struct {
	Label string  `json:"label"`
	Text  string  `json:"text"`
	Start int     `json:"start"`
	End   int     `json:"end"`
	Score float32 `json:"score"`
}

func defineEntities(flags *flag.FlagSet) func(*invocation) error {
	var f encoderFlags
	var lines lineFlags
	f.define(flags)
	flags.Lookup("max-tokens").Usage = "read each text in windows of so many tokens (default the model's own limit)"
	lines.define(flags)
	return func(in *invocation) error {
		if len(in.operands) == 0 {
			return usagef("MODEL is missing; give a folder, or a name such as dslim/bert-base-NER")
		}
		return f.with(in, func(model *encoder.Model) error {
			return runToJSON(in, &lines, func(ctx context.Context, texts []string) (all [][]foundEntity, err error) {
				entities, err := model.Entities(ctx, texts)
				for i, own := range entities {
					found := []foundEntity{}
					for _, e := range own {
						found = append(found, foundEntity{e.Label, texts[i][e.Start:e.End], e.Start, e.End, e.Score})
					}
					all = append(all, found)
				}
				return all, err
			})
		})
	}
}
