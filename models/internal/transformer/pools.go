package transformer

import (
	"context"

	"github.com/packmul/packmul/cpus"
	"github.com/packmul/packmul/pool"
)

// RunOn calls work on a pool's own threads if they are placed, which saves a hand-off for each operator.
func RunOn(p *pool.Pool, work func() error) error {
	if !isPlaced(p) {
		return work()
	}
	queue := p.NewQueue()
	if err := queue.Async(context.Background(), work); err != nil {
		return err
	}
	return queue.Synchronize(context.Background())
}

func isPlaced(p *pool.Pool) bool {
	opts := p.Options()
	return p != pool.Default() && (opts.Pin || opts.Reserve || opts.Priority != pool.Normal || len(opts.CPUs.List()) < len(cpus.Allowed().List()))
}

// NewAlone returns a pool on which each caller works by itself. While cores are reserved there is no such pool, and it returns nil.
func NewAlone() *pool.Pool {
	p, err := pool.New(pool.Options{Threads: 1})
	if err != nil {
		return nil
	}
	if isPlaced(p) {
		_ = p.Close() // it cannot fail
		return nil
	}
	return p
}
