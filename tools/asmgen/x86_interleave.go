package main

import (
	"bytes"
	"slices"
	"strings"
)

// A long chain of instructions that each wait for the last fills the scheduler, and leaves the pipes idle.
// So several copies of such a chain take turns, each on its own vector.

const mostCopies = 4

// A renaming gives a copy registers of its own, as it first names them. A nil one changes nothing.
type renaming struct {
	kept []int // which all copies share
	own  map[int]int
	next int
}

func (r *renaming) of(register int) int {
	if r == nil || slices.Contains(r.kept, register) {
		return register
	}
	if _, known := r.own[register]; !known {
		for slices.Contains(r.kept, r.next) {
			r.next++
		}
		r.own[register] = r.next
		r.next++
	}
	return r.own[register]
}

// record returns the lines of one copy of a body, which has no labels.
func (x x86) record(r *renaming, body func()) []string {
	written := x.text
	x.text = bytes.Buffer{}
	r.own = map[int]int{}
	x.renaming = r
	body()
	lines := slices.Collect(strings.Lines(x.text.String()))
	x.renaming = nil
	x.text = written
	return lines
}

// copiesThatFit returns a power of two.
func (x x86) copiesThatFit(kept []int, body func(nth int)) int {
	r := &renaming{kept: kept}
	x.record(r, func() { body(0) })
	copies := mostCopies
	for copies*len(r.own) > x.registers-len(kept) {
		copies /= 2
	}
	return copies
}

func (x x86) interleave(copies int, kept []int, body func(nth int)) {
	r := &renaming{kept: kept}
	var all [][]string
	for nth := range copies {
		all = append(all, x.record(r, func() { body(nth) }))
	}
	for line := range all[0] {
		for _, lines := range all {
			x.text.WriteString(lines[line])
		}
	}
}
