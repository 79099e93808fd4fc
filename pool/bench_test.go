package pool_test

import (
	"errors"
	"fmt"
	"runtime"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/packmul/packmul/cpus"
	"github.com/packmul/packmul/internal/testing/testkit"
	"github.com/packmul/packmul/pool"
)

// BenchmarkOpenAndClose times what a caller pays for a loop of empty items, while the pool's threads are all busy elsewhere.
func BenchmarkOpenAndClose(b *testing.B) {
	for _, threads := range []int{2, 16, 64, 256} {
		b.Run(fmt.Sprint(threads), func(b *testing.B) {
			p := testkit.Pool(b, pool.Options{Threads: threads, Poll: -1})
			defer occupy(b, p)()
			for b.Loop() {
				require.NoError(b, p.For(threads, func(_, _ int) {}))
			}
			b.ReportMetric(float64(b.Elapsed())/float64(b.N*threads), "ns/item")
		})
	}
}

// BenchmarkHandOff times an empty job that a second thread must take part in.
func BenchmarkHandOff(b *testing.B) {
	if runtime.GOMAXPROCS(0) < 2 {
		b.Skip("this needs two CPUs")
	}
	var arrived atomic.Int64
	meet := func(_, _ int) {
		for arrived.Add(1); arrived.Load()%2 != 0; { //nolint:revive // spinning is the point
		}
	}
	repeat := func(b *testing.B, job func() error) {
		for b.Loop() {
			if err := job(); err != nil {
				require.NoError(b, err)
			}
		}
	}
	b.Run("persistent", func(b *testing.B) {
		p := testkit.Pool(b, pool.Options{Threads: 2})
		repeat(b, func() error { return p.For(2, meet) })
	})
	b.Run("persistent-to-a-pinned-thread", func(b *testing.B) {
		p := testkit.Pool(b, pool.Options{Threads: 1, Pin: true, CPUs: cpus.Of(cpus.Allowed().List()[1])})
		repeat(b, func() error { return p.For(1, func(_, _ int) {}) })
	})
	b.Run("persistent-without-polling", func(b *testing.B) {
		p := testkit.Pool(b, pool.Options{Threads: 2, Poll: -1})
		repeat(b, func() error { return p.For(2, meet) })
	})
	b.Run("pool-for-each-call", func(b *testing.B) {
		repeat(b, func() error {
			p, err := pool.New(pool.Options{Threads: 2})
			if err != nil {
				return err
			}
			return errors.Join(p.For(2, meet), p.Close())
		})
	})
	b.Run("goroutines", func(b *testing.B) {
		repeat(b, func() error {
			var wg sync.WaitGroup
			wg.Go(func() { meet(0, 0) })
			wg.Go(func() { meet(1, 1) })
			wg.Wait()
			return nil
		})
	})
}
