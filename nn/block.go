package nn

import (
	"fmt"
	"slices"

	"github.com/packmul/packmul/internal/engine"
	"github.com/packmul/packmul/internal/engine/rows"
	"github.com/packmul/packmul/internal/memory/mem"
	"github.com/packmul/packmul/internal/memory/offheap"
	"github.com/packmul/packmul/internal/memory/view"
	"github.com/packmul/packmul/linear"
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
	trimmed            int // the tokens of blockKeys for which it has no room
}

func (l *blockLayout) capacity() int { return blockKeys - l.trimmed }

func (l *blockLayout) keyBytes() int { return engine.CeilDiv(l.capacity(), pageKeys) * l.pageBytes() }

func (l *blockLayout) pageBytes() int { return l.keySize * pageKeys * l.keyType.Size() }

func (l *blockLayout) valueStride() int { return wholeBlocks(l.valueSize) * l.valueType.Size() }

func (l *blockLayout) bytes() int { return l.keyBytes() + l.capacity()*l.valueStride() }

func (l *blockLayout) page(block mem.Ptr, key int) mem.Ptr {
	return block.Add(key / pageKeys * l.pageBytes())
}

func (l *blockLayout) value(block mem.Ptr, key int) mem.Ptr {
	return block.Add(l.keyBytes() + key*l.valueStride())
}

// key returns where the first value of a key lies.
func (l *blockLayout) key(block mem.Ptr, key int) mem.Ptr {
	return l.page(block, key).Add(key % pageKeys * l.keyType.Size())
}

// write puts one head of some rows of k and v into a block, from a place in it on.
func (l *blockLayout) write(r rows.Routines, space *rows.Workspace, block mem.Ptr, first int, k, v *view.Matrix, from span, head int) {
	values := v.Slice(from.first, from.end, head*l.valueSize, (head+1)*l.valueSize)
	r.Copy(space, view.Dense(l.valueType, from.size(), l.valueSize, wholeBlocks(l.valueSize), l.value(block, first)), values)
	for done := 0; done < from.size(); {
		n := min(pageKeys-(first+done)%pageKeys, from.size()-done)
		keys := k.Slice(from.first+done, from.first+done+n, head*l.keySize, (head+1)*l.keySize)
		r.Copy(space, view.Dense(l.keyType, l.keySize, n, pageKeys, l.key(block, first+done)), keys.T())
		done += n
	}
}

// A block has the keys and values of every head, for up to blockKeys tokens.
// Nobody writes to it while it has several holders, or once it is trimmed.
type block struct {
	layout blockLayout
	*offheap.Shared
}

func newBlock(layout blockLayout, heads int) (*block, error) {
	memory, err := offheap.AllocateShared(heads * layout.bytes())
	if err != nil {
		return nil, noMemory(heads*layout.bytes(), err)
	}
	return &block{layout, memory}, nil
}

func (b *block) head(head int) mem.Ptr { return mem.Start(b.Bytes).Add(head * b.layout.bytes()) }

func (b *block) isWritable() bool { return !b.IsShared() && b.layout.trimmed == 0 }

// copyFrom takes another block's first tokens. It leaves the other pages untouched, so they take no memory yet.
func (b *block) copyFrom(other *block, heads, tokens int) {
	keyBytes := engine.CeilDiv(tokens, pageKeys) * b.layout.pageBytes()
	valueBytes := tokens * b.layout.valueStride()
	for head := range heads {
		to, from := b.head(head), other.head(head)
		copy(mem.Slice[byte](to, keyBytes), mem.Slice[byte](from, keyBytes))
		to, from = b.layout.value(to, 0), other.layout.value(from, 0)
		copy(mem.Slice[byte](to, valueBytes), mem.Slice[byte](from, valueBytes))
	}
}

func noMemory(bytes int, cause error) error {
	return fmt.Errorf("%w: no memory for %d more bytes of cache: %w", linear.ErrUnsupported, bytes, cause)
}

// blocks is a holder's list of them.
type blocks []*block

// cut releases those from first up to end.
func (b *blocks) cut(first, end int) {
	for _, block := range (*b)[first:end] {
		block.Release()
	}
	*b = slices.Delete(*b, first, end)
}

func (b *blocks) release() { b.cut(0, len(*b)) }
