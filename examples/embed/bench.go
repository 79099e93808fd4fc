package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"time"

	"github.com/packmul/packmul/models/encoder"
)

// benchmark times batches of texts that are all cut to one length.
func benchmark(ctx context.Context, path string, opts encoder.Options, repetitions int, stdout io.Writer) error {
	model, err := encoder.Open(path, &opts)
	if err != nil {
		return err
	}
	info := model.Info()
	if err := model.Close(); err != nil {
		return err
	}
	table := "| kernel | threads | texts × tokens | ms | texts/s |\n| --- | ---: | ---: | ---: | ---: |\n"
	for _, shape := range [][2]int{{1, 32}, {1, 128}, {32, 128}} {
		count := shape[0]
		opts.MaxTokens = min(shape[1], info.MaxTokens)
		seconds, err := timeBatch(ctx, path, opts, count, repetitions)
		if err != nil {
			return err
		}
		table += fmt.Sprintf("| %s | %d | %d×%d | %.3f | %.1f |\n", info.Kernel, opts.Pool.Options().Threads, count, opts.MaxTokens, 1e3*seconds, float64(count)/seconds)
	}
	_, err = io.WriteString(stdout, table)
	return err
}

func timeBatch(ctx context.Context, path string, opts encoder.Options, count, repetitions int) (median float64, err error) {
	model, err := encoder.Open(path, &opts)
	if err != nil {
		return 0, err
	}
	defer func() { err = errors.Join(err, model.Close()) }()
	texts := slices.Repeat([]string{strings.Repeat("the rain in May ", opts.MaxTokens/4+1)}, count)
	seconds := make([]float64, 1+repetitions)
	for i := range seconds {
		start := time.Now()
		if _, err := model.Embed(ctx, texts); err != nil {
			return 0, err
		}
		seconds[i] = time.Since(start).Seconds()
	}
	return slices.Sorted(slices.Values(seconds[1:]))[repetitions/2], nil // the first run warms up
}
