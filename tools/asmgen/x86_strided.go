package main

import (
	"fmt"

	"github.com/packmul/packmul/internal/engine/tuning"
)

// The tiles here read weights that are not packed. Their general registers:
//
//	SI, R9  rows 0 and 3 of x    R8   x's row stride    CX   steps left    R11  panels left
//	BX      the weights          R10  their row stride  R13  their panel   R12  its sums

// eachPanel writes the loop over panels, around one that goes through k.
func (t x86Tile) eachPanel(panelStride string, throughK func()) {
	x := t.x
	sums := func(move string) {
		x.ins("MOVQ R12, AX")
		for row := range t.rows {
			for column := range t.across() {
				x.ins(move, x.v(t.sum(row, column)), column*x.vectorBytes())
			}
			x.ins("ADDQ Strided_OutStride(DI), AX")
		}
	}
	x.arguments("Strided", "XStride", "R8", "WStride", "R10", "panels", "R11", "out", "R12", "w", "R13")
	x.label("panel")
	x.ins("CMPB Strided_Continues(DI), $0")
	x.ins("JNE continues")
	for sum := range t.rows * t.across() {
		x.zero(sum)
	}
	x.ins("JMP begin")
	x.label("continues")
	sums("VMOVUPS %[2]d(AX), %[1]s")
	x.label("begin")
	x.ins("MOVQ Strided_X(DI), SI")
	if t.rows > 3 {
		x.ins("LEAQ (R8)(R8*2), R9")
		x.ins("ADDQ SI, R9")
	}
	x.ins("MOVQ R13, BX")
	x.ins("MOVQ Strided_Steps(DI), CX")
	throughK()
	sums("VMOVUPS %[1]s, %[2]d(AX)")
	x.ins("ADDQ $%d, R12", 4*t.panelWidth())
	x.ins("ADDQ %s, R13", panelStride)
	x.ins("DECQ R11")
	x.ins("JNE panel")
	x.leave()
}

// strided writes a tile on a row-major [K, N] matrix.
//
//	DX  the prefetch cursor    R14, R15  one and three times the distance between its runs
func (x x86) strided(shape tile) {
	const unroll = 4
	t := x86Tile{x, shape}
	prefetches := t.rows <= tuning.StridedPrefetchRows
	t.eachPanel(fmt.Sprint("$", t.stepBytes()), func() {
		if prefetches {
			x.ins("MOVQ Strided_cursor(DI), DX")
			x.ins("MOVQ Strided_runStride(DI), R14")
			x.ins("LEAQ (R14)(R14*2), R15")
		}
		x.ins("SUBQ $%d, CX", unroll)
		x.ins("JLT tail")
		x.ins("PCALIGN $32")
		x.label("loop")
		for k := range unroll {
			if prefetches {
				t.prefetchRun(k)
			}
			t.stridedStep(k)
		}
		if prefetches {
			x.ins("ADDQ Strided_turnStep(DI), DX")
		}
		t.advanceX(unroll)
		x.ins("SUBQ $%d, CX", unroll)
		x.ins("JGE loop")
		x.label("tail")
		x.ins("ADDQ $%d, CX", unroll)
		x.ins("JEQ store")
		x.label("step")
		t.stridedStep(0)
		t.advanceX(1)
		x.ins("DECQ CX")
		x.ins("JNE step")
		x.label("store")
		if prefetches {
			x.ins("MOVQ Strided_panelStep(DI), DX")
			x.ins("ADDQ DX, Strided_cursor(DI)")
		}
	})
}

// prefetchRun fetches as much as a step reads, in one of the four runs.
func (t x86Tile) prefetchRun(run int) {
	index := [...]string{"", "(R14*1)", "(R14*2)", "(R15*1)"}[run]
	for offset := 0; offset < t.stepBytes(); offset += cacheLine {
		t.x.ins("PREFETCHT1 %d(DX)%s", offset, index) // on Zen 4, a third faster from memory than PREFETCHT0
	}
}

func (t x86Tile) stridedStep(k int) {
	x := t.x
	t.multiplyStep(k, t.rows < t.across(), func(d, column int) {
		address := fmt.Sprintf("%d(BX)", column*t.lanes*t.weights.size)
		x.loadAsFloats(d, address, t.weights)
	})
	x.ins("ADDQ R10, BX")
}

// transposing writes a tile on a row-major [N, K] matrix, which it transposes in registers, so that each output
// is still one chain. AX and R15 are rows 0 and 4 of eight outputs, and R14 is three row strides.
func (x x86) transposing(rows int) {
	t := x86Tile{x, tile{target: x.target, weights: weightsF32, rows: rows, panels: 1, vectors: transposingWidth / x.lanes}}
	t.eachPanel("DX", func() {
		x.ins("LEAQ (R10)(R10*2), R14")
		x.ins("MOVQ Strided_Ahead(DI), DX")
		x.label("loop")
		x.ins("MOVQ BX, AX")
		for column := range t.across() {
			x.ins("LEAQ (AX)(R10*4), R15")
			for k := 0; k < transposingDepth; k += 4 {
				t.transposingSteps(column, k)
			}
			for _, base := range []string{"AX", "R15"} {
				x.ins("ADDQ DX, %s", base)
				for output := range 4 {
					x.ins("PREFETCHT1 %s", inOutput(output, 0, base))
				}
			}
			x.ins("LEAQ (BX)(R10*8), AX")
		}
		t.advanceX(transposingDepth)
		x.ins("ADDQ $%d, BX", 4*transposingDepth)
		x.ins("SUBQ $%d, CX", transposingDepth)
		x.ins("JGT loop")
		x.ins("IMUL3Q $%d, R10, DX", transposingWidth)
	})
}

func inOutput(output, offset int, base string) string {
	return fmt.Sprintf("%d(%s)%s", offset, base, [...]string{"", "(R10*1)", "(R10*2)", "(R14*1)"}[output])
}

// transposingSteps multiplies four values of k for eight outputs.
func (t x86Tile) transposingSteps(column, k int) {
	x, raw, paired := t.x, t.operand(0), t.operand(4)
	x.loadQuarters(raw, paired, func(output int) string { return inOutput(output%4, 4*k, [...]string{"AX", "R15"}[output/4]) })
	for step := range 4 {
		x.pickWord(raw, paired, step)
		for row := range t.rows {
			t.broadcast(raw+1, row, k+step)
			x.op(opMulAdd, t.sum(row, column), raw, raw+1)
		}
	}
}
