package main

import "fmt"

// Rows are shared out evenly, so a tile that serves only beside others is never lower than these.
const (
	minWideningRows = 4
	minSparseRows   = 5
)

type arithmetic interface {
	tile(t tile)
	finish(activation func(vectorUnit))
}

func writeArithmetic(f *file, isa arithmetic, on target, kinds ...weights) {
	written := map[string]bool{}
	write := func(t tile) string {
		name := t.routineName()
		if !written[name] {
			written[name] = true
			f.routine(name, "Tile")
			isa.tile(t)
		}
		return name
	}
	f.table("var %sArithmetic = arithmetic{\nlanes: %d,\nstreams: %d,\nwidths: []tileSet{", on.name, on.lanes, on.streams)
	for _, vectors := range on.widths {
		f.table("{\npanelWidth: %d,", on.lanes*vectors)
		for _, kind := range kinds {
			f.table("tiles%s: Tiles{", kind.name)
			for rows := 1; rows <= maxRows; rows++ {
				f.table("%d: {%s},", rows, routines(tile{on, kind, rows, 1, vectors, plain}, write))
			}
			f.table("},")
		}
		f.table("},")
	}
	f.table("},")
	f.table("finish: finishers{")
	for _, a := range activations {
		name := fmt.Sprintf("finish%s_%s", a.name, on.name)
		f.routine(name, "Finish")
		isa.finish(a.apply)
		f.table("%s: %s,", a.name, name)
	}
	f.table("},\n}\n")
}

// routines writes a plain tile and its variants, and returns the fields of their kernel.Routines.
func routines(t tile, write func(tile) string) string {
	as := func(role role, kind weights) string {
		variant := t
		variant.role, variant.weights = role, kind
		return write(variant)
	}
	fields := "One: " + write(t)
	widest := t.vectors == t.widths[0] // a layer has one narrower panel at most
	if wide := t; widest && t.widePanels[t.rows] > 1 {
		wide.panels = t.widePanels[t.rows]
		fields += fmt.Sprintf(", Wide: %s, WidePanels: %d", write(wide), wide.panels)
	}
	switch {
	case t.streams == 1:
	case widest && 4*t.panelWidth() > cacheLine:
		fields += ", Streaming: " + as(streaming, t.weights)
	default: // the plain tile prefetches all of a one-line panel
		fields += ", Streaming: " + write(t)
	}
	switch {
	case t.weights.size == 2 && t.rows >= minWideningRows:
		fields += fmt.Sprintf(", Widening: %s, Widened: %s", as(widening, t.weights), as(plain, weightsWidened))
	case t.streams > 1 && t.rows >= minSparseRows:
		fields += ", Sparse: " + as(sparse, t.weights)
	}
	return fields
}

type mover interface {
	transpose(splitPairs bool)
	widen(from weights)
	narrow(to weights)
}

func writeMovers(f *file, isa mover, on target) {
	f.table("var %sMovers = movers{", on.name)
	begin := func(field, argument string) {
		name := field + "_" + on.name
		f.routine(name, argument)
		f.table("%s: %s,", field, name)
	}
	begin("transposeWords", "strip")
	isa.transpose(false)
	begin("transposeHalves", "strip")
	isa.transpose(true)
	for _, kind := range []weights{weightsBF16, weightsF16} {
		begin("widen"+kind.name, "run")
		isa.widen(kind)
		begin("narrow"+kind.name, "run")
		isa.narrow(kind)
	}
	f.table("}")
}
