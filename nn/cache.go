package nn

import (
	"fmt"
	"runtime"
	"slices"
	"sync"

	"github.com/packmul/packmul/internal/memory/view"
	"github.com/packmul/packmul/internal/threads/gate"
	"github.com/packmul/packmul/linear"
	"github.com/packmul/packmul/tensor"
)

// CacheBlock is the number of tokens by which a [Cache] grows.
const CacheBlock = blockKeys

// A Cache holds the keys and values of one sequence at one layer, in the layout that attention reads.
// It grows by blocks of [CacheBlock] tokens, which its forks share. It is safe for concurrent use.
type Cache struct {
	layout blockLayout
	heads  int
	calls  gate.Gate

	mu      sync.Mutex
	length  int
	dropped int     // blocks before the first that is held
	held    *blocks // apart from Cache, so that a cleanup can reach it once the cache is garbage
}

var (
	errCacheNotMade = fmt.Errorf("%w: this Cache was not made by nn.NewCache; use nn.NewCache", linear.ErrShape)
	errCacheClosed  = fmt.Errorf("nn: the cache is closed: %w", linear.ErrClosed)
)

// NewCache returns an empty cache, which rounds keys and values to the given type.
func NewCache(kvHeads, headSize int, dtype tensor.DType) (*Cache, error) {
	const mostValues = 1 << 19 // of one token
	if kvHeads < 1 || headSize < 1 || headSize > mostValues/kvHeads || dtype > tensor.Float16 {
		return nil, shapeError("a cache cannot have %d heads of %d %v values; the limit is %d values for each token", kvHeads, headSize, dtype, mostValues)
	}
	layout := blockLayout{keyType: view.DType(dtype), valueType: view.DType(dtype), keySize: headSize, valueSize: headSize}
	return newCache(layout, kvHeads), nil
}

func newCache(layout blockLayout, heads int) *Cache {
	c := &Cache{layout: layout, heads: heads, held: new(blocks)}
	runtime.AddCleanup(c, (*blocks).release, c.held)
	return c
}

func (c *Cache) isMade() bool { return c != nil && c.held != nil }

// enter admits a call. Unless there is an error, the caller must leave c.calls.
func (c *Cache) enter() error {
	if !c.isMade() {
		return errCacheNotMade
	}
	if !c.calls.Enter() {
		return errCacheClosed
	}
	return nil
}

// lock admits a call that has the cache to itself. Unless there is an error, the caller must unlock.
func (c *Cache) lock() error {
	err := c.enter()
	if err == nil {
		c.mu.Lock()
	}
	return err
}

func (c *Cache) unlock() {
	c.mu.Unlock()
	c.calls.Leave()
}

func (c *Cache) blockBytes() int { return c.heads * c.layout.bytes() }

// blocksFor returns how many of the held blocks have any of the first so many tokens.
func (c *Cache) blocksFor(tokens int) int { return (tokens+blockKeys-1)/blockKeys - c.dropped }

// Len returns the number of tokens, counting those that have been dropped.
func (c *Cache) Len() int {
	if c.lock() != nil {
		return 0
	}
	defer c.unlock()
	return c.length
}

// Bytes returns the size of the blocks that the cache holds. A block that forks share counts in each of them.
func (c *Cache) Bytes() int64 {
	if c.lock() != nil {
		return 0
	}
	defer c.unlock()
	var bytes int64
	for _, b := range *c.held {
		bytes += int64(len(b.Bytes))
	}
	return bytes
}

// Trim gives back the memory past the last token, so that a short cache which is kept for later costs in step with
// its tokens. The cache and its forks can still grow.
func (c *Cache) Trim() error {
	if err := c.lock(); err != nil {
		return err
	}
	defer c.unlock()
	c.held.cut(c.blocksFor(c.length), len(*c.held))
	tokens := c.length % blockKeys
	if tokens == 0 {
		return nil
	}
	layout := c.layout
	layout.trimmed = blockKeys - wholeBlocks(tokens)
	last := len(*c.held) - 1
	if (*c.held)[last].layout.trimmed >= layout.trimmed {
		return nil
	}
	return c.replaceBlock(last, layout, tokens)
}

// replaceBlock puts a copy of a held block's first tokens in its place.
func (c *Cache) replaceBlock(i int, layout blockLayout, tokens int) error {
	own, err := newBlock(layout, c.heads)
	if err != nil {
		return err
	}
	own.copyFrom((*c.held)[i], c.heads, tokens)
	(*c.held)[i].Release()
	(*c.held)[i] = own
	return nil
}

// Fork returns a cache with the same tokens. The two share their blocks, and
// a block is copied only when one of them writes to it. Each is closed on its own.
func (c *Cache) Fork() (*Cache, error) {
	if err := c.lock(); err != nil {
		return nil, err
	}
	defer c.unlock()
	fork := newCache(c.layout, c.heads)
	fork.length, fork.dropped = c.length, c.dropped
	*fork.held = slices.Clone((*c.held)[:c.blocksFor(c.length)])
	for _, b := range *fork.held {
		b.Share()
	}
	return fork, nil
}

// Truncate keeps only the first n tokens. The memory of the others serves later ones, unless a fork shares it.
// After [Cache.DropBefore], n must be 0, or no less than the tokens that were dropped.
func (c *Cache) Truncate(n int) error {
	if err := c.lock(); err != nil {
		return err
	}
	defer c.unlock()
	switch {
	case n < 0 || n > c.length:
		return shapeError("a cache of %d tokens cannot be cut back to %d", c.length, n)
	case n == 0:
		c.dropped = 0
	case n < c.dropped*blockKeys:
		return shapeError("a cache that has dropped its first %d tokens cannot be cut back to %d", c.dropped*blockKeys, n)
	}
	c.length = n
	for i := len(*c.held) - 1; i >= c.blocksFor(n); i-- {
		if !(*c.held)[i].isWritable() {
			c.held.cut(i, i+1)
		}
	}
	return nil
}

// DropBefore frees the whole blocks before token n, which a window has passed. The other tokens keep their
// positions. After a step with a Window of w, n can be Len()+1−w, and an n under 256 frees nothing.
// Attention that would need a dropped token is an error.
func (c *Cache) DropBefore(n int) error {
	if err := c.lock(); err != nil {
		return err
	}
	defer c.unlock()
	if n > c.length {
		return shapeError("a cache of %d tokens cannot drop its first %d", c.length, n)
	}
	passed := max(0, n/blockKeys-c.dropped)
	c.held.cut(0, passed)
	c.dropped += passed
	return nil
}

// Close waits for the calls in flight and frees the memory that no fork shares. Later calls get linear.ErrClosed,
// and closing again does nothing. A cache that is dropped without Close is freed after a garbage collection.
func (c *Cache) Close() error {
	if !c.isMade() {
		return errCacheNotMade
	}
	c.calls.Close(c.held.release)
	return nil
}
