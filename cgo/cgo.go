//go:build acl && !noacl && linux

package cgo

/*
#cgo CXXFLAGS: -std=c++17 -fopenmp
#cgo LDFLAGS: -ldnnl -fopenmp
#cgo noescape pm_matmul_run
#cgo nocallback pm_matmul_run
#include "bridge.h"
*/
import "C"

import (
	"fmt"
	"strings"
	"sync"
	"unsafe"

	"github.com/packmul/packmul/internal/backend/dnnl"
	"github.com/packmul/packmul/internal/backend/packed"
	"github.com/packmul/packmul/internal/memory/mem"
	"github.com/packmul/packmul/internal/memory/view"
)

// HasACL reports whether ACL is linked. Reading it runs no C, which may need a newer CPU than this one.
const HasACL = C.PM_HAS_ACL != 0

type started struct {
	versions string
	err      error
}

var start = sync.OnceValue(func() started {
	var onednn, acl, message C.pm_text
	status := C.pm_start(&onednn, &acl, &message)
	versions := "oneDNN " + text(&onednn)
	if build, ok := strings.CutPrefix(text(&acl), "arm_compute_version="); ok {
		version, _, _ := strings.Cut(build, " ")
		versions += " with ACL " + version
	}
	return started{versions, asError(status, &message)}
})

// Start wraps pm_start, once, and returns the libraries' versions. It comes before any other call.
func Start() (versions string, err error) { return start().versions, start().err }

// NewMatmul wraps pm_matmul_create.
func NewMatmul(s dnnl.Shape) (*dnnl.Matmul, error) {
	shape := C.pm_shape{
		m: C.int64_t(s.M), n: C.int64_t(s.N), k: C.int64_t(s.K),
		input: C.int(s.Input), weights: C.int(s.Weights), sum: flag(s.Sum), threads: C.int(s.Threads),
		has_preferred: flag(dnnl.HasPreferred()),
	}
	var info C.pm_matmul_info
	var message C.pm_text
	if err := asError(C.pm_matmul_create(shape, layoutChars(s.Layout), &info, &message), &message); err != nil {
		return nil, err
	}
	blocking := dnnl.Blocking{Strides: [2]int{int(info.strides[0]), int(info.strides[1])}}
	for i := range info.blocks {
		blocking.Blocks = append(blocking.Blocks, dnnl.Block{Size: int(info.block_sizes[i]), Dimension: int(info.block_dimensions[i])})
	}
	return &dnnl.Matmul{
		Blocking: blocking,
		Handle:   uintptr(info.handle),
		Impl:     text(&info.impl),
		// The serialized layout will not do for comparing: it holds unused bytes.
		Format:       packed.Format{ID: fmt.Sprint(info.padded, blocking), Bytes: int(info.weights_bytes)},
		Layout:       layoutOf(&info),
		ScratchBytes: int(info.scratch_bytes),
	}, nil
}

// Run wraps pm_matmul_run.
func Run(m *dnnl.Matmul, team dnnl.Team, o *dnnl.Operands) error {
	var message C.pm_text
	cTeam, pins := teamOf(team)
	status := C.pm_matmul_run(C.uintptr_t(m.Handle), cTeam, pins, chars(o.Y), chars(o.X), chars(o.Weights), chars(o.Scratch),
		(*C.float)(mem.Start(o.Bias).Raw()), flag(o.KeepY), &message)
	return asError(status, &message)
}

// Free wraps pm_matmul_destroy.
func Free(m *dnnl.Matmul) { C.pm_matmul_destroy(C.uintptr_t(m.Handle)) }

// PlainLayout wraps pm_plain_layout, for [out, in] weights whose elements do not overlap.
func PlainLayout(weights view.Matrix) (dnnl.Layout, error) {
	rowStride, colStride := weights.Strides()
	if weights.HasDenseRows(weights.DType()) {
		rowStride, colStride = max(rowStride, weights.Cols()), 1
	}
	var info C.pm_matmul_info
	var message C.pm_text
	status := C.pm_plain_layout(C.int64_t(weights.Rows()), C.int64_t(weights.Cols()), C.int64_t(rowStride), C.int64_t(colStride),
		C.int(weights.DType()), &info, &message)
	return layoutOf(&info), asError(status, &message)
}

// Reorder wraps pm_reorder.
func Reorder(team dnnl.Team, dstLayout dnnl.Layout, dst mem.Ptr, srcLayout dnnl.Layout, src mem.Ptr) error {
	var message C.pm_text
	cTeam, pins := teamOf(team)
	return asError(C.pm_reorder(cTeam, pins, layoutChars(dstLayout), chars(dst), layoutChars(srcLayout), chars(src), &message), &message)
}

func asError(status C.int, message *C.pm_text) error {
	switch status {
	case 0:
		return nil
	case C.PM_UNIMPLEMENTED:
		return fmt.Errorf("onednn: %w (%s)", dnnl.ErrUnimplemented, text(message))
	}
	return fmt.Errorf("onednn: %s", text(message))
}

// text copies t, so that t can stay on the stack.
func text(t *C.pm_text) string {
	b := make([]byte, 0, len(t.text))
	for _, c := range t.text {
		if c == 0 {
			break
		}
		b = append(b, byte(c))
	}
	return string(b)
}

func chars(p mem.Ptr) *C.char { return (*C.char)(p.Raw()) }

// layoutChars copies the layout, since C reads it as an aligned struct.
func layoutChars(layout dnnl.Layout) *C.char {
	if layout == "" {
		return nil
	}
	b := mem.Aligned(len(layout))
	copy(b, layout)
	return chars(mem.Start(b))
}

func layoutOf(info *C.pm_matmul_info) dnnl.Layout {
	return dnnl.Layout(C.GoStringN(&info.layout[0], C.int(info.layout_bytes)))
}

// oneDNN runs only on 64-bit systems, where an int is an int64_t.
func teamOf(team dnnl.Team) (C.pm_team, *C.int64_t) {
	return C.pm_team{threads: C.int(team.Threads), pin_count: C.size_t(len(team.Pins))},
		(*C.int64_t)(unsafe.Pointer(unsafe.SliceData(team.Pins)))
}

func flag(b bool) C.int {
	if b {
		return 1
	}
	return 0
}
