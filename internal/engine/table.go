package engine

import (
	"cmp"
	"math"
	"slices"

	"github.com/packmul/packmul/internal/engine/kernel"
	"github.com/packmul/packmul/internal/engine/tuning"
	"github.com/packmul/packmul/internal/memory/mem"
	"github.com/packmul/packmul/internal/memory/view"
)

// A Histogram counts bfloat16 values by the magnitude of their high byte, which is seven bits of the exponent.
type Histogram struct {
	counts [128]int
	total  int
}

// Sample counts short runs from all over a matrix of bfloat16, which touch few cache lines.
func (h *Histogram) Sample(m *view.Matrix) {
	const runs, length = 32, 32
	for run := range runs {
		row, first := run*13%runs*m.Rows()/runs, run*m.Cols()/runs
		for col := first; col < min(first+length, m.Cols()); col++ {
			h.counts[*mem.At[uint16](m.Ptr(row, col))>>8&0x7f]++
			h.total++
		}
	}
}

// A table holds each of tableMagnitudes with either sign. The encoder finds them in a window of tableWindow,
// whose lowest place stands for all below it, so one of those can be had too: zero, where weights are pruned.
const tableMagnitudes, tableWindow = kernel.TableBytes / 2, 16

// magnitudes returns the commonest magnitudes, and after them those that a sample is too small to show. floor is the window's lowest.
func (h *Histogram) magnitudes() (chosen [tableMagnitudes]int, floor int) {
	// The top is the highest magnitude that is more than a stray, or the next if the tail must go on into that.
	top, above := len(h.counts)-1, 0
	for ; top > 0 && (above+h.counts[top])*256 <= h.total; top-- {
		above += h.counts[top]
	}
	if above > 0 || h.counts[top]*tuning.TailShare > h.total {
		top = min(top+1, len(h.counts)-1)
	}
	floor = max(top+1-tableWindow, 0)
	low := slices.Index(h.counts[:], slices.Max(h.counts[:floor+1]))
	var room [tableWindow]int
	candidates := room[:0]
	for m := floor + tableWindow - 1; m > floor; m-- {
		candidates = append(candidates, m)
	}
	candidates = append(candidates, low)
	// One value proves little, and among equals the order keeps the window's upper end.
	worth := func(m int) int {
		if m == top {
			return math.MaxInt
		}
		return h.counts[m] / 2
	}
	slices.SortStableFunc(candidates, func(a, b int) int { return cmp.Compare(worth(b), worth(a)) })
	return [tableMagnitudes]int(candidates), floor
}

func (h *Histogram) chooseTable(c *kernel.Coding) {
	chosen, floor := h.magnitudes()
	clear(c.CodeOf[:])
	for code, magnitude := range chosen {
		c.Table[code], c.Table[code+tableMagnitudes] = byte(magnitude), byte(magnitude)|0x80
		c.CodeOf[max(magnitude-floor, 0)] = byte(code)
	}
	for i := range c.Floor {
		c.Floor[i] = byte(floor)
	}
}

// Missed returns how many of the values their best table lacks, and how many there are.
func (h *Histogram) Missed() (missed, total int) {
	chosen, _ := h.magnitudes()
	missed = h.total
	for _, magnitude := range chosen {
		missed -= h.counts[magnitude]
	}
	return missed, h.total
}
