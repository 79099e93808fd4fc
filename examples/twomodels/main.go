// Twomodels runs two models at once, each on half of the cores.
package main

import (
	"context"
	"errors"
	"fmt"
	"log"

	"github.com/packmul/packmul/linear"
	"github.com/packmul/packmul/pool"
	"github.com/packmul/packmul/tensor"
)

type model struct {
	pool     *pool.Pool
	queue    *pool.Queue
	up, down *linear.Layer
}

func newModel(threads, width int) (m *model, err error) {
	m = &model{}
	// Reserve keeps the next pool off these cores, and Pin gives each thread its own.
	m.pool, err = pool.New(pool.Options{Threads: threads, Reserve: true, Pin: true})
	if err != nil {
		return nil, err
	}
	m.queue = m.pool.NewQueue()
	m.up, err = linear.New(tensor.New(tensor.Float32, 4*width, width), nil, &linear.Options{Pool: m.pool, Activation: linear.GELU})
	if err != nil {
		return nil, err
	}
	m.down, err = linear.New(tensor.New(tensor.Float32, width, 4*width), nil, &linear.Options{Pool: m.pool})
	return m, err
}

// submit returns at once. The step runs on the model's own cores.
func (m *model) submit(ctx context.Context, x tensor.Matrix) error {
	return m.queue.Async(ctx, func() error {
		hidden := tensor.New(tensor.Float32, x.Rows(), m.up.Out())
		if err := m.up.Forward(hidden, x); err != nil {
			return err
		}
		return m.down.ForwardWith(x, hidden, linear.Call{Accumulate: true})
	})
}

func run(ctx context.Context) error {
	half := max(1, pool.Default().Options().Threads/2)
	var models []*model
	for _, width := range []int{768, 256} {
		m, err := newModel(half, width)
		if err != nil {
			return err
		}
		models = append(models, m)
		if err := m.submit(ctx, tensor.New(tensor.Float32, 64, width)); err != nil {
			return err
		}
	}
	for _, m := range models {
		if err := errors.Join(m.queue.Synchronize(ctx), m.up.Close(), m.down.Close(), m.pool.Close()); err != nil {
			return err
		}
		fmt.Printf("the model of width %d ran on CPUs %v\n", m.up.In(), m.pool.Options().CPUs)
	}
	return nil
}

func main() {
	if err := run(context.Background()); err != nil {
		log.Fatal(err)
	}
}
