// Package testkit holds helpers for packmul's tests.
package testkit

import (
	"errors"
	"fmt"
	"math"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/packmul/packmul/internal/engine/isa"
	"github.com/packmul/packmul/internal/engine/kernel"
	"github.com/packmul/packmul/internal/engine/tuning"
	"github.com/packmul/packmul/internal/memory/view"
	"github.com/packmul/packmul/pool"
)

// NeedBF16Math skips a test unless the kernels follow that option.
func NeedBF16Math(t testing.TB) {
	level, err := isa.Selected()
	require.NoError(t, err)
	if level == level.Base() {
		t.Skip("this CPU does not multiply bfloat16; under qemu-aarch64 -cpu max it does")
	}
}

// Root returns the path of the checkout, from the folder of the test that is running.
func Root(t testing.TB) string {
	t.Helper()
	dir, err := os.Getwd()
	require.NoError(t, err)
	for !exists(filepath.Join(dir, "go.mod")) && dir != filepath.Dir(dir) {
		dir = filepath.Dir(dir)
	}
	return dir
}

// Shared returns the path of a file in the optional data folder beside the checkout.
// It skips the test if there is no such folder, but a file that the folder lacks is a failure.
func Shared(t testing.TB, name string) string {
	t.Helper()
	data := filepath.Join(Root(t), "..", "shared", "data")
	if !exists(data) {
		t.Skipf("the optional data ../shared/data/%s is not here", name)
	}
	path := filepath.Join(data, name)
	require.True(t, exists(path), "the optional data has no %s", name)
	return path
}

func exists(path string) bool {
	_, err := os.Stat(path)
	return err == nil
}

// Write puts content in a file of dir, and returns its path.
func Write(t testing.TB, dir, name string, content []byte) string {
	t.Helper()
	path := filepath.Join(dir, name)
	require.NoError(t, os.WriteFile(path, content, 0o600))
	return path
}

// Pool returns a pool that is closed when the test ends.
func Pool(t testing.TB, opts pool.Options) *pool.Pool {
	t.Helper()
	p, err := pool.New(opts)
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, p.Close()) })
	return p
}

// Threads returns the number of threads in the process.
func Threads(t testing.TB) int { return procValue(t, "self/status", "Threads:") }

// ResidentBytes returns the process's resident memory.
func ResidentBytes(t testing.TB) int { return procValue(t, "self/status", "VmRSS:") << 10 }

// PeakBytes returns the most resident memory that the process has had.
func PeakBytes(t testing.TB) int { return procValue(t, "self/status", "VmHWM:") << 10 }

// PrivateBytes returns the resident memory that no file backs.
func PrivateBytes(t testing.TB) int { return procValue(t, "self/status", "RssAnon:") << 10 }

// VirtualBytes returns the size of the process's address space.
func VirtualBytes(t testing.TB) int { return procValue(t, "self/status", "VmSize:") << 10 }

// ReadBytes returns how much the process has read from files so far.
func ReadBytes(t testing.TB) int { return procValue(t, "self/io", "rchar:") }

// AvailableBytes returns the memory that the system can still give.
func AvailableBytes(t testing.TB) int { return procValue(t, "meminfo", "MemAvailable:") << 10 }

func procValue(t testing.TB, file, key string) int {
	t.Helper()
	if runtime.GOOS != "linux" {
		t.Skip("this needs Linux's /proc")
	}
	content, err := os.ReadFile("/proc/" + file)
	require.NoError(t, err)
	_, rest, found := strings.Cut(string(content), key)
	require.True(t, found, key)
	value, err := strconv.Atoi(strings.Fields(rest)[0])
	require.NoError(t, err)
	return value
}

// Allocated returns the bytes that the process allocates on the Go heap while f runs.
func Allocated(f func()) int {
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	f()
	runtime.ReadMemStats(&after)
	return int(after.TotalAlloc - before.TotalAlloc)
}

// InChild reports whether this is a process of the test's own. If it is not, it
// runs the test in one, with these further variables, and checks that it passes.
func InChild(t *testing.T, variables ...string) bool {
	t.Helper()
	const marker = "PACKMUL_TEST_CHILD"
	if os.Getenv(marker) == t.Name() {
		return true
	}
	// Under an emulator, PACKMUL_TEST_EMULATOR holds its command.
	command := append(strings.Fields(os.Getenv("PACKMUL_TEST_EMULATOR")), os.Args[0], "-test.v", "-test.run=^"+t.Name()+"$")
	command = append(command, fmt.Sprint("-test.short=", testing.Short()))
	child := exec.CommandContext(t.Context(), command[0], command[1:]...)
	child.Env = append(append(os.Environ(), marker+"="+t.Name()), variables...)
	output, err := child.CombinedOutput()
	if errors.Is(err, syscall.ENOEXEC) {
		t.Skip("an emulated test cannot start itself again")
	}
	require.NoError(t, err, "%s", output)
	require.Contains(t, string(output), "--- PASS: "+t.Name())
	t.Logf("%s", output)
	return false
}

// RequireNoAllocation checks that a warm call succeeds, and allocates nothing.
func RequireNoAllocation(t *testing.T, call func() error) {
	t.Helper()
	if Race {
		t.Skip("the race detector makes sync.Pool drop what it holds")
	}
	// The count is the whole process's, and a worker may only now be starting, or taking its first scratch.
	var err error
	allocations := 1.0
	for attempt := 0; attempt < 3 && allocations > 0; attempt++ {
		allocations = testing.AllocsPerRun(20, func() { err = call() })
	}
	require.NoError(t, err)
	require.Zero(t, allocations)
}

// ResetPeak starts PeakBytes again from the memory that is resident now, and returns that.
func ResetPeak(t testing.TB) int {
	const resetPeak = "5"
	if err := os.WriteFile("/proc/self/clear_refs", []byte(resetPeak), 0); err != nil {
		t.Skip("this system cannot reset the peak of a process's memory:", err)
	}
	return ResidentBytes(t)
}

// CompactEveryLayer has bfloat16 values stored compact for the rest of a test, whether or not that pays.
func CompactEveryLayer(t testing.TB) {
	usual := tuning.Compact
	t.Cleanup(func() { tuning.Compact = usual })
	tuning.Compact = tuning.CompactLimits{BytesPerWeight: math.Inf(1), EscapesPerWeight: 64, EscapedTurns: 1}
}

// CompactsOnOneThread reports whether large bfloat16 layers are compact here, however few the threads.
func CompactsOnOneThread() bool {
	level, err := isa.Selected()
	set := kernel.Float32(level)
	return err == nil && set.Choose(view.BFloat16, 1, true) != nil && set.CompactThreads <= 1
}
