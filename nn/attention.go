package nn

import (
	"cmp"
	"math"

	"github.com/packmul/packmul/internal/backend"
	"github.com/packmul/packmul/internal/memory/view"
	"github.com/packmul/packmul/pool"
	"github.com/packmul/packmul/tensor"
)

// Attention computes, for each head of each sequence,
//
//	y = softmax(Scale · q·kᵀ) · v
//
// It takes a row for each token, with its heads side by side, as a QKV layer writes them.
// A token's bits do not depend on whether its keys came all at once, in chunks or one at a time.
// A token that has no key, or only scores of −Inf, gets zeros.
type Attention struct {
	Heads   int
	KVHeads int        // 0: Heads
	Causal  bool       // if q has fewer rows than k, they are the last tokens
	Scale   float32    // 0: 1/√(head size)
	Lengths []int      // q, k and v hold so many sequences end to end; nil: one
	Pool    *pool.Pool // nil: pool.Default()
}

// Forward attends to k and v. v's heads may have another size than k's. y may be q itself.
func (a Attention) Forward(y, q, k, v tensor.Matrix) error {
	j := takeAttentionJob(&a, y, q)
	defer j.release()
	j.k, j.v = view.Matrix(k), view.Matrix(v)
	if err := cmp.Or(j.checkQueries(), backend.CheckView("k", &j.k), backend.CheckView("v", &j.v)); err != nil {
		return err
	}
	j.layout = blockLayout{j.k.DType(), j.v.DType(), q.Cols() / j.heads, y.Cols() / j.heads}
	switch {
	case k.Cols() != j.kvHeads*j.layout.keySize || v.Cols() != j.kvHeads*j.layout.valueSize || k.Rows() != v.Rows():
		return shapeError("k is %d×%d and v is %d×%d, but q and y ask for as many rows of %d and %d values",
			k.Rows(), k.Cols(), v.Rows(), v.Cols(), j.kvHeads*j.layout.keySize, j.kvHeads*j.layout.valueSize)
	case a.Lengths != nil && k.Rows() != q.Rows():
		return shapeError("with Lengths, k must have q's %d rows, not %d", q.Rows(), k.Rows())
	}
	if err := cmp.Or(j.cutSequences(a.Lengths), backend.CheckApart("y", &j.y, "k", &j.k), backend.CheckApart("y", &j.y, "v", &j.v)); err != nil {
		return err
	}
	if a.Lengths == nil {
		j.sequences[0].keys = k.Rows()
	}
	return j.run(a.Pool)
}

// ForwardCached attends to a cache for each sequence, to which the new tokens' keys and
// values have been appended. Lengths gives each sequence's rows of q. y may be q itself.
func (a Attention) ForwardCached(y, q tensor.Matrix, caches ...*Cache) error {
	j := takeAttentionJob(&a, y, q)
	defer j.release()
	if err := cmp.Or(j.checkQueries(), j.cutSequences(a.Lengths)); err != nil {
		return err
	}
	if len(caches) != len(j.sequences) {
		return shapeError("there are %d caches for %d sequences; Lengths gives each sequence's rows of q", len(caches), len(j.sequences))
	}
	size := q.Cols() / j.heads
	j.layout = blockLayout{keySize: size, valueSize: size}
	for i, c := range caches {
		if err := c.enter(); err != nil {
			return err
		}
		s := &j.sequences[i]
		s.cache = c
		if c.heads != j.kvHeads || c.layout.keySize != size || y.Cols() != q.Cols() {
			return shapeError("cache %d has %d heads of %d values, but q and y ask for %d of %d and %d",
				i, c.heads, c.layout.keySize, j.kvHeads, size, y.Cols()/j.heads)
		}
		s.keys, s.blocks = c.snapshot()
	}
	return j.run(a.Pool)
}

func (j *attentionJob) checkQueries() error {
	if err := cmp.Or(backend.CheckView("q", &j.q), backend.CheckView("y", &j.y)); err != nil {
		return err
	}
	switch {
	case j.heads < 1 || j.kvHeads < 1 || j.heads%j.kvHeads != 0:
		return shapeError("%d heads cannot share %d KV heads", j.heads, j.kvHeads)
	case j.q.Cols()%j.heads != 0 || j.y.Cols()%j.heads != 0 || j.y.Rows() != j.q.Rows():
		return shapeError("q is %d×%d and y is %d×%d, which are not as many rows of %d heads", j.q.Rows(), j.q.Cols(), j.y.Rows(), j.y.Cols(), j.heads)
	case !(math.Abs(float64(j.scale)) <= math.MaxFloat32/2):
		return shapeError("Scale is %v", j.scale)
	case j.y.Is(&j.q):
		return backend.CheckOutput("y", &j.y)
	}
	return cmp.Or(backend.CheckOutput("y", &j.y), backend.CheckApart("y", &j.y, "q, without being that very view", &j.q))
}

// cutSequences lists the sequences, each with as many keys as tokens.
func (j *attentionJob) cutSequences(lengths []int) error {
	if lengths == nil {
		j.sequences = append(j.sequences, sequence{tokens: j.q.Rows()})
		return nil
	}
	first := 0
	for i, n := range lengths {
		if n < 0 || n > j.q.Rows()-first {
			return shapeError("Lengths[%d] is %d, but q has %d rows left", i, n, j.q.Rows()-first)
		}
		j.sequences, first = append(j.sequences, sequence{first: first, tokens: n, keys: n}), first+n
	}
	if first != j.q.Rows() {
		return shapeError("Lengths add up to %d, but q has %d rows", first, j.q.Rows())
	}
	return nil
}
