package linear_test

import (
	"math"
	"testing"

	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"github.com/packmul/packmul/internal/testing/testkit"
	"github.com/packmul/packmul/linear"
	"github.com/packmul/packmul/tensor"
)

func TestDroppedLayersMakeRoomForNewOnes(t *testing.T) {
	if testing.Short() || testkit.Race {
		t.Skip("this limits the address space, which neither emulators nor the race detector allow")
	}
	if !testkit.InChild(t, "GOGC=off") {
		return
	}
	w := tensor.Strided(4096, 4096, 0, 1, make([]float32, 4096))
	tensor.Data[float32](w.Slice(0, 1, 0, 1))[0] = math.Pi // no bfloat16
	newLayer(t, 512, 512, linear.Options{})
	limit := uint64(testkit.VirtualBytes(t) + 230<<20)
	require.NoError(t, unix.Setrlimit(unix.RLIMIT_AS, &unix.Rlimit{Cur: limit, Max: limit}))
	for range 12 {
		_, err := linear.New(w, nil, &linear.Options{Backend: linear.Fallback})
		require.NoError(t, err)
	}
}
