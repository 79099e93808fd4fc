package conformance

import (
	"errors"
	"os"
	"strings"
	"testing"

	"github.com/klauspost/cpuid/v2"
	"github.com/stretchr/testify/require"

	"github.com/packmul/packmul/acl"
	"github.com/packmul/packmul/internal/engine/kernel"
	"github.com/packmul/packmul/linear"
	"github.com/packmul/packmul/tensor"
)

// A subject is one way of computing a layer.
type subject struct {
	name     string
	backend  linear.Backend
	isa      string
	bf16Math bool
}

// sameBits reports whether the subject promises rows that depend on neither M nor threads.
func (s subject) sameBits() bool { return s.backend == linear.Fallback && s.isa != "portable" }

// subjects lists what this CPU and build can run. PACKMUL_ISA and PACKMUL_BACKEND narrow the list.
func subjects(t *testing.T) []subject {
	var list []subject
	onlyISA, onlyBackend := os.Getenv(kernel.Variable), os.Getenv("PACKMUL_BACKEND")
	for _, isa := range kernel.Available() {
		if onlyBackend != "onednn" && (onlyISA == "" || onlyISA == isa.Name) {
			list = append(list, subject{isa.Name, linear.Fallback, isa.Name, strings.HasSuffix(isa.Name, "bf16")})
		}
	}
	probe, err := linear.New(tensor.New(tensor.Float32, 8, 8), nil, &linear.Options{Backend: linear.OneDNN})
	if !errors.Is(err, linear.ErrUnsupported) && onlyBackend != "fallback" {
		require.NoError(t, err)
		require.NoError(t, probe.Close())
		list = append(list, subject{"onednn", linear.OneDNN, "", false})
		if strings.HasSuffix(kernel.Native().Name, "bf16") {
			list = append(list, subject{"onednn-bf16", linear.OneDNN, "", true})
		}
	}
	require.NotEmpty(t, list, "oneDNN: %v", err)
	return list
}

func forEachSubject(t *testing.T, test func(*testing.T, subject)) {
	for _, s := range subjects(t) {
		t.Run(s.name, func(t *testing.T) {
			t.Setenv(kernel.Variable, s.isa)
			test(t, s)
		})
	}
}

// newLayer makes a layer, and checks that the subject is what runs it.
func (s subject) newLayer(t *testing.T, weight tensor.Matrix, bias []float32, opts linear.Options) *linear.Layer {
	t.Helper()
	opts.Backend, opts.BF16Math = s.backend, s.bf16Math
	layer, err := linear.New(weight, bias, &opts)
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, layer.Close()) })

	info := layer.Info()
	require.Equal(t, s.backend, info.Backend)
	if s.backend == linear.Fallback {
		require.Equal(t, s.isa, info.Kernel)
	} else if acl.Supported() && weight.Rows()*weight.Cols() > 0 {
		require.Contains(t, info.Kernel, "acl")
		require.Equal(t, s.bf16Math && cpuid.CPU.Has(cpuid.BF16), strings.Contains(info.Reason, "bfloat16 x"), info.Reason)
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
