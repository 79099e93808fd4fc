package rows

import (
	"math"
	"slices"

	"github.com/packmul/packmul/internal/memory/mem"
	"github.com/packmul/packmul/internal/memory/view"
)

var portable = Routines{
	&Arithmetic{
		Largest:      eachRow(func(r row) { r.b(1)[0] = r.largest() }),
		Exponentiate: eachRow(func(r row) { r.exponentiate(r.b(1)[0]) }),
		Rebase: eachValue(func(r *Args, total, top, newTotal, newTop *float32) {
			highest := max(*top, *newTop)
			oldFactor, newFactor := decay(*top-highest, r), decay(*newTop-highest, r)
			*total, *top, *newTotal, *newTop = *total*oldFactor+*newTotal*newFactor, highest, oldFactor, newFactor
		}),
		Blend: eachRow(func(r row) {
			for i, a := range r.a() {
				r.y()[i] = r.y()[i]*r.b(1)[0] + a*r.c(1)[0]
			}
		}),
		Scale:     mapping(func(r row, _ int, a float32) float32 { return a * r.P[0] }),
		ScaleRows: mapping(func(r row, _ int, a float32) float32 { return a * r.b(1)[0] }),
		Multiply:  mapping(func(r row, i int, a float32) float32 { return a * r.b(r.Count)[i] }),
		Add:       mapping(func(r row, i int, a float32) float32 { return a + r.b(r.Count)[i] }),
		Sum:       eachRow(func(r row) { r.c(1)[0], _ = r.moments() }),
		Moments:   eachRow(func(r row) { r.c(1)[0], r.b(1)[0] = r.moments() }),
		Normalize: eachValue(func(r *Args, y, a, b, c *float32) { *y = (*a-r.P[0]-r.P[1])*r.P[2]**b + *c }),
		RotatePairs: eachRow(func(r row) {
			y, a, b, c := r.y(), r.a(), r.b(r.Count), r.c(r.Count)
			for i := 0; i < len(y); i += 2 {
				y[i], y[i+1] = a[i]*b[i]+a[i+1]*c[i], a[i+1]*b[i+1]+a[i]*c[i+1]
			}
		}),
		RotateHalves: eachValue(func(_ *Args, y, a, b, c *float32) { *y, *a = *y**b-*a**c, *a**b+*y**c }),
		MultiplyAdd: eachRow(func(r row) {
			for i, a := range r.a() {
				r.y()[i] += a * r.b(r.Count)[i]
			}
		}),
		SigmoidGate: mapping(func(r row, i int, a float32) float32 {
			return float32(sigmoid(float64(a))) * r.b(r.Count)[i]
		}),
		Magnitude: eachRow(func(r row) { r.b(1)[0] = max(slices.Max(r.a()), -slices.Min(r.a()), 0) }),
		AddSquares: eachRow(func(r row) {
			y, factor := r.y(), r.b(1)[0]
			for i, a := range r.a() {
				scaled := a * factor
				y[i] += float32(scaled * scaled)
			}
		}),
		Delta:        portableDelta,
		DeltaColumns: Block,
		finish: finishers{
			None:     portableFinish(func(x float64) float64 { return x }),
			ReLU:     portableFinish(func(x float64) float64 { return max(x, 0) }),
			GELU:     portableFinish(gated(func(x float64) float64 { return math.Erfc(-x/math.Sqrt2) / 2 })),
			GELUTanh: portableFinish(gated(tanhGate)),
			SiLU:     portableFinish(gated(sigmoid)),
			Sigmoid:  portableFinish(sigmoid),
			Tanh:     portableFinish(math.Tanh),
			LeakyReLU: func(f *finishing) {
				f.apply(func(x float64) float64 { return max(x, 0) + float64(f.Slope)*min(x, 0) })
			},
		},
	},
	&Movers{
		TransposeWords: portableTranspose,
		widenBF16:      portableWiden(view.WidenBF16), narrowBF16: portableNarrow(view.NarrowBF16),
		widenF16: portableWiden(view.WidenF16), narrowF16: portableNarrow(view.NarrowF16),
	},
}

// A row is one of those that the arguments describe.
type row struct {
	*Args
	index int
}

func (r row) y() []float32      { return mem.Slice[float32](r.Y.Add(r.index*r.YStride), r.Count) }
func (r row) a() []float32      { return mem.Slice[float32](r.A.Add(r.index*r.AStride), r.Count) }
func (r row) b(n int) []float32 { return mem.Slice[float32](r.B.Add(r.index*r.BStride), n) }
func (r row) c(n int) []float32 { return mem.Slice[float32](r.C.Add(r.index*r.CStride), n) }

func eachRow(body func(row)) func(*Args) {
	return func(args *Args) {
		for i := range args.Rows {
			body(row{args, i})
		}
	}
}

// mapping returns a routine that makes each value of Y from the ith of A.
func mapping(value func(r row, i int, a float32) float32) func(*Args) {
	return eachRow(func(r row) {
		y := r.y()
		for i, a := range r.a() {
			y[i] = value(r, i, a)
		}
	})
}

func eachValue(body func(args *Args, y, a, b, c *float32)) func(*Args) {
	return eachRow(func(r row) {
		y, a, b, c := r.y(), r.a(), r.b(r.Count), r.c(r.Count)
		for i := range y {
			body(r.Args, &y[i], &a[i], &b[i], &c[i])
		}
	})
}

func decay(v float32, args *Args) float32 { return float32(math.Exp2(float64(v) * float64(args.P[1]))) }

func (r row) largest() float32 { return max(slices.Max(r.a()), -math.MaxFloat32) }

func (r row) exponentiate(top float32) {
	y, sum := r.y(), 0.0
	for i, a := range r.a() {
		y[i] = decay(a-top, r.Args)
		sum += float64(y[i])
	}
	r.c(1)[0] = float32(sum)
}

func (r row) moments() (float32, float32) {
	var sum, squares float64
	for _, a := range r.a() {
		deviation := float64(a - r.b(1)[0])
		sum, squares = sum+deviation, squares+deviation*deviation
	}
	return float32(sum), float32(squares)
}

func sigmoid(x float64) float64 { return 1 / (1 + math.Exp(-x)) }

func tanhGate(x float64) float64 { return sigmoid(2 * math.Sqrt(2/math.Pi) * (x + 0.044715*x*x*x)) }

// gated returns x·gate(x), with the limit 0 at −∞.
func gated(gate func(float64) float64) func(float64) float64 {
	return func(x float64) float64 { return max(x, -math.MaxFloat32) * gate(x) }
}

func portableFinish(activation func(float64) float64) func(*finishing) {
	return func(f *finishing) { f.apply(activation) }
}

func (f *finishing) apply(activation func(float64) float64) {
	for row := range f.Rows {
		y := mem.Slice[float32](f.Y.Add(row*f.YStride), f.Cols)
		for col, sum := range mem.Slice[float32](f.Sums.Add(row*f.SumsStride), f.Cols) {
			if f.Accumulate {
				sum += y[col]
			}
			y[col] = float32(activation(float64(sum)))
		}
	}
}

func portableWiden(widen func(uint16) float32) func(*run) {
	return func(r *run) {
		dst := mem.Slice[float32](r.dst, r.count)
		for i, half := range mem.Slice[uint16](r.src, r.count) {
			dst[i] = widen(half)
		}
	}
}

func portableNarrow(narrow func(float32) uint16) func(*run) {
	return func(r *run) {
		dst := mem.Slice[uint16](r.dst, r.count)
		for i, value := range mem.Slice[float32](r.src, r.count) {
			dst[i] = narrow(value)
		}
	}
}

func portableTranspose(s *Strip) {
	for row := range StripRows {
		for i, word := range mem.Slice[uint32](s.Src.Add(row*s.SrcStride), s.Words) {
			*mem.At[uint32](s.Dst.Add(i/StripRows*s.TurnStride + i%StripRows*s.ChunkStride + 4*row)) = word
		}
	}
}
