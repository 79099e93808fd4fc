package main

import (
	"cmp"
	"context"
	"fmt"
	"io"

	"github.com/packmul/packmul/cmd/packmul/internal/bench"
	"github.com/packmul/packmul/linear"
	"github.com/packmul/packmul/loadgen"
	"github.com/packmul/packmul/pool"
	"github.com/packmul/packmul/tensor"
)

// startService loads the layers and starts the streams' pools. Call closeService even after an error.
func (f *loadgenFlags) startService(ctx context.Context, settings loadgen.Settings, warnings io.Writer) (s *service, closeService func(), err error) {
	const offlineBatch, multiStreamBatch = 64, 8
	s = &service{chained: f.layers.given, sampleRows: f.rows.first(), merge: f.batch.given}
	s.batch = cmp.Or(f.batch.first(), map[loadgen.Scenario]int{
		loadgen.MultiStream: min(cmp.Or(settings.SamplesPerQuery, multiStreamBatch), offlineBatch), loadgen.Offline: offlineBatch,
	}[settings.Scenario], 1)

	var closers []func()
	closeService = func() {
		closeAll(s.stack...)
		for _, closePools := range closers {
			closePools()
		}
	}
	setting, streams := f.pools.settings()[0], f.streams.first()
	if streams > 1 {
		cores := cmp.Or(len(setting.CPUs.List()), pool.Default().Options().Threads)
		setting.Threads = cmp.Or(setting.Threads, max(1, cores/streams))
		setting.Reserve = setting.Reserve || setting.Pin // or all would pin to the same CPUs
	}
	var pools []linear.Options
	for i := range streams {
		opts, closePools, err := setting.open(warnings)
		if err != nil {
			return s, closeService, fmt.Errorf("stream %d: %w", i+1, err)
		}
		pools, closers = append(pools, opts), append(closers, closePools)
	}

	opts := f.math.Layers(pools[0])
	opts.Backend = f.backend.first()
	s.stack, err = f.loadLayers(ctx, opts, warnings)
	if err != nil {
		return s, closeService, err
	}
	for _, layer := range s.stack {
		if err := checkRows(int(min(int64(s.batch)*int64(s.sampleRows), 1<<30)), []bench.Layer{{N: layer.Out(), K: layer.In()}}); err != nil {
			return s, closeService, err
		}
	}
	for _, opts := range pools {
		s.addStream(opts)
	}
	return s, closeService, nil
}

func (f *loadgenFlags) loadLayers(ctx context.Context, opts linear.Options, warnings io.Writer) (stack []*linear.Layer, err error) {
	if f.layers.given {
		return loadStack(ctx, f.model, f.layers.values, f.transposed, opts)
	}
	layers, err := bench.Preset(f.preset)
	if err != nil {
		return nil, usageError{err}
	}
	types := f.dtype.values
	var file *model
	if f.model != "" {
		file, err = openModel(f.model)
		if err != nil {
			return nil, err
		}
		defer closeAll(file)
		layers, err = layersOf(file, false, warnings)
		if err != nil {
			return nil, fmt.Errorf("%s: %w", f.model, err)
		}
		if !f.dtype.given {
			types = nil
		}
	}
	for _, l := range layers {
		var layer *linear.Layer
		if file != nil && file.packed != nil && types == nil {
			layer, err = file.layer(l.Name, false, opts)
		} else {
			layer, err = packLayer(l, types, opts)
		}
		if err != nil {
			return stack, err
		}
		stack = append(stack, layer)
		if ctx.Err() != nil {
			return stack, ctx.Err()
		}
	}
	return stack, nil
}

func packLayer(l bench.Layer, types []tensor.DType, opts linear.Options) (*linear.Layer, error) {
	w, err := l.Weights(types...)
	if err != nil {
		return nil, err
	}
	return linear.New(w, nil, &opts)
}
