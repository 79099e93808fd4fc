package main

import "fmt"

// These make each instruction set a loopUnit.

var x86General = [...]string{1: "AX", "BX", "CX", "DX", "SI", "R8", "R9", "R10", "R11", "R12", "R13", "R14"}

func (x x86) begin() { x.arguments("") }

func (x x86) end() { x.leave() }

func (x x86) field(r int, name string) { x.ins("MOVQ %s(DI), %s", name, x86General[r]) }

func (x x86) move(d, a int) { x.ins("MOVQ %s, %s", x86General[a], x86General[d]) }

func (x x86) add(d, a, b int) {
	x.ins("LEAQ (%s)(%s*1), %s", x86General[a], x86General[b], x86General[d])
}

func (x x86) advance(r, bytes int) { x.ins("ADDQ $%d, %s", bytes, x86General[r]) }

func (x x86) repeat(r int, label string) {
	x.ins("DECQ %s", x86General[r])
	x.ins("JNE %s", label)
}

func (x x86) loadVector(d, r, offset int) { x.ins("VMOVUPS %d(%s), %s", offset, x86General[r], x.v(d)) }

func (x x86) storeVector(r, offset, v int) {
	x.ins("VMOVUPS %s, %d(%s)", x.v(v), offset, x86General[r])
}

func (x x86) loadValue(d, r int) { x.ins("VBROADCASTSS (%s), %s", x86General[r], x.v(d)) }

func (x x86) loadWord(d, r, offset int) {
	x.ins("MOVQ %d(%s), %s", offset, x86General[r], x86General[d])
}

func (x x86) skipIfZero(r int, label string) {
	x.ins("TESTQ %s, %[1]s", x86General[r])
	x.ins("JEQ %s", label)
}

func (x x86) prefetchLine(r, offset int) { x.ins("PREFETCHT0 %d(%s)", offset, x86General[r]) }

func (x x86) loadWidened(d, r, offset int, from weights) {
	x.loadAsFloats(d, fmt.Sprintf("%d(%s)", offset, x86General[r]), from)
}

func (n neon) begin() {
	n.enter()
	n.findConstants()
}

func (n neon) end() { n.ins("RET") }

func (n neon) repeat(r int, label string) {
	n.countDown(r, 1)
	n.ins("BNE %s", label)
}

func (n neon) loadVector(d, r, offset int) { n.access(loadQ, d, r, offset) }

func (n neon) storeVector(r, offset, v int) { n.access(storeQ, v, r, offset) }

func (n neon) loadValue(d, r int) { n.two(loadAllLanes, d, r) }

func (n neon) loadWord(d, r, offset int) { n.ins("MOVD %d(R%d), R%d", offset, r, d) }

func (n neon) skipIfZero(r int, label string) { n.ins("CBZ R%d, %s", r, label) }

func (n neon) prefetchLine(r, offset int) { n.prefetch(1, r, offset) }

func (n neon) loadWidened(d, r, offset int, from weights) {
	switch from {
	case weightsF32:
		n.loadVector(d, r, offset)
	case weightsF16:
		n.access(loadD, d, r, offset)
		n.two(fcvtl, d, d)
	default:
		n.access(loadD, d, r, offset)
		n.two(shll, d, d)
	}
}
