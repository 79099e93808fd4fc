package encoder

import (
	"cmp"
	"context"
	"fmt"

	"github.com/packmul/packmul/models/internal/tokenize"
)

// An Answer is the bytes of a text from Start up to End. If the model finds that there is none, both are 0.
type Answer struct {
	Start, End int
	Score      float32
}

// These are the defaults of the pipeline for answers in transformers 4.
const (
	answerWindow, answerOverlap = 384, 128
	maxAnswerTokens             = 15
)

// Answer returns the words of a text that best answer a question. It reads a long text in overlapping windows.
// Only a model that was trained on questions with no answer, as those of SQuAD 2, will find that there is none.
func (m *Model) Answer(ctx context.Context, question, text string) (Answer, error) {
	switch {
	case !m.isMade():
		return Answer{}, errNotMade
	case !m.weights.Answers:
		return Answer{}, fmt.Errorf("encoder: this model%s has no head for answers (ForQuestionAnswering); "+
			"use one such as distilbert/distilbert-base-cased-distilled-squad", m.className())
	}
	limit := min(m.roles[plain].limit, answerWindow)
	asked, err := m.words.EncodeOne(ctx, question, &tokenize.Options{Bare: true, Lowercase: m.lowers, MaxTokens: limit})
	own, _, _ := m.words.SurroundPair(asked.IDs, nil)
	if err == nil && len(own) > limit*2/3 {
		err = fmt.Errorf("the question is past the limit of %d tokens", limit*2/3)
	}
	var located tokenize.Located
	if err == nil {
		located, err = m.locate(ctx, text)
	}
	if err != nil {
		return Answer{}, cmp.Or(ctx.Err(), fmt.Errorf("encoder: %w", err))
	}
	size := limit - len(own)
	windows := windowsOver(len(located.IDs), size, min(answerOverlap, size/2))
	logits, err := m.run(ctx, len(windows), func(i int) (item, error) {
		w := &windows[i]
		next := item{output: eachTokensLogits}
		next.tokens, next.types, w.offset = m.words.SurroundPair(asked.IDs, located.IDs[w.first:w.end])
		next.types = m.typesOf(next.types)
		return next, nil
	})
	if err != nil || len(windows) == 0 {
		return Answer{}, err
	}
	return bestAnswer(located, windows, logits), nil
}

func bestAnswer(located tokenize.Located, windows []window, logits [][]float32) Answer {
	var best, none float32 = -1, 1
	var first, last int
	for i, w := range windows {
		starts, ends := w.shares(logits[i], 0), w.shares(logits[i], 1)
		none = min(none, starts[0]*ends[0])
		for from := 1; from < len(starts); from++ {
			for to := from; to < min(from+maxAnswerTokens, len(ends)); to++ {
				if score := starts[from] * ends[to]; score > best {
					best, first, last = score, w.first+from-1, w.first+to-1
				}
			}
		}
	}
	if none > best {
		return Answer{Score: none}
	}
	for first > 0 && located.Words[first-1] == located.Words[first] {
		first--
	}
	for last+1 < len(located.Words) && located.Words[last+1] == located.Words[last] {
		last++
	}
	return Answer{located.Spans[first].Start, located.Spans[last].End, best}
}

// shares returns how likely an answer is to start (0) or end (1) nowhere, and then at each token of the window.
func (w window) shares(logits []float32, side int) []float32 {
	own := []float32{logits[side]}
	for token := range w.end - w.first {
		own = append(own, logits[2*(w.offset+token)+side])
	}
	return softmax(own)
}
