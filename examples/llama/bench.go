package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"math"
	"math/rand/v2"
	"slices"
	"sync"
	"time"

	"gonum.org/v1/gonum/stat"

	"github.com/packmul/packmul/models/decoder"
)

// A speedTest feeds random tokens to sequences that already hold so many: all at once, or else one at a time.
type speedTest struct {
	tokens, depth, sequences int
	generates                bool
}

func (t speedTest) String() string {
	name := fmt.Sprint(map[bool]string{false: "pp", true: "tg"}[t.generates], t.tokens)
	if t.depth > 0 {
		name += fmt.Sprint(" @ d", t.depth)
	}
	if t.sequences > 1 {
		name += fmt.Sprint(" × ", t.sequences)
	}
	return name
}

func randomTokens(m *decoder.Model, n int) []int {
	tokens, vocabulary := make([]int, n), m.Info().Vocabulary
	for i := range tokens {
		tokens[i] = rand.IntN(vocabulary)
	}
	return tokens
}

// generateAll generates so many tokens after each start and some more random tokens, all at once and with no guesses.
func generateAll(m *decoder.Model, starts [][]int, more, tokens int) error {
	errs := make([]error, len(starts))
	var all sync.WaitGroup
	for i, start := range starts {
		prompt := slices.Concat(start, randomTokens(m, more))
		all.Go(func() {
			request := decoder.Request{PromptIDs: prompt, MaxTokens: tokens, Sampling: &decoder.Sampling{}, IgnoreEnd: true, NoSpeculation: true}
			_, errs[i] = m.Generate(context.Background(), request)
		})
	}
	all.Wait()
	return cmp.Or(errs...)
}

// row returns the test's figures in the table.
func (t speedTest) row(m *decoder.Model, repetitions int, progress io.Writer) (string, error) {
	starts := make([][]int, t.sequences)
	for i := range starts {
		starts[i] = randomTokens(m, t.depth)
	}
	if t.depth > 0 { // the model keeps them as prefixes
		if err := generateAll(m, starts, 0, 1); err != nil {
			return "", err
		}
	}
	more, generated := t.tokens, 1
	if t.generates {
		more, generated = 1, t.tokens
	}
	before := m.Info()
	var rates []float64
	for i := range repetitions {
		start := time.Now()
		if err := generateAll(m, starts, more, generated); err != nil {
			return "", err
		}
		rates = append(rates, float64(t.tokens*t.sequences)/time.Since(start).Seconds())
		fmt.Fprintf(progress, "%v %d/%d: %.2f t/s\n", t, i+1, repetitions, rates[i])
	}
	mean, deviation := stat.MeanStdDev(rates, nil)
	if len(rates) == 1 {
		deviation = 0
	}
	after, billionths := m.Info(), mean/float64(repetitions*t.tokens*t.sequences)/1e9
	flops, bytes := (after.Operations-before.Operations)*billionths, (after.BytesRead-before.BytesRead)*billionths
	return fmt.Sprintf("%v | %.2f ± %.2f | %.1f | %.1f", t, mean, deviation, flops, bytes), nil
}

func benchmark(o *options, opts *decoder.Options, stdout, stderr io.Writer) (err error) {
	const warmUp = 32
	tests := o.speedTests()
	opts.Context, opts.CacheBytes = max(o.context, warmUp), math.MaxInt64
	for _, test := range tests {
		opts.Context = max(opts.Context, test.depth+test.tokens)
	}
	m, err := decoder.Open(o.path, opts)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, m.Close()) }()
	if err := generateAll(m, [][]int{nil}, warmUp, 1); err != nil {
		return err
	}
	info := m.Info()
	table := "| size | params | kernel | threads | test | t/s | GFLOPS | GB/s |\n| ---: | ---: | --- | ---: | ---: | ---: | ---: | ---: |\n"
	for _, test := range tests {
		figures, err := test.row(m, o.repetitions, stderr)
		if err != nil {
			return err
		}
		threads := opts.BatchPool
		if test.generates && test.sequences == 1 {
			threads = opts.Pool
		}
		table += fmt.Sprintf("| %.2f GiB | %.2f M | %s | %d | %s |\n", float64(info.Bytes)/(1<<30), float64(info.Parameters)/1e6, info.Kernel, threads.Options().Threads, figures)
	}
	if _, err := io.WriteString(stdout, table); err != nil || o.noSpeculation || o.tokens == 0 {
		return err
	}
	o.context = opts.Context
	return timeSpeculation(&generator{options: o, model: m}, stderr)
}

// timeSpeculation continues -prompt with guesses and without, once the prompt has been read.
func timeSpeculation(g *generator, stderr io.Writer) error {
	request, err := g.request(g.prompt)
	if err != nil {
		return err
	}
	if len(request.PromptIDs) == 0 {
		request.PromptIDs = randomTokens(g.model, 1)
	}
	var rates [3]float64
	var result decoder.Result
	for i, tokens := range []int{1, request.MaxTokens, request.MaxTokens} {
		request.MaxTokens, request.NoSpeculation, request.IgnoreEnd = tokens, i < 2, true
		start := time.Now()
		result, err = g.model.Generate(context.Background(), request)
		if err != nil {
			return err
		}
		rates[i] = float64(len(result.IDs)) / time.Since(start).Seconds()
	}
	fmt.Fprintf(stderr, "speculation, which the table leaves out: %.2f t/s after -prompt, against %.2f without, which is %.2f×; %d of %d guesses were right\n",
		rates[2], rates[1], rates[2]/rates[1], result.Accepted, result.Guessed)
	return nil
}

func (o *options) speedTests() (tests []speedTest) {
	generated := o.tokens
	if generated < 0 {
		generated = defaultTokens
	}
	for _, depth := range o.depths {
		for _, length := range o.promptLengths {
			tests = append(tests, speedTest{tokens: length, depth: depth, sequences: 1})
		}
		tests = append(tests, speedTest{tokens: generated, depth: depth, sequences: o.parallel, generates: true})
	}
	return slices.DeleteFunc(tests, func(t speedTest) bool { return t.tokens == 0 })
}
