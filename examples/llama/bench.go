package main

import (
	"fmt"
	"io"
	"math"
	"math/rand/v2"
	"slices"
	"time"

	"gonum.org/v1/gonum/stat"

	"github.com/packmul/packmul/examples/internal/poolflags"
	"github.com/packmul/packmul/linear"
	"github.com/packmul/packmul/pool"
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

func (t speedTest) pool(m *model) *pool.Pool {
	if t.generates && t.sequences == 1 {
		return m.rowPool
	}
	return m.batchPool
}

func randomTokens(m *model, n int) []int {
	tokens := make([]int, n)
	for i := range tokens {
		tokens[i] = rand.IntN(m.vocabulary)
	}
	return tokens
}

// rates returns the tokens a second of each repetition.
func (t speedTest) rates(p *pass, repetitions int, progress io.Writer) (rates []float64, err error) {
	sequences := make([]*sequence, t.sequences)
	for i := range sequences {
		sequences[i], err = newSequence(p.model)
		if err != nil {
			return nil, err
		}
		defer sequences[i].close()
		p.do(p.feed(sequences[i], randomTokens(p.model, t.depth)...))
	}
	for i := 0; i < repetitions && p.err == nil; i++ {
		start := time.Now()
		p.do(poolflags.Run(t.pool(p.model), func() error { return t.run(p, sequences) }))
		rates = append(rates, float64(t.tokens*t.sequences)/time.Since(start).Seconds())
		fmt.Fprintf(progress, "%v %d/%d: %.2f t/s\n", t, i+1, repetitions, rates[i])
		for _, s := range sequences {
			p.do(s.rewind(t.depth))
		}
	}
	return rates, p.err
}

func (t speedTest) run(p *pass, sequences []*sequence) error {
	if !t.generates {
		return p.feed(sequences[0], randomTokens(p.model, t.tokens)...)
	}
	for i := 0; i < t.tokens && p.err == nil; i++ {
		for _, s := range sequences {
			s.pending = randomTokens(p.model, 1)
		}
		p.do(p.run(sequences...))
	}
	return p.err
}

// work returns the operations for each token, and the bytes of weights that are read for it.
func (t speedTest) work(m *model) (flops, bytes float64) {
	passes := math.Ceil(float64(t.tokens)/maxBatch) / float64(t.tokens)
	if t.generates {
		passes = 1 / float64(t.sequences)
	}
	last := m.stack[len(m.stack)-1]
	for _, layer := range m.layers {
		rows, reads, info := 1.0, passes, layer.Info()
		if !t.generates && slices.Contains([]*linear.Layer{last.output, last.gateUp, last.down, m.head}, layer) { // only a prompt's last token
			rows, reads = 1/float64(t.tokens), 1/float64(t.tokens)
		}
		flops += 2 * rows * float64(layer.In()) * float64(layer.Out())
		bytes += reads * float64(info.PackedBytes) / float64(max(info.Packs, 1))
	}
	return flops + 4*float64(m.blocks*m.heads*m.headSize)*(float64(t.depth)+float64(t.tokens+1)/2), bytes
}

func benchmark(m *model, o *options, stdout, stderr io.Writer) error {
	p := &pass{model: m}
	if _, err := (speedTest{tokens: 32, sequences: 1}).rates(p, 1, io.Discard); err != nil { // warms up
		return err
	}
	table := "| size | params | kernel | threads | test | t/s | GFLOPS | GB/s |\n| ---: | ---: | --- | ---: | ---: | ---: | ---: | ---: |\n"
	for _, test := range o.speedTests() {
		rates, err := test.rates(p, o.repetitions, stderr)
		if err != nil {
			return err
		}
		mean, deviation := stat.MeanStdDev(rates, nil)
		if len(rates) == 1 {
			deviation = 0
		}
		flops, bytes := test.work(m)
		table += fmt.Sprintf("| %.2f GiB | %.2f M | %s | %d | %v | %.2f ± %.2f | %.1f | %.1f |\n", m.bytes/(1<<30), m.parameters/1e6,
			m.head.Info().Kernel, test.pool(m).Options().Threads, test, mean, deviation, flops*mean/1e9, bytes*mean/1e9)
	}
	_, err := io.WriteString(stdout, table)
	return err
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
