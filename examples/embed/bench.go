package main

import (
	"fmt"
	"io"
	"math/rand/v2"
	"slices"
	"time"
)

// benchmark times texts of random tokens, in the batches that a stream would make of them.
func benchmark(e *encoder, repetitions int, stdout io.Writer) error {
	table := "| kernel | threads | texts × tokens | ms | texts/s |\n| --- | ---: | ---: | ---: | ---: |\n"
	for _, shape := range [][2]int{{1, 32}, {1, 128}, {32, 128}} {
		texts, length := shape[0], min(shape[1], e.longest)
		tokens := make([]int, texts*length)
		for i := range tokens {
			tokens[i] = rand.IntN(e.words.Rows())
		}
		seconds := make([]float64, 1+repetitions)
		for i := range seconds {
			start := time.Now()
			for batch := range slices.Chunk(tokens, batchTokens/length*length) {
				if _, err := e.encode(batch, slices.Repeat([]int{length}, len(batch)/length)); err != nil {
					return err
				}
			}
			seconds[i] = time.Since(start).Seconds()
		}
		median := slices.Sorted(slices.Values(seconds[1:]))[repetitions/2] // the first run warms up
		table += fmt.Sprintf("| %s | %d | %d×%d | %.3f | %.1f |\n",
			e.stack[0].qkv.Info().Kernel, e.pool.Options().Threads, texts, length, 1e3*median, float64(texts)/median)
	}
	_, err := io.WriteString(stdout, table)
	return err
}
