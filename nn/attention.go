package nn

import (
	"fmt"
	"math"

	"github.com/packmul/packmul/internal/backend"
	"github.com/packmul/packmul/internal/engine"
	"github.com/packmul/packmul/internal/memory/view"
	"github.com/packmul/packmul/pool"
	"github.com/packmul/packmul/tensor"
)

// Attention computes, for each head of each sequence,
//
//	y = softmax(Scale · q·kᵀ + Bias) · v
//
// It takes a row for each token, with its heads side by side, as a QKV layer writes them.
// If a sequence has fewer rows of q than keys, they are its last tokens.
// A token's bits do not depend on whether its keys came all at once, in chunks or one at a time.
// A token that has no key, or only scores of −Inf, gets zeros.
type Attention struct {
	Heads   int
	KVHeads int        // 0: Heads
	Causal  bool       // a token sees no key after its own
	Scale   float32    // 0: 1/√(head size)
	Lengths []int      // q, k and v hold so many sequences end to end; nil: one
	Pool    *pool.Pool // nil: pool.Default()

	// Window hides the keys that are so many positions from a token's own, or further, on either side. 0 hides none.
	Window int
	// Bias, unless it is empty, has a row for each head, and 2R+1 columns. A key that is d positions after
	// the token gets column R+d, and keys further than R away get the first column or the last.
	Bias tensor.Matrix
	// KeyLengths gives each sequence's rows of k and v, where they are not its Lengths. Caches know their own.
	KeyLengths []int
}

// Forward attends to k and v. v's heads may have another size than k's. y may be q itself.
func (a Attention) Forward(y, q, k, v tensor.Matrix) error {
	j := takeAttentionJob(&a, y, q)
	defer j.release()
	j.k, j.v = view.Matrix(k), view.Matrix(v)
	if err := j.check(a.Lengths); err != nil {
		return err
	}
	j.layout = blockLayout{keyType: j.k.DType(), valueType: j.v.DType(), keySize: q.Cols() / j.heads, valueSize: y.Cols() / j.heads}
	if k.Cols() != j.kvHeads*j.layout.keySize || v.Cols() != j.kvHeads*j.layout.valueSize || k.Rows() != v.Rows() {
		return shapeError("k is %d×%d and v is %d×%d, but q and y ask for as many rows of %d and %d values",
			k.Rows(), k.Cols(), v.Rows(), v.Cols(), j.kvHeads*j.layout.keySize, j.kvHeads*j.layout.valueSize)
	}
	if err := j.cutKeys(&a); err != nil {
		return err
	}
	return j.run(a.Pool)
}

// ForwardCached attends to a cache for each sequence, to which the new tokens' keys and
// values have been appended. Lengths gives each sequence's rows of q. y may be q itself.
func (a Attention) ForwardCached(y, q tensor.Matrix, caches ...*Cache) error {
	j := takeAttentionJob(&a, y, q)
	defer j.release()
	if err := j.check(a.Lengths); err != nil {
		return err
	}
	switch {
	case len(caches) != len(j.sequences):
		return shapeError("there are %d caches for %d sequences; Lengths gives each sequence's rows of q", len(caches), len(j.sequences))
	case a.KeyLengths != nil:
		return shapeError("KeyLengths is for Forward, since a cache knows its own length")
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
		if err := j.borrowBlocks(s); err != nil {
			return fmt.Errorf("cache %d: %w", i, err)
		}
	}
	return j.run(a.Pool)
}

// check refuses what is wrong whatever the keys are, and lists the sequences.
func (j *attentionJob) check(lengths []int) error {
	y, q, k, v, bias := backend.As("y", &j.y), backend.As("q", &j.q), backend.As("k", &j.k), backend.As("v", &j.v), backend.As("Bias", &j.bias)
	if err := backend.CheckOperands(q, y, k, v, bias); err != nil {
		return err
	}
	switch {
	case j.heads < 1 || j.kvHeads < 1 || j.heads%j.kvHeads != 0:
		return shapeError("%d heads cannot share %d KV heads", j.heads, j.kvHeads)
	case j.q.Cols()%j.heads != 0 || j.y.Cols()%j.heads != 0 || j.y.Rows() != j.q.Rows():
		return shapeError("q is %d×%d and y is %d×%d, which are not as many rows of %d heads", j.q.Rows(), j.q.Cols(), j.y.Rows(), j.y.Cols(), j.heads)
	case !(math.Abs(float64(j.scale)) <= math.MaxFloat32/2):
		return shapeError("Scale is %v", j.scale)
	case j.window < 0:
		return shapeError("Window is %d, not 0 or more", j.window)
	case !j.bias.Empty() && (j.bias.Rows() != j.heads || j.bias.Cols()%2 == 0):
		return shapeError("Bias is %d×%d, not a row for each of %d heads with an odd number of columns", j.bias.Rows(), j.bias.Cols(), j.heads)
	}
	if err := j.cutSequences(lengths); err != nil {
		return err
	}
	if j.y.Is(&j.q) {
		return backend.CheckOverlaps(y, k, v, bias)
	}
	return backend.CheckOverlaps(y, backend.As("q, without being that very view", &j.q), k, v, bias)
}

func (j *attentionJob) cutSequences(lengths []int) error {
	if lengths == nil {
		j.sequences = append(j.sequences, sequence{tokens: j.q.Rows()})
		return nil
	}
	first := 0
	for _, n := range lengths {
		j.sequences = append(j.sequences, sequence{first: first, tokens: n})
		first += n
	}
	return checkLengths("Lengths", lengths, "q", j.q.Rows())
}

// cutKeys gives each sequence its rows of k and v.
func (j *attentionJob) cutKeys(a *Attention) error {
	name, lengths := "KeyLengths", a.KeyLengths
	if lengths == nil {
		name, lengths = "Lengths", a.Lengths
	}
	if lengths == nil {
		j.sequences[0].keys = j.k.Rows()
		return nil
	}
	if len(lengths) != len(j.sequences) {
		return shapeError("there are %d KeyLengths for %d sequences", len(lengths), len(j.sequences))
	}
	first := 0
	for i, n := range lengths {
		j.sequences[i].firstKey, j.sequences[i].keys = first, n
		first += n
	}
	return checkLengths(name, lengths, "k", j.k.Rows())
}

func checkLengths(name string, lengths []int, operand string, rows int) error {
	left := rows
	for i, n := range lengths {
		if n < 0 || n > left {
			return shapeError("%s[%d] is %d, but %s has %d rows left", name, i, n, operand, left)
		}
		left -= n
	}
	if left != 0 {
		return shapeError("%s add up to %d, but %s has %d rows", name, rows-left, operand, rows)
	}
	return nil
}

// borrowBlocks holds the blocks of a cache that a sequence's tokens see, until the job is released.
func (j *attentionJob) borrowBlocks(s *sequence) error {
	c := s.cache
	c.mu.Lock()
	defer c.mu.Unlock()
	s.keys = c.length
	if s.tokens == 0 {
		return nil
	}
	oldest := j.seen(s, 0).first
	if oldest < c.dropped*blockKeys {
		return shapeError("it has dropped its first %d tokens, but with a Window of %d, token %d is needed", c.dropped*blockKeys, j.window, oldest)
	}
	first := oldest / blockKeys
	s.blocksAt = len(j.blocks) - first
	for _, b := range (*c.held)[first-c.dropped : engine.CeilDiv(c.length, blockKeys)-c.dropped] {
		b.Share()
		j.blocks = append(j.blocks, b)
	}
	return nil
}
