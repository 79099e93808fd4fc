package engine

import (
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/packmul/packmul/internal/engine/arithmetic"
	"github.com/packmul/packmul/internal/engine/isa"
	"github.com/packmul/packmul/internal/engine/kernel"
	"github.com/packmul/packmul/internal/engine/tuning"
	"github.com/packmul/packmul/internal/memory/view"
)

func planFor(set *kernel.Set, m, n, k, threads int) (p plan) {
	w, _ := NewOperand(set, view.Float32, n, k, threads, false)
	p.choose(&w, &problem{rows: m, threads: threads})
	return p
}

// exactSets include those that this CPU lacks, since planning runs no kernel.
func exactSets() []*kernel.Set {
	rounds := func(s *kernel.Set) bool { return s.Arithmetic != arithmetic.Float32 }
	return slices.DeleteFunc(slices.Clone(kernel.Sets()), rounds)
}

func TestPlanCoversYOnceInBoundedBlocks(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 1))
	size := func(most int) int { return 1 + random.IntN(1+random.IntN(1+random.IntN(most))) }
	for _, set := range kernel.Sets() {
		for range 300 {
			m, n, k, threads := size(2000), size(20000), size(20000), size(200)
			l := shapeOf(set, view.DType(random.IntN(3)), n, k)
			var p plan
			p.choose(l, &problem{rows: m, threads: threads, stagesX: random.IntN(2) == 0})
			panels := l.panels
			covered := make([]byte, m*panels)
			for task := range p.tasks() {
				b := p.block(task)
				require.True(t, b.rows > 0 && b.rows <= tuning.BlockRows && b.panel0 < b.panel1 && b.row0%l.gemm.RowUnit == 0, "%+v of %+v", b, p)
				_, s := tilesFor(l, b.rows)
				require.True(t, s.Span > 0 && s.Group > 0 && s.Stretch > 0 && s.Stretch%l.DepthUnit() == 0, "%+v", s)
				require.LessOrEqual(t, 4*b.rows*s.Span*l.Width, tuning.SumsBytes)
				for row := b.row0; row < b.row0+b.rows; row++ {
					for panel := b.panel0; panel < b.panel1; panel++ {
						covered[row*panels+panel]++
					}
				}
			}
			require.Equal(t, [2]byte{1, 1}, [2]byte{slices.Min(covered), slices.Max(covered)}, "%+v", p)
		}
	}
}

// simulate returns how fully workers of the given speeds are used. As in the pool,
// each starts on its own run of tasks, and then takes from the runs that follow.
// A task costs its area: this models the split, and knows nothing of caches.
func simulate(p plan, speeds []float64) float64 {
	workers := len(speeds)
	runStart := func(w int) int { return w*(p.tasks()/workers) + min(w, p.tasks()%workers) }
	next, clock := make([]int, workers), make([]float64, workers)
	for w := range next {
		next[w] = runStart(w)
	}
	var work, power float64
	for range p.tasks() {
		worker := slices.Index(clock, slices.Min(clock))
		for victim := worker; ; victim = (victim + 1) % workers {
			if next[victim] < runStart(victim+1) {
				b := p.block(next[victim])
				cost := float64(b.rows * (b.panel1 - b.panel0))
				next[victim], work, clock[worker] = next[victim]+1, work+cost, clock[worker]+cost/speeds[worker]
				break
			}
		}
	}
	for _, speed := range speeds {
		power += speed
	}
	return work / power / slices.Max(clock)
}

func TestSimulatedSplitFillsManyCoresAndSurvivesASlowOne(t *testing.T) {
	for _, set := range kernel.Sets() {
		for _, cores := range []int{2, 16, 48, 64} {
			for _, c := range [][3]int{
				{512, 4096, 4096}, {512, 14336, 4096}, {512, 4096, 14336}, {512, 3072, 768}, {8192, 768, 768}, {8192, 10, 4096},
				{64, 14336, 4096}, {1, 128256, 4096},
			} {
				p, speeds := planFor(set, c[0], c[1], c[2], cores), slices.Repeat([]float64{1}, cores)
				even := simulate(p, speeds)
				speeds[cores/2] = 0.5
				uneven := simulate(p, speeds)
				t.Logf("%s, %d cores, M×N×K = %v: %d tasks, %.2f used, %.2f with a slow core", set.Name(), cores, c, p.tasks(), even, uneven)
				require.GreaterOrEqual(t, even, 0.85)
				require.GreaterOrEqual(t, uneven, 0.75)
			}
		}
	}
}

func TestOneRowOfAThinLayerSpreadsOver64Cores(t *testing.T) {
	for _, set := range exactSets() {
		for _, layer := range [][2]int{{1024, 4096}, {4096, 4096}, {14336, 4096}, {4096, 14336}, {128256, 4096}} {
			for _, m := range []int{1, 8} {
				for _, cores := range []int{16, 64} {
					p := planFor(set, m, layer[0], layer[1], cores)
					used := simulate(p, slices.Repeat([]float64{1}, cores))
					require.GreaterOrEqual(t, used, 0.85, "%s, %d cores, %d rows by %v", set.Level, cores, m, layer)
				}
			}
		}
	}
}

func TestPanelsAreNarrowOnlyIfMostThreadsWouldIdle(t *testing.T) {
	set := kernel.Float32(isa.AVX512)
	if set == nil {
		t.Skip("only AVX-512 has panels of several widths")
	}
	for _, c := range []struct{ out, in, threads, width int }{
		{1024, 4096, 2, 64}, {1024, 4096, 48, 64}, {1024, 4096, 64, 16}, {2048, 8192, 64, 64}, {384, 1536, 64, 64},
	} {
		for _, compact := range []bool{false, true} {
			w, _ := NewOperand(set, view.BFloat16, c.out, c.in, c.threads, compact)
			require.Equal(t, c.width, w.Width, "%+v", c)
		}
	}
}

func TestTwoThreadsShareOneRowOfAnEncodersLayersEvenly(t *testing.T) {
	for _, set := range exactSets()[1:] {
		for _, layer := range [][2]int{{384, 384}, {384, 1536}, {1536, 384}, {768, 768}, {768, 3072}} {
			p := planFor(set, 1, layer[0], layer[1], 2)
			require.GreaterOrEqual(t, simulate(p, []float64{1, 1}), 0.85, "%s, %v", set.Level, layer)
		}
	}
}

// A worker that gets more than its share has some stolen, and with it the weights in its L2 cache.
func TestEveryRunOfPartsGetsItsShare(t *testing.T) {
	for total := 1; total <= 50; total++ {
		for parts := 1; parts <= total; parts++ {
			for part := range parts {
				_, end := cut{total: total, unit: 1, parts: parts}.bounds(part)
				require.Equal(t, (part+1)*total/parts, end)
			}
		}
	}
}

func TestTinyCallsStayOnOneThread(t *testing.T) {
	p := planFor(kernel.Float32(isa.Native()), 1, 128, 64, 64)
	require.Equal(t, 1, p.tasks())
}
