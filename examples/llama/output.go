package main

import (
	"errors"
	"io"
	"math"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"
)

type sampler struct {
	temperature float64
	random      *rand.Rand
}

func newSampler(temperature float64, seed uint64) *sampler {
	return &sampler{temperature, rand.New(rand.NewPCG(seed, 0))}
}

func (s *sampler) pick(logits []float32) (int, error) {
	most := slices.Max(logits)
	if math.IsNaN(float64(most)) || math.IsInf(float64(most), 0) {
		return 0, errors.New("the model's output is not finite; the file may be damaged")
	}
	best := slices.Index(logits, most)
	if s.temperature == 0 {
		return best, nil
	}
	weight := func(logit float32) float64 { return math.Exp(float64(logit-most) / s.temperature) }
	total := 0.0
	for _, logit := range logits {
		total += weight(logit)
	}
	left := total * s.random.Float64()
	for token, logit := range logits {
		left -= weight(logit)
		if left < 0 {
			return token, nil
		}
	}
	return best, nil
}

// A textWriter streams text in whole characters, since a token may be a single
// byte of one. It escapes control characters, so a model cannot drive the terminal.
type textWriter struct {
	to      io.Writer
	pending string
}

func (w *textWriter) write(text string) error {
	var ready strings.Builder
	for w.pending += text; w.pending != "" && utf8.FullRuneInString(w.pending); {
		r, size := utf8.DecodeRuneInString(w.pending)
		w.pending = w.pending[size:]
		if unicode.IsControl(r) && r != '\n' && r != '\t' {
			ready.WriteString(strings.Trim(strconv.QuoteRune(r), "'"))
		} else {
			ready.WriteRune(r)
		}
	}
	_, err := io.WriteString(w.to, ready.String())
	return err
}
