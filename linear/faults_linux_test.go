package linear_test

import (
	"bufio"
	"errors"
	"fmt"
	"math"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"runtime/debug"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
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

func TestFullDiskLeavesTheOldFile(t *testing.T) {
	if !testkit.InChild(t) {
		return
	}
	dir := t.TempDir()
	path := filepath.Join(dir, "layers")
	old := smallFile(t, path, 1)
	require.NoError(t, unix.Setrlimit(unix.RLIMIT_FSIZE, &unix.Rlimit{Cur: 1 << 18, Max: 1 << 18}))
	require.ErrorIs(t, linear.Save(path, map[string]*linear.Layer{"big": newLayer(t, 512, 512, linear.Options{})}, nil), unix.EFBIG)
	content, err := os.ReadFile(path)
	require.NoError(t, err)
	assert.Equal(t, old, content)
	entries, err := os.ReadDir(dir)
	require.NoError(t, err)
	assert.Len(t, entries, 1)
}

func TestKillDuringSaveLeavesAWholeFile(t *testing.T) {
	if path := os.Getenv("SAVE_FOR_EVER"); path != "" {
		layers := map[string]*linear.Layer{"big": newLayer(t, 1024, 1024, linear.Options{})}
		for fmt.Println("saving"); ; {
			require.NoError(t, linear.Save(path, layers, nil))
		}
	}
	if testing.Short() {
		t.Skip("this starts processes, which -short leaves out")
	}
	path := filepath.Join(t.TempDir(), "layers")
	smallFile(t, path, 1)
	for _, delay := range []time.Duration{1, 3, 10, 30} {
		child := exec.CommandContext(t.Context(), os.Args[0], "-test.run=^"+t.Name()+"$", "-test.timeout=1m")
		child.Env = append(os.Environ(), "SAVE_FOR_EVER="+path)
		out, err := child.StdoutPipe()
		require.NoError(t, errors.Join(err, child.Start()))
		_, err = bufio.NewReader(out).ReadString('\n')
		time.Sleep(delay * time.Millisecond)
		require.NoError(t, errors.Join(err, child.Process.Kill()))
		require.ErrorContains(t, child.Wait(), "killed")
		_, err = use(path)
		require.NoError(t, err)
	}
	smallFile(t, path, 1)
	entries, err := os.ReadDir(filepath.Dir(path))
	require.NoError(t, err)
	assert.Len(t, entries, 1, "the next Save removes what the killed ones left")
}

func TestMappedLayerTakesNoPrivateMemory(t *testing.T) {
	if testing.Short() || testkit.Race {
		t.Skip("this measures memory, which neither emulators nor the race detector allow")
	}
	path, opts := filepath.Join(t.TempDir(), "layers"), linear.Options{Backend: linear.Fallback}
	require.NoError(t, linear.Save(path, map[string]*linear.Layer{"big": newLayer(t, 4096, 4096, opts)}, nil))
	debug.FreeOSMemory()
	before := testkit.PrivateBytes(t)
	file, err := linear.Open(path)
	require.NoError(t, err)
	defer file.Close()
	layer, err := file.Layer("big", &opts)
	require.NoError(t, err)
	mappings, err := os.ReadFile("/proc/self/maps")
	require.NoError(t, err)
	assert.Regexp(t, `r--p .*`+regexp.QuoteMeta(path), string(mappings), "some file systems refuse a shared mapping")
	_, err = sumOfInputs(layer)
	assert.Less(t, testkit.PrivateBytes(t)-before, int(layer.Info().PackedBytes/20))
	require.NoError(t, errors.Join(err, layer.Close(), os.Truncate(path, 1<<20)))

	_, err = file.Layer("big", &opts)
	require.ErrorContains(t, err, "cut short")
}
