package main

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"time"

	"gonum.org/v1/gonum/floats"

	"github.com/packmul/packmul/cmd/packmul/internal/bench"
	"github.com/packmul/packmul/internal/testing/measure"
	"github.com/packmul/packmul/linear"
	"github.com/packmul/packmul/loadgen"
	"github.com/packmul/packmul/tensor"
)

// A service is the system that loadgen tests: streams that share one stack of layers.
type service struct {
	stack      []*linear.Layer
	chained    bool // whether each layer reads the last one's output; a block's q, k and v do not
	streams    []*stream
	sampleRows int
	batch      int  // the most samples in one pass
	merge      bool // whether waiting queries share a pass
}

// A stream runs one pass at a time, on pools of its own.
type stream struct {
	pools   linear.Options
	input   []float32
	outputs [2][]float32
}

func (s *service) addStream(pools linear.Options) {
	widest := 0
	for _, layer := range s.stack {
		widest = max(widest, layer.In(), layer.Out())
	}
	rows := s.batch * s.sampleRows
	s.streams = append(s.streams, &stream{
		pools:   pools,
		input:   tensor.Data[float32](measure.Generate(tensor.Float32, rows, widest, 1)),
		outputs: [2][]float32{make([]float32, rows*widest), make([]float32, rows*widest)},
	})
}

// pass runs so many samples through the stack.
func (s *service) pass(on *stream, samples int) error {
	rows, input := samples*s.sampleRows, on.input
	call := linear.Call{Pool: bench.PoolFor(on.pools, rows)}
	for i, layer := range s.stack {
		output := on.outputs[i%2]
		if err := layer.ForwardWith(tensor.Of(rows, layer.Out(), output), tensor.Of(rows, layer.In(), input), call); err != nil {
			return err
		}
		if s.chained {
			input = output
		}
	}
	return nil
}

// capacity warms the streams up, and returns the samples a second that they reach together in passes of the given size.
func (s *service) capacity(samples int) (float64, error) {
	rates, errs := make([]float64, len(s.streams)), make([]error, len(s.streams))
	var wg sync.WaitGroup
	for i, on := range s.streams {
		wg.Go(func() {
			errs[i] = s.pass(on, samples)
			start := time.Now()
			for passes := 1; errs[i] == nil && time.Since(start) < 500*time.Millisecond; passes++ {
				errs[i] = s.pass(on, samples)
				rates[i] = float64(passes*samples) / time.Since(start).Seconds()
			}
		})
	}
	wg.Wait()
	return floats.Sum(rates), errors.Join(errs...)
}

// A piece is up to a batch of one query's samples.
type piece struct {
	query   loadgen.Query
	samples int
	left    *atomic.Int64 // the query's samples that are not done
}

// run tests the service once. Whatever is still waiting at the end is dropped.
func (s *service) run(ctx context.Context, settings loadgen.Settings) (*loadgen.Result, error) {
	var wg sync.WaitGroup
	defer wg.Wait()
	serving, stop := context.WithCancel(context.Background())
	defer stop()

	waiting := make(chan piece, 1<<16)
	test, err := loadgen.New(loadgen.SystemFunc(func(q loadgen.Query) {
		left := new(atomic.Int64)
		left.Store(int64(q.Samples))
		for rest := q.Samples; rest > 0 && serving.Err() == nil; rest -= s.batch {
			select {
			case waiting <- piece{q, min(rest, s.batch), left}:
			case <-serving.Done():
			}
		}
	}), settings)
	if err != nil {
		return nil, err
	}
	for _, on := range s.streams {
		wg.Go(func() {
			// As a step, the stream runs on its pool's own thread, with no hand-off for each layer.
			queue := on.pools.Pool.NewQueue()
			if queue.Async(serving, func() error { s.serve(serving, on, waiting); return nil }) == nil {
				_ = queue.Synchronize(context.WithoutCancel(serving)) // serve reports its errors to the queries
			}
		})
	}
	for i := 0; i < settings.IssueThreads && settings.Scenario == loadgen.Server; i++ {
		wg.Go(func() { _ = test.RegisterIssueQueryThread(ctx) }) // Run reports the same failures
	}
	return test.Run(ctx)
}

func (s *service) serve(ctx context.Context, on *stream, waiting <-chan piece) {
	var pieces []piece // the next pass, and perhaps one that did not fit it
	for ctx.Err() == nil {
		if len(pieces) == 0 {
			select {
			case p := <-waiting:
				pieces = append(pieces, p)
			case <-ctx.Done():
				return
			}
		}
		taken, samples := 1, pieces[0].samples
		for more := s.merge; more && samples < s.batch; {
			select {
			case p := <-waiting:
				pieces = append(pieces, p)
				more = samples+p.samples <= s.batch
				if more {
					taken, samples = taken+1, samples+p.samples
				}
			default:
				more = false
			}
		}

		err := s.pass(on, samples)
		for _, p := range pieces[:taken] {
			if err != nil {
				p.query.Fail(err)
			} else if p.left.Add(-int64(p.samples)) == 0 {
				p.query.Complete()
			}
		}
		pieces = append(pieces[:0], pieces[taken:]...)
	}
}
