package conformance

import (
	"errors"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/klauspost/cpuid/v2"
	"github.com/stretchr/testify/require"

	"github.com/packmul/packmul/acl"
	"github.com/packmul/packmul/internal/engine/arithmetic"
	"github.com/packmul/packmul/internal/engine/isa"
	"github.com/packmul/packmul/internal/engine/kernel"
	"github.com/packmul/packmul/internal/memory/view"
	"github.com/packmul/packmul/internal/testing/testkit"
	"github.com/packmul/packmul/linear"
	"github.com/packmul/packmul/tensor"
)

// A subject is one way of computing a layer.
type subject struct {
	name     string
	backend  linear.Backend
	isa      string
	exactISA string // which runs in float32
	math     arithmetic.Arithmetic
	int16Set *kernel.Set // or nil
	compact  bool        // whenever the values allow it, however small the layer
}

// sameBits reports whether the subject promises rows that depend on neither M nor threads.
func (s subject) sameBits() bool { return s.backend == linear.Fallback && s.isa != "portable" }

func (s subject) isBF16() bool { return s.math == arithmetic.BFloat16 }

// exact returns the subject in float32.
func (s subject) exact() subject {
	s.isa, s.math = s.exactISA, arithmetic.Float32
	return s
}

// subjects lists what this CPU and build can run. PACKMUL_ISA and PACKMUL_BACKEND narrow the list.
func subjects(t *testing.T) []subject {
	var list []subject
	onlyISA, onlyBackend := os.Getenv(isa.Variable), os.Getenv("PACKMUL_BACKEND")
	for _, level := range isa.Available() {
		if onlyBackend == "onednn" || onlyISA != "" && onlyISA != level.String() {
			continue
		}
		s := subject{name: level.String(), backend: linear.Fallback, isa: level.String(), exactISA: level.Base().String()}
		if level != level.Base() {
			s.math = arithmetic.BFloat16
		}
		own, _ := kernel.For(s.math, level)
		list = append(list, s.withItsPackings(own)...)
		for _, set := range kernel.Sets() {
			isOwn := set.Level == level || onlyISA != "" && set.Level == level.Base()
			if set.Arithmetic == arithmetic.Int16 && isOwn && set.HasItsFeatures() && kernel.Int16Gains(level) {
				s.name, s.isa, s.math, s.int16Set = set.Name(), s.exactISA, set.Arithmetic, set
				list = append(list, s.withItsPackings(set)...)
			}
		}
	}
	probe, err := linear.New(tensor.New(tensor.Float32, 8, 8), nil, &linear.Options{Backend: linear.OneDNN, BF16Math: true})
	if !errors.Is(err, linear.ErrUnsupported) && onlyBackend != "fallback" {
		require.NoError(t, err)
		// x86 oneDNN may be capped below bfloat16, and on AMX an old one is given bfloat16 x at only some depths.
		mayStayExact := isa.Native() == isa.AMX || os.Getenv("ONEDNN_MAX_CPU_ISA") != ""
		staysExact := mayStayExact && !strings.Contains(probe.Info().Reason, "bfloat16 x")
		require.NoError(t, probe.Close())
		list = append(list, subject{name: "onednn", backend: linear.OneDNN})
		if isa.Native() != isa.Native().Base() && !staysExact {
			list = append(list, subject{name: "onednn-bf16", backend: linear.OneDNN, math: arithmetic.BFloat16})
		}
	}
	require.NotEmpty(t, list, "oneDNN: %v", err)
	return list
}

func (s subject) withItsPackings(set *kernel.Set) []subject {
	if set.Choose(view.BFloat16, 1, true) == nil {
		return []subject{s}
	}
	compact := s
	compact.name, compact.compact = s.name+"-compact", true
	return []subject{s, compact}
}

func forEachSubject(t *testing.T, test func(*testing.T, subject)) {
	forSubjectsThat(t, func(subject) bool { return true }, test)
}

func forSubjectsThat(t *testing.T, fits func(subject) bool, test func(*testing.T, subject)) {
	list := slices.DeleteFunc(subjects(t), func(s subject) bool { return !fits(s) })
	if len(list) == 0 {
		t.Skip("this concerns none of the kernels that are under test")
	}
	for _, s := range list {
		t.Run(s.name, func(t *testing.T) {
			t.Setenv(isa.Variable, s.isa)
			if s.compact {
				testkit.CompactEveryLayer(t)
			}
			if s.isInt16() {
				testkit.PreferInt16Set(t, s.int16Set)
			}
			test(t, s)
		})
	}
}

// isPlain reports whether the subject packs as users' layers do.
func (s subject) isPlain() bool { return !s.compact }

// isInstructionSet reports whether the subject is one of those that matmul and nn have.
func (s subject) isInstructionSet() bool {
	return s.backend == linear.Fallback && !s.compact && s.math == arithmetic.Float32
}

// options adds what makes the subject run a layer.
func (s subject) options(opts linear.Options) *linear.Options {
	opts.Backend, opts.BF16Math, opts.Int16Math = s.backend, s.isBF16(), s.isInt16()
	return &opts
}

// newLayer makes a layer, and checks that the subject is what runs it.
func (s subject) newLayer(t *testing.T, weight tensor.Matrix, bias []float32, opts linear.Options) *linear.Layer {
	t.Helper()
	layer, err := linear.New(weight, bias, s.options(opts))
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, layer.Close()) })

	info := layer.Info()
	require.Equal(t, s.backend, info.Backend)
	if s.backend == linear.Fallback {
		name := s.isa
		if s.isInt16() && weight.Rows()*weight.Cols() > 0 {
			name = s.int16Set.Name()
		}
		require.Equal(t, name, info.Kernel)
		if s.compact && !opts.PlainPacking && weight.DType() == tensor.BFloat16 && weight.Rows()*weight.Cols() > 0 {
			require.True(t, info.Compact, info.Reason)
		}
	} else if acl.Supported() && weight.Rows()*weight.Cols() > 0 {
		require.Contains(t, info.Kernel, "acl")
		require.Equal(t, s.isBF16() && cpuid.CPU.Has(cpuid.BF16), strings.Contains(info.Reason, "bfloat16 x"), info.Reason)
	}
	return layer
}

// scaled returns full, or cut under -short.
func scaled[T int | []int](full, cut T) T {
	if testing.Short() {
		return cut
	}
	return full
}
