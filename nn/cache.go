package nn

import (
	"cmp"
	"fmt"
	"runtime"
	"sync"

	"github.com/packmul/packmul/internal/backend"
	"github.com/packmul/packmul/internal/engine"
	"github.com/packmul/packmul/internal/engine/isa"
	"github.com/packmul/packmul/internal/engine/rows"
	"github.com/packmul/packmul/internal/memory/mem"
	"github.com/packmul/packmul/internal/memory/view"
	"github.com/packmul/packmul/internal/threads/gate"
	"github.com/packmul/packmul/linear"
	"github.com/packmul/packmul/prepack"
	"github.com/packmul/packmul/tensor"
)

// Keys go through attention in blocks, each of which has a softmax of its own, and
// the blocks are then merged in order. So the size of a block is part of every result.
const (
	blockKeys = 256
	pageKeys  = 64 // a page holds one value of each of its keys, then the next of each
)

// A blockLayout is how a block's keys and values lie, for one head: the pages of keys, and then a row for each value.
type blockLayout struct {
	keyType, valueType view.DType
	keySize, valueSize int
}

func (l *blockLayout) pageBytes() int { return l.keySize * pageKeys * l.keyType.Size() }

func (l *blockLayout) valueStride() int { return wholeBlocks(l.valueSize) * l.valueType.Size() }

func (l *blockLayout) bytes() int {
	return blockKeys/pageKeys*l.pageBytes() + blockKeys*l.valueStride()
}

func (l *blockLayout) page(block mem.Ptr, key int) mem.Ptr {
	return block.Add(key / pageKeys * l.pageBytes())
}

func (l *blockLayout) value(block mem.Ptr, key int) mem.Ptr {
	return l.page(block, blockKeys).Add(key * l.valueStride())
}

// write puts one head's keys and values into a block, from a place in it on.
func (l *blockLayout) write(r rows.Routines, space *rows.Workspace, block mem.Ptr, first int, k, v view.Matrix) {
	r.Copy(space, view.Dense(l.valueType, v.Rows(), l.valueSize, wholeBlocks(l.valueSize), l.value(block, first)), v)
	for done := 0; done < k.Rows(); {
		place := (first + done) % pageKeys
		n := min(pageKeys-place, k.Rows()-done)
		page := view.Dense(l.keyType, l.keySize, pageKeys, pageKeys, l.page(block, first+done))
		r.Copy(space, page.Slice(0, l.keySize, place, place+n), k.Slice(done, done+n, 0, l.keySize).T())
		done += n
	}
}

// A Cache holds the keys and values of one sequence at one layer, in the layout that attention reads.
// It grows by blocks of 256 tokens, and never copies them. Any number of calls may attend to it at
// once, but tokens that are cut off and replaced meanwhile give those calls no defined result.
type Cache struct {
	layout blockLayout
	heads  int
	calls  gate.Gate

	mu     sync.Mutex
	length int
	held   *blocks
}

// blocks is apart from Cache so that a cleanup can reach it once the cache is garbage. Each has every head's block.
type blocks []prepack.Memory

func (b *blocks) release() {
	for _, block := range *b {
		block.Release()
	}
	*b = nil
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
	c := &Cache{layout: blockLayout{view.DType(dtype), view.DType(dtype), headSize, headSize}, heads: kvHeads, held: new(blocks)}
	runtime.AddCleanup(c, (*blocks).release, c.held)
	return c, nil
}

// enter admits a call. Unless there is an error, the caller must leave c.calls.
func (c *Cache) enter() error {
	if c == nil || c.held == nil {
		return errCacheNotMade
	}
	if !c.calls.Enter() {
		return errCacheClosed
	}
	return nil
}

// Len returns the number of tokens.
func (c *Cache) Len() int {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.length
}

// Append adds tokens, which are the rows of k and v, with their heads side by side. It adds all or none.
func (c *Cache) Append(k, v tensor.Matrix) error {
	if err := c.enter(); err != nil {
		return err
	}
	defer c.calls.Leave()
	keys, values, size := view.Matrix(k), view.Matrix(v), c.layout.keySize
	if err := cmp.Or(backend.CheckView("k", &keys), backend.CheckView("v", &values)); err != nil {
		return err
	}
	if k.Rows() != v.Rows() || k.Cols() != c.heads*size || v.Cols() != k.Cols() {
		return shapeError("k is %d×%d and v is %d×%d, but the cache takes rows of %d heads of %d", k.Rows(), k.Cols(), v.Rows(), v.Cols(), c.heads, size)
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if err := c.grow(k.Rows()); err != nil {
		return err
	}
	s := engine.TakeScratch(0)
	defer s.Release()
	for done := 0; done < k.Rows(); {
		block, first := (*c.held)[c.length/blockKeys], c.length%blockKeys
		end := min(done+blockKeys-first, k.Rows())
		for h := range c.heads {
			c.layout.write(rows.For(isa.Native()), &s.Rows, block.Start().Add(h*c.layout.bytes()), first,
				keys.Slice(done, end, h*size, (h+1)*size), values.Slice(done, end, h*size, (h+1)*size))
		}
		c.length, done = c.length+end-done, end
	}
	return nil
}

// grow makes room for more tokens.
func (c *Cache) grow(tokens int) error {
	blockBytes := c.heads * c.layout.bytes()
	if (float64(c.length)+float64(tokens))/blockKeys*float64(blockBytes) > view.MaxBytes {
		return fmt.Errorf("%w: %d more tokens would take the cache past the limit of %d bytes", linear.ErrUnsupported, tokens, view.MaxBytes)
	}
	for len(*c.held)*blockKeys < c.length+tokens {
		block, err := prepack.Allocate(blockBytes)
		if err != nil {
			return err
		}
		*c.held = append(*c.held, block)
	}
	return nil
}

// Truncate keeps only the first n tokens. The memory of the others serves later ones.
func (c *Cache) Truncate(n int) error {
	if err := c.enter(); err != nil {
		return err
	}
	defer c.calls.Leave()
	c.mu.Lock()
	defer c.mu.Unlock()
	if n < 0 || n > c.length {
		return shapeError("a cache of %d tokens cannot be cut back to %d", c.length, n)
	}
	c.length = n
	return nil
}

// snapshot returns the tokens that there are now, whose blocks stay until Close.
func (c *Cache) snapshot() (length int, held blocks) {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.length, *c.held
}

// Close waits for the calls in flight and frees the memory. Later calls get linear.ErrClosed, and
// closing again does nothing. A cache that is dropped without Close is freed after a garbage collection.
func (c *Cache) Close() error {
	if c == nil || c.held == nil {
		return errCacheNotMade
	}
	c.calls.Close(func() {
		c.mu.Lock()
		defer c.mu.Unlock()
		c.held.release()
		c.length = 0
	})
	return nil
}
