package encoder

import (
	"context"
	"fmt"
	"runtime"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/packmul/packmul/models/internal/transformer"
	"github.com/packmul/packmul/pool"
)

const (
	// batchTokens is enough rows to keep the layers at their best, and few enough that they stay in cache.
	batchTokens = 264
	// leastAlone is the fewest rows that repay a thread for reading all the weights by itself.
	leastAlone = 128
)

// A call is some texts of one caller.
type call struct {
	scope      *scope
	waiting    []item
	unfinished int
	hasEnded   atomic.Bool
	err        error
	done       chan struct{}
}

// A scope is the calls of one user that have texts waiting. The first has the next turn.
type scope struct {
	name  string
	calls []*call
}

// A batcher takes texts from all scopes in turn, and from each one's calls in turn. Its goroutine runs only while there
// are some.
//
// With plenty of texts, each thread takes batches of its own through the model, and so waits for no other. With
// few, the threads share each layer.
type batcher struct {
	shared  *pool.Pool
	threads int // that may work alone
	workers []worker
	running sync.WaitGroup

	mu        sync.Mutex
	scopes    []*scope // with texts waiting; the first has the next turn
	tokens    int      // of those texts
	isRunning bool
}

func newBatcher(m *Model, shared *pool.Pool) *batcher {
	b := &batcher{shared: shared, threads: shared.Options().Threads}
	usesOneDNN := m.weights.UsesOneDNN()
	if usesOneDNN { // it runs on a pool's own threads
		b.threads = 1
	}
	b.workers = make([]worker, b.threads)
	for i := range b.workers {
		w := &b.workers[i]
		w.pipeline = &m.pipeline
		w.pass = transformer.Pass{Model: m.weights, IsAbandoned: w.isAbandoned}
		w.roundsRows = usesOneDNN
	}
	return b
}

// stretchTokens is enough work that the threads lose little at its end.
func (b *batcher) stretchTokens() int { return 64 * batchTokens * b.threads }

// do waits until some texts have their results.
func (b *batcher) do(ctx context.Context, items []item) error {
	c := &call{waiting: items, unfinished: len(items), done: make(chan struct{})}
	b.mu.Lock()
	for i := range items {
		items[i].call = c
		b.tokens += len(items[i].tokens)
	}
	name, _ := ctx.Value(scopeKey{}).(string)
	at := slices.IndexFunc(b.scopes, func(s *scope) bool { return s.name == name })
	if at < 0 {
		at, b.scopes = len(b.scopes), append(b.scopes, &scope{name: name})
	}
	c.scope = b.scopes[at]
	c.scope.calls = append(c.scope.calls, c)
	if !b.isRunning {
		b.isRunning = true
		b.running.Go(b.drain)
	}
	b.mu.Unlock()

	select {
	case <-c.done:
	case <-ctx.Done():
		b.mu.Lock()
		b.end(c, ctx.Err())
		b.mu.Unlock()
	}
	return c.err
}

// end ends a call, unless it has ended. It needs the lock.
func (b *batcher) end(c *call, err error) {
	if c.hasEnded.Swap(true) {
		return
	}
	for _, text := range c.waiting {
		b.tokens -= len(text.tokens)
	}
	if len(c.waiting) > 0 {
		c.scope.calls = slices.DeleteFunc(c.scope.calls, func(other *call) bool { return other == c })
		b.scopes = slices.DeleteFunc(b.scopes, func(s *scope) bool { return len(s.calls) == 0 })
	}
	c.waiting = nil
	c.err = err
	close(c.done)
}

func (b *batcher) drain() {
	for {
		b.mu.Lock()
		waiting, isPlenty := b.tokens, b.isPlenty()
		b.isRunning = waiting > 0
		b.mu.Unlock()
		if waiting == 0 {
			return
		}
		if isPlenty && b.runAlone(waiting) {
			continue
		}
		w := &b.workers[0]
		b.take(w, false)
		b.finish(w, b.shared.Run(func() error { return w.run(b.shared) }))
	}
}

// isPlenty reports whether the waiting texts can keep every thread busy on its own. It needs the lock.
func (b *batcher) isPlenty() bool {
	if b.threads == 1 || b.tokens < b.threads*leastAlone {
		return false
	}
	return len(b.scopes[0].calls[0].waiting[0].tokens)*b.threads <= b.tokens
}

// runAlone reports whether any batch has run. Each is one item of a loop, so the pool can serve its other users
// between them.
func (b *batcher) runAlone(waiting int) bool {
	var hasRun atomic.Bool
	runBatch := func(_, thread int) {
		if thread >= len(b.workers) { // the default pool can grow
			return
		}
		w := &b.workers[thread]
		if b.take(w, true) {
			hasRun.Store(true)
			b.finish(w, w.run(pool.Serial()))
		}
	}
	err := b.shared.Run(func() error { return b.shared.For(waiting/leastAlone+64*b.threads, runBatch) })
	for i := 0; i < len(b.workers) && err != nil; i++ {
		b.finish(&b.workers[i], err)
	}
	return hasRun.Load()
}

// take fills a worker's batch with a text from each scope in turn. Batches that run alone shrink as the work runs
// out, so that they end together.
func (b *batcher) take(w *worker, isAlone bool) bool {
	b.mu.Lock()
	defer b.mu.Unlock()
	space := batchTokens * min(b.shared.Options().Threads, 16)
	if isAlone {
		if b.tokens < leastAlone {
			return false
		}
		space = min(batchTokens, max(b.tokens/b.threads, leastAlone))
	}
	for size := space; len(b.scopes) > 0; {
		s := b.scopes[0]
		c := s.calls[0]
		next := c.waiting[0]
		if len(next.tokens) > space && space <= size/2 {
			break
		}
		w.batch = append(w.batch, next)
		c.waiting = c.waiting[1:]
		s.calls = s.calls[1:]
		b.scopes = b.scopes[1:]
		space -= len(next.tokens)
		b.tokens -= len(next.tokens)
		if len(c.waiting) > 0 {
			s.calls = append(s.calls, c)
		}
		if len(s.calls) > 0 {
			b.scopes = append(b.scopes, s)
		}
	}
	return len(w.batch) > 0
}

// finish gives a batch's calls their results, or the error that all of it has met.
func (b *batcher) finish(w *worker, err error) {
	b.mu.Lock()
	for i, text := range w.batch {
		c := text.call
		switch {
		case c.hasEnded.Load():
		case err != nil:
			b.end(c, fmt.Errorf("encoder: %w", err))
		case !isFinite(w.results[i]):
			b.end(c, textError(text.index, errNotFinite))
		default:
			*text.result = w.results[i]
			c.unfinished--
		}
		if c.unfinished == 0 {
			b.end(c, nil)
		}
	}
	b.mu.Unlock()
	clear(w.batch)
	clear(w.results)
	w.batch = w.batch[:0]
	runtime.Gosched() // so that the callers can bring their next texts, though every core is busy
}
