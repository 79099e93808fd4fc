package nn

import (
	"cmp"
	"math"

	"github.com/packmul/packmul/internal/engine/rows"
	"github.com/packmul/packmul/internal/memory/mem"
	"github.com/packmul/packmul/internal/memory/view"
	"github.com/packmul/packmul/pool"
	"github.com/packmul/packmul/tensor"
)

// RoPE is rotary position embedding. It turns pair i of each head by the angle position·Frequencies[i].
type RoPE struct {
	HeadSize int
	// Frequencies are in radians for each position. With fewer than HeadSize/2, a head's last values stay as they are.
	Frequencies []float64
	// Adjacent pairs value 2i with 2i+1, as in GGUF. Otherwise i is paired with i+len(Frequencies), as in Hugging Face's models.
	Adjacent bool
	// Gain multiplies the values that are turned, as YaRN and LongRoPE ask. 0 is 1.
	Gain float32
	Pool *pool.Pool // nil: pool.Default()
}

// Apply turns x into y, which may be x itself. A row has any number of heads side by side,
// so one call serves q and k, and there is a position for each row.
func (r RoPE) Apply(y, x tensor.Matrix, positions []int) error {
	switch {
	case r.HeadSize < 1 || x.Cols()%r.HeadSize != 0:
		return shapeError("x's %d columns are not heads of %d values", x.Cols(), r.HeadSize)
	case 2*len(r.Frequencies) > r.HeadSize:
		return shapeError("%d frequencies are too many for heads of %d values", len(r.Frequencies), r.HeadSize)
	case len(positions) != x.Rows():
		return shapeError("there are %d positions for x's %d rows", len(positions), x.Rows())
	}
	turn := rotation{r.HeadSize, r.Frequencies, r.Adjacent, cmp.Or(r.Gain, 1), positions}
	return rowCall{y: view.Matrix(y), x: view.Matrix(x), rope: turn, apply: (*rowTask).rotate}.run(r.Pool)
}

type rotation struct {
	headSize    int
	frequencies []float64
	adjacent    bool
	gain        float32
	positions   []int
}

func (t *rowTask) rotate(b batch) {
	for row := b.row; row < b.row+b.rows; row++ {
		t.rotateRow(row)
	}
}

func (t *rowTask) rotateRow(row int) {
	r, one := &t.rope, batch{row, 1}
	y := t.y.Slice(row, row+1, 0, t.y.Cols())
	if !t.y.Is(&t.x) {
		t.routines.Copy(&t.scratch.Rows, y, t.x.Slice(row, row+1, 0, t.x.Cols()))
	}
	for first := 0; first < len(r.frequencies); first += pieceValues / 2 {
		pairs := min(pieceValues/2, len(r.frequencies)-first)
		t.tabulate(r.frequencies[first:][:pairs], r.positions[row])
		// The values are one run if the pairs are adjacent, and otherwise two.
		runs := [2]piece{{one, first, pairs}, {one, first + len(r.frequencies), pairs}}
		if r.adjacent {
			runs[0] = piece{one, 2 * first, 2 * pairs}
			runs[1] = runs[0]
		}
		t.args.Count = wholeBlocks(runs[0].values)
		if runs[0].isDirect(&y) {
			t.turn(y.Ptr(0, runs[0].col), y.Ptr(0, runs[1].col), y.Cols()/r.headSize)
			continue
		}
		for range y.Cols() / r.headSize {
			t.turnInRoom(runs)
			runs[0].col, runs[1].col = runs[0].col+r.headSize, runs[1].col+r.headSize
		}
	}
}

// tabulate writes the cosines and sines, in the order of the values that they multiply.
func (t *rowTask) tabulate(frequencies []float64, position int) {
	cosines, sines := t.room[forFactor], t.room[forTerm]
	for i, frequency := range frequencies {
		sin, cos := sincos(float64(float64(position) * frequency))
		sin *= t.rope.gain
		cos *= t.rope.gain
		if t.rope.adjacent {
			cosines[2*i], cosines[2*i+1], sines[2*i], sines[2*i+1] = cos, cos, -sin, sin
		} else {
			cosines[i], sines[i] = cos, sin
		}
	}
}

// turn rotates so many heads in place.
func (t *rowTask) turn(first, second mem.Ptr, heads int) {
	a, routine := t.args, t.routines.RotateHalves
	if t.rope.adjacent {
		routine = t.routines.RotatePairs
	}
	a.Y, a.A, a.B, a.C = first, second, mem.Start(t.room[forFactor]), mem.Start(t.room[forTerm])
	a.Rows, a.YStride, a.AStride = heads, 4*t.rope.headSize, 4*t.rope.headSize
	rows.Call(routine, a)
}

func (t *rowTask) turnInRoom(runs [2]piece) {
	copies := [2]view.Matrix{vector(t.room[forInput][:runs[0].values]), vector(t.room[forOutput][:runs[1].values])}
	count := 2
	if t.rope.adjacent {
		count, copies[1] = 1, copies[0]
	}
	for i := range count {
		t.routines.Copy(&t.scratch.Rows, copies[i], runs[i].of(&t.x))
	}
	t.turn(copies[0].Ptr(0, 0), copies[1].Ptr(0, 0), 1)
	for i := range count {
		t.routines.Copy(&t.scratch.Rows, runs[i].of(&t.y), copies[i])
	}
}

// sincos stands in for math.Sincos, whose last bits differ between architectures because Go may fuse its products and sums.
func sincos(angle float64) (sin, cos float32) {
	quarters := float64(angle * (2 / math.Pi))
	nearest := math.RoundToEven(quarters)
	x := float64((quarters - nearest) * (math.Pi / 2))
	square, s, c := float64(x*x), 1.0, 1.0
	// Taylor's series to the 11th power, whose error within π/4 is under 2e-10.
	for _, divisors := range [...][2]float64{{1.0 / 110, 1.0 / 90}, {1.0 / 72, 1.0 / 56}, {1.0 / 42, 1.0 / 30}, {1.0 / 20, 1.0 / 12}, {1.0 / 6, 1.0 / 2}} {
		s, c = 1-float64(s*square*divisors[0]), 1-float64(c*square*divisors[1])
	}
	sin, cos = float32(s*x), float32(c)
	switch nearest - float64(4*math.Floor(nearest/4)) {
	case 1:
		return cos, -sin
	case 2:
		return -sin, -cos
	case 3:
		return -cos, sin
	}
	return sin, cos
}
