package main

import (
	"fmt"
	"io"
	"math"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/packmul/packmul/pool"
)

// A speedTest feeds random tokens to an empty sequence, in passes of one size.
type speedTest struct {
	name            string
	tokens, perPass int
}

var pp512, tg128 = speedTest{"pp512", 512, 512}, speedTest{"tg128", 128, 1}

func (t speedTest) pool(m *model) *pool.Pool {
	if t.perPass == 1 {
		return m.rowPool
	}
	return m.batchPool
}

func (t speedTest) time(m *model) (time.Duration, error) {
	tokens := make([]int, t.tokens)
	for i := range tokens {
		tokens[i] = rand.IntN(m.vocabulary)
	}
	s, start := newSequence(m), time.Now()
	err := onPool(t.pool(m), func() error {
		for pass := range slices.Chunk(tokens, t.perPass) {
			if err := s.feed(pass); err != nil {
				return err
			}
		}
		return nil
	})
	return time.Since(start), err
}

// work returns the test's useful operations, and the bytes of weights that it reads.
func (t speedTest) work(m *model) (flops, bytes float64) {
	tokens, passes := float64(t.tokens), float64(t.tokens/t.perPass)
	for _, layer := range m.layers {
		rows := tokens
		if layer == m.head {
			rows = passes
		}
		flops += 2 * rows * float64(layer.In()) * float64(layer.Out())
		bytes += passes * float64(layer.Info().PackedBytes) / float64(layer.Info().Packs)
	}
	return flops + 4*float64(m.blocks*m.heads*m.headSize)*tokens*(tokens+1)/2, bytes
}

func benchmark(m *model, repetitions int, stdout, stderr io.Writer) error {
	if _, err := (speedTest{tokens: 32, perPass: 32}).time(m); err != nil { // warms up
		return err
	}
	table := "| size | params | kernel | threads | test | t/s | GFLOPS | GB/s |\n| ---: | ---: | --- | ---: | ---: | ---: | ---: | ---: |\n"
	for _, test := range []speedTest{pp512, tg128} {
		var sum, squares float64
		for i := range repetitions {
			took, err := test.time(m)
			if err != nil {
				return err
			}
			rate := float64(test.tokens) / took.Seconds()
			sum, squares = sum+rate, squares+rate*rate
			fmt.Fprintf(stderr, "%s %d/%d: %.2f t/s\n", test.name, i+1, repetitions, rate)
		}
		mean := sum / float64(repetitions)
		deviation := math.Sqrt(max(0, squares-sum*mean) / float64(max(1, repetitions-1)))
		flops, bytes := test.work(m)
		perNanosecond := mean / float64(test.tokens) / 1e9
		table += fmt.Sprintf("| %.2f GiB | %.2f M | %s | %d | %s | %.2f ± %.2f | %.1f | %.1f |\n", m.bytes/(1<<30), m.parameters/1e6,
			m.head.Info().Kernel, test.pool(m).Options().Threads, test.name, mean, deviation, flops*perNanosecond, bytes*perNanosecond)
	}
	_, err := io.WriteString(stdout, table)
	return err
}
