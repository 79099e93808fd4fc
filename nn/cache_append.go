package nn

import (
	"fmt"
	"sync"

	"github.com/packmul/packmul/internal/backend"
	"github.com/packmul/packmul/internal/engine"
	"github.com/packmul/packmul/internal/engine/rows"
	"github.com/packmul/packmul/internal/memory/mem"
	"github.com/packmul/packmul/internal/memory/offheap"
	"github.com/packmul/packmul/internal/memory/view"
	"github.com/packmul/packmul/linear"
	"github.com/packmul/packmul/pool"
	"github.com/packmul/packmul/tensor"
)

// Append adds tokens, which are the rows of k and v, with their heads side by side.
// It adds all or none. A prompt is copied on the default pool.
func (c *Cache) Append(k, v tensor.Matrix) error { return c.AppendOn(k, v, nil) }

// AppendOn is Append on the given pool.
func (c *Cache) AppendOn(k, v tensor.Matrix, p *pool.Pool) error {
	if err := c.lock(); err != nil {
		return err
	}
	defer c.unlock()
	keys, values, size := view.Matrix(k), view.Matrix(v), c.layout.keySize
	if err := backend.CheckOperands(backend.As("k", &keys), backend.As("v", &values)); err != nil {
		return err
	}
	if k.Rows() != v.Rows() || k.Cols() != c.heads*size || v.Cols() != k.Cols() {
		return shapeError("k is %d×%d and v is %d×%d, but the cache takes rows of %d heads of %d", k.Rows(), k.Cols(), v.Rows(), v.Cols(), c.heads, size)
	}
	level, err := backend.Level()
	if err != nil || k.Rows() == 0 {
		return err
	}
	if err := c.makeRoom(k.Rows()); err != nil {
		return err
	}
	j, _ := appendJobs.Get().(*appendJob)
	j.cache, j.k, j.v, j.routines = c, keys, values, rows.For(level)
	err = j.run(p)
	*j = appendJob{body: j.body}
	appendJobs.Put(j)
	if err == nil {
		c.length += k.Rows()
	}
	return err
}

// makeRoom gives the cache blocks of its own for so many more tokens. If it cannot, it keeps no further memory.
func (c *Cache) makeRoom(tokens int) error {
	if (float64(c.length-c.dropped*blockKeys)+float64(tokens))/blockKeys*float64(c.blockBytes()) > view.MaxBytes {
		return fmt.Errorf("%w: %d more tokens would take the cache past the limit of %d bytes", linear.ErrUnsupported, tokens, view.MaxBytes)
	}
	before, after := len(*c.held), c.blocksFor(c.length+tokens)
	moreBytes := (after - before) * c.blockBytes()
	if err := offheap.Probe(moreBytes); err != nil {
		return noMemory(moreBytes, err)
	}
	for range after - before {
		own, err := newBlock(c.layout, c.heads)
		if err != nil {
			c.held.cut(before, len(*c.held))
			return err
		}
		if c.length+tokens < pageKeys { // most of a short text's block is never touched, and so need not be zeroed
			mem.KeepSmallPages(own.Bytes)
		}
		*c.held = append(*c.held, own)
	}
	for i := c.length/blockKeys - c.dropped; i < min(before, after); i++ {
		if (*c.held)[i].isWritable() {
			continue
		}
		kept := max(0, c.length-(i+c.dropped)*blockKeys)
		if err := c.replaceBlock(i, c.layout, kept); err != nil {
			c.held.cut(before, len(*c.held))
			return err
		}
	}
	return nil
}

// An appendJob copies new tokens into a cache, in parts that are each one head of one block.
type appendJob struct {
	cache          *Cache
	k, v           view.Matrix
	routines       rows.Routines
	parts, perTask int
	body           func(task, worker int)
}

var appendJobs = sync.Pool{New: func() any {
	j := new(appendJob)
	j.body = j.runTask
	return j
}}

func (j *appendJob) run(p *pool.Pool) error {
	const serialValues = 1 << 14 // fewer are not worth a hand-off, or starting the default pool
	const missValues = 64        // what it costs that even one key touches a cache line for each of its values
	c, values := j.cache, j.k.Rows()*j.k.Cols()
	if p != nil {
		values += missValues * j.k.Cols()
	}
	j.parts = c.heads * engine.CeilDiv(c.length%blockKeys+j.k.Rows(), blockKeys)
	j.perTask = j.parts
	if values < serialValues {
		j.runTask(0, 0)
		return nil
	}
	_, call, err := begin(p)
	if err != nil {
		return err
	}
	defer call.End()
	j.perTask = engine.CeilDiv(j.parts, engine.WantedTasks(2*float64(values)*valueWork, call.Threads()))
	return call.Compute(engine.CeilDiv(j.parts, j.perTask), j.body)
}

func (j *appendJob) runTask(task, worker int) {
	c, s := j.cache, engine.TakeScratch(worker)
	defer s.Release()
	for part := task * j.perTask; part < min((task+1)*j.perTask, j.parts); part++ {
		index, head := c.length/blockKeys+part/c.heads, part%c.heads
		start := index*blockKeys - c.length // the row that the block starts at
		from := span{max(start, 0), min(start+blockKeys, j.k.Rows())}
		c.layout.write(j.routines, &s.Rows, (*c.held)[index-c.dropped].head(head), from.first-start, &j.k, &j.v, from, head)
	}
}
