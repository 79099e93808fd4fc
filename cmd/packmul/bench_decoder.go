package main

import (
	"errors"
	"flag"
	"fmt"
	"slices"
	"time"

	"github.com/packmul/packmul/cmd/packmul/internal/bench"
	"github.com/packmul/packmul/internal/testing/measure"
	"github.com/packmul/packmul/models/decoder"
)

// layerFlags are those of bench that mean nothing for a whole decoder.
var layerFlags = []string{
	"preset", "shapes", "model", "mul", "mul-b", "packing", "cached", "m", "types", "backends", "peers", "external",
	"sample", "o", "plot",
}

func refuseLayerFlags(flags *flag.FlagSet) (err error) {
	flags.Visit(func(f *flag.Flag) {
		if slices.Contains(layerFlags, f.Name) {
			err = usagef("-%s is for timing layers, and does not go with -decoder", f.Name)
		}
	})
	return err
}

// benchDecoder shows how near a token comes to the speed of memory.
func benchDecoder(in *invocation, name string, sweep bench.Sweep) error {
	dir, err := fetchDecoder(in, name)
	if err != nil {
		return err
	}
	limits, err := measure.NewLimits()
	if err != nil {
		return err
	}
	if limits == nil {
		return errors.New("this CPU or build has no assembly, with which to time a plain read")
	}
	defer limits.Close()
	table := "| threads | tokens/s | GB/s of weights | GB/s of a plain read | share |\n"
	table += "| ---: | ---: | ---: | ---: | ---: |\n"
	for _, setting := range sweep.Settings {
		row, err := timeTokens(in, dir, sweep, setting, limits)
		if err != nil {
			return err
		}
		table += row
	}
	_, err = fmt.Fprint(in.stdout, table)
	return err
}

func timeTokens(in *invocation, dir string, sweep bench.Sweep, setting bench.Setting,
	limits *measure.Limits) (row string, err error) {
	const tokens = 16
	opts, closePools, err := setting.Open()
	if err != nil {
		return "", err
	}
	defer closePools()
	threads := bench.PoolFor(opts, 1)
	model, err := decoder.Open(dir, new(sweep.Math.Decoder(decoder.Options{Pool: threads, NoSpeculation: true})))
	if err != nil {
		return "", err
	}
	defer closeAll(model)
	request := decoder.Request{PromptIDs: []int{0}, MaxTokens: tokens, IgnoreEnd: true, Sampling: &decoder.Sampling{}}
	var rates, ofWeights, ofPlain, shares []float64
	for range 1 + sweep.Repetitions {
		before, start := model.Info().BytesRead, time.Now()
		result, err := model.Generate(in.ctx, request)
		if err != nil {
			return "", err
		}
		seconds := time.Since(start).Seconds()
		own := (model.Info().BytesRead - before) / seconds / 1e9
		_, plain, err := limits.Measure(threads)
		if err != nil {
			return "", err
		}
		rates = append(rates, float64(len(result.IDs))/seconds)
		ofWeights = append(ofWeights, own)
		ofPlain = append(ofPlain, plain)
		shares = append(shares, 100*own/plain)
	}
	median := func(values []float64) float64 { return measure.Median(values[1:]) } // the first only warms up
	return fmt.Sprintf("| %d | %.1f | %.1f | %.1f | %.0f%% |\n", threads.Options().Threads,
		median(rates), median(ofWeights), median(ofPlain), median(shares)), nil
}
