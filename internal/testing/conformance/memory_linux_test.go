package conformance

import (
	"runtime/metrics"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"github.com/packmul/packmul/internal/testing/testkit"
	"github.com/packmul/packmul/linear"
	"github.com/packmul/packmul/tensor"
)

func TestAppendFailsQuicklyWhileMemoryIsShort(t *testing.T) {
	if testing.Short() || testkit.Race {
		t.Skip("this limits the address space, which neither emulators nor the race detector allow")
	}
	if !testkit.InChild(t, "GOGC=off") {
		return
	}
	cache, token := newCache(t, 4096, tensor.Float32), tensor.Strided(1, 8192, 0, 0, []float32{1})
	prompt := tensor.Strided(1<<16, 8192, 0, 0, []float32{1})
	require.NoError(t, cache.Append(token, token))
	held, limit := cache.Bytes(), uint64(testkit.VirtualBytes(t)+500<<20)
	require.NoError(t, unix.Setrlimit(unix.RLIMIT_AS, &unix.Rlimit{Cur: limit, Max: limit}))
	collections := func() uint64 {
		sample := []metrics.Sample{{Name: "/gc/cycles/forced:gc-cycles"}}
		metrics.Read(sample)
		return sample[0].Value.Uint64()
	}
	require.ErrorIs(t, cache.Append(prompt, prompt), linear.ErrUnsupported)
	before := collections()
	for range 10 {
		require.ErrorContains(t, cache.Append(prompt, prompt), "no memory")
	}
	assert.Equal(t, before, collections(), "only the first failure waits for the collector")
	assert.Equal(t, held, cache.Bytes())
	require.NoError(t, cache.Append(token, token))
}
