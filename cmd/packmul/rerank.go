package main

import (
	"cmp"
	"flag"
	"fmt"
	"math"
	"slices"

	"github.com/packmul/packmul/internal/files/textfile"
	"github.com/packmul/packmul/models/encoder"
)

// A ranked line is one line of rerank's output.
type ranked struct {
	Line  int     `json:"line"`
	Score float32 `json:"score"`
	Text  string  `json:"text"`
}

func defineRerank(flags *flag.FlagSet) func(*invocation) error {
	var f encoderFlags
	f.define(flags)
	query := flags.String("query", "", "the `text` that the lines should answer, in place of QUERY")
	top := flags.Int("top", 0, "write only so many of the best lines (default all)")
	return func(in *invocation) error {
		switch {
		case len(in.operands) == 0:
			return usagef("MODEL is missing; give a folder, or a name such as cross-encoder/ms-marco-MiniLM-L6-v2")
		case (len(in.operands) == 2) == (*query != ""):
			return usagef("give the query once: after MODEL, or with -query")
		case *top < 0:
			return usagef("-top must be 0 or more, not %d", *top)
		case len(in.operands) == 2:
			*query = in.operands[1]
		}
		return f.with(in, func(model *encoder.Model) error {
			best, err := rerank(in, model, *query, cmp.Or(*top, math.MaxInt))
			if err != nil {
				return err
			}
			return writeJSONLines(in.stdout, best)
		})
	}
}

func rerank(in *invocation, model *encoder.Model, query string, top int) (best []ranked, err error) {
	if _, err := model.Rerank(in.ctx, query, nil); err != nil {
		return nil, err
	}
	counter := newLineCounter(in)
	defer counter.finish(in.stderr)
	keepBest := func() {
		slices.SortStableFunc(best, func(a, b ranked) int { return cmp.Compare(b.Score, a.Score) })
		best = slices.Delete(best, min(top, len(best)), len(best))
	}
	err = textfile.EachGroup(in.ctx, in.stdin, func(first int, lines []string) error {
		for some := range slices.Chunk(lines, 128) {
			ctx, keep := counter.counting(in.ctx)
			scores, err := model.Rerank(ctx, query, some)
			if err != nil {
				return fmt.Errorf("in the lines from %d on: %w", first, err)
			}
			for i, line := range some {
				best = append(best, ranked{first + i, scores[i], line})
			}
			first += len(some)
			keep()
			counter.add(some)
		}
		if len(best) > top {
			keepBest()
		}
		return nil
	})
	keepBest()
	return best, err
}
