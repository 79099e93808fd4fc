package conformance

import (
	"encoding/binary"
	"runtime"
	"testing"

	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"github.com/packmul/packmul/internal/engine/arithmetic"
	"github.com/packmul/packmul/internal/engine/isa"
	"github.com/packmul/packmul/internal/memory/mem"
	"github.com/packmul/packmul/internal/testing/testkit"
	"github.com/packmul/packmul/linear"
	"github.com/packmul/packmul/tensor"
)

// withSmallSignalStack runs f while a thread's signal stack is too small for AMX, as a C library's may be.
func withSmallSignalStack(t *testing.T, f func()) {
	const size, described = 8 << 10, 24 // a stack is described by its address, flags and size
	memory, err := mem.Map(size + 2*described)
	require.NoError(t, err)
	defer mem.Unmap(memory)
	small, usual := memory[size:], memory[size+described:]
	binary.LittleEndian.PutUint64(small, uint64(mem.Start(memory).Addr()))
	binary.LittleEndian.PutUint64(small[16:], size)
	swap := func(next, last []byte) {
		_, _, errno := unix.Syscall(unix.SYS_SIGALTSTACK, mem.Start(next).Addr(), mem.Start(last).Addr(), 0)
		require.Zero(t, errno, "Linux refuses a small stack once the process has AMX")
	}
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	// Go's handler could not run on it.
	var all, before unix.Sigset_t
	all.Val[0] = ^uint64(0)
	require.NoError(t, unix.PthreadSigmask(unix.SIG_BLOCK, &all, &before))
	swap(small, usual)
	f()
	swap(usual, small)
	require.NoError(t, unix.PthreadSigmask(unix.SIG_SETMASK, &before, nil))
}

func TestRefusedAMXStepsDown(t *testing.T) {
	if isa.Native() != isa.AMX {
		t.Skip("this CPU or build lacks AMX (scripts/test-avx512.sh emulates it)")
	}
	if !testkit.InChild(t, isa.Variable+"=amx") { // a permission cannot be given back
		return
	}
	r := seeded(7)
	p := problem{w: matrix(tensor.BFloat16, 70, 50, r.uniform), x: matrix(tensor.Float32, 20, 50, r.uniform)}
	y := tensor.New(tensor.Float32, 20, 70)
	exact := subject{backend: linear.Fallback, isa: "avx512"} // which must not ask
	exact.check(t, exact.newLayer(t, p.w, nil, linear.Options{}), y, p)

	next := subject{backend: linear.Fallback, isa: "avx512", math: arithmetic.BFloat16} // Intel's VDPBF16PS is slower than its FMAs
	var layer *linear.Layer
	withSmallSignalStack(t, func() { layer = next.newLayer(t, p.w, nil, linear.Options{}) })
	require.Contains(t, layer.Info().Reason, "amx is not used, as the system refused it")
	exact.check(t, layer, y, p)
}
