//go:build linux

package pool_test

import (
	"os"
	"os/exec"
	"runtime"
	"slices"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"github.com/packmul/packmul/cpus"
	"github.com/packmul/packmul/internal/testing/testkit"
	"github.com/packmul/packmul/internal/threads/sched"
	"github.com/packmul/packmul/pool"
)

func affinity(t *testing.T) []int {
	ids, err := sched.Affinity(0)
	assert.NoError(t, err)
	return ids
}

// assertNoPlacedThreads waits until every thread of the process is as the process began.
func assertNoPlacedThreads(t *testing.T) {
	assert.Eventually(t, func() bool {
		threads, _ := os.ReadDir("/proc/self/task")
		return len(threads) > 0 && !slices.ContainsFunc(threads, func(entry os.DirEntry) bool {
			id, _ := strconv.Atoi(entry.Name())
			ids, _ := sched.Affinity(id)
			attr, err := unix.SchedGetAttr(id, 0)
			return err != nil || attr.Policy != unix.SCHED_NORMAL || !slices.Equal(ids, cpus.Allowed().List())
		})
	}, 5*time.Second, time.Millisecond)
}

func TestWorkersHaveTheirAffinityAndCallersKeepTheirs(t *testing.T) {
	allowed := cpus.Allowed().List()
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()

	pinned := testkit.Pool(t, pool.Options{Threads: len(allowed), Pin: true})
	seen := make([][]int, len(allowed))
	require.NoError(t, onEveryWorker(t, pinned, func(worker int) { seen[worker] = affinity(t) }))
	assert.ElementsMatch(t, allowed, slices.Concat(seen...), "each worker has one CPU of its own")
	assert.True(t, pinned.Options().Pin)

	last := allowed[len(allowed)-1:]
	relaxed := testkit.Pool(t, pool.Options{Threads: 3, CPUs: cpus.Of(last[0], 8000)})
	assert.Equal(t, last, relaxed.Options().CPUs.List())
	require.NoError(t, onEveryWorker(t, relaxed, func(int) { assert.Equal(t, last, affinity(t)) }))
	require.NoError(t, relaxed.For(1, func(_, _ int) { assert.Equal(t, last, affinity(t)) }))

	assert.Equal(t, allowed, affinity(t))
	require.NoError(t, pinned.Close())
	require.NoError(t, relaxed.Close())
	assertNoPlacedThreads(t)
}

func TestLaterPoolsKeepOffReservedCores(t *testing.T) {
	if pool.Default().Options().Threads < 2 {
		t.Skip("this needs two cores")
	}
	reserved := testkit.Pool(t, pool.Options{Threads: 1, Reserve: true}).Options().CPUs.List()
	require.NoError(t, onEveryWorker(t, testkit.Pool(t, pool.Options{}), func(int) {
		for _, id := range reserved {
			assert.NotContains(t, affinity(t), id)
		}
	}))
}

func TestStepsRunOnThePoolWithoutHandOff(t *testing.T) {
	first := cpus.Allowed().List()[:1]
	p := testkit.Pool(t, pool.Options{CPUs: cpus.Of(first...)})
	queue := p.NewQueue()
	require.NoError(t, queue.Async(t.Context(), func() error {
		assert.Equal(t, first, affinity(t))
		thread := unix.Gettid()
		return p.For(5, func(_, _ int) { assert.Equal(t, thread, unix.Gettid()) })
	}))
	require.NoError(t, queue.Synchronize(t.Context()))
}

func TestCallerOfABusyPoolWithACPUSetWaitsItsTurn(t *testing.T) {
	p := testkit.Pool(t, pool.Options{Threads: 2, CPUs: cpus.Allowed()})
	release := occupy(t, p)
	var ran atomic.Bool
	var wg sync.WaitGroup
	wg.Go(func() { assert.NoError(t, p.For(1, func(_, _ int) { ran.Store(true) })) })
	assert.Never(t, ran.Load, 30*time.Millisecond, time.Millisecond)
	release()
	wg.Wait()
	assert.True(t, ran.Load())
}

func TestWorkersHaveThePolicyThatOptionsReports(t *testing.T) {
	policies := map[pool.Priority][2]uint32{
		pool.Normal: {unix.SCHED_NORMAL, 0}, pool.Low: {unix.SCHED_BATCH, 0},
		pool.Medium: {unix.SCHED_FIFO, 40}, pool.High: {unix.SCHED_FIFO, 80}, pool.Realtime: {unix.SCHED_FIFO, 90},
	}
	for asked := range policies {
		p := testkit.Pool(t, pool.Options{Threads: 2, Priority: asked})
		inEffect := p.Options().Priority
		if inEffect != asked {
			t.Logf("the system denied %v", asked)
			assert.True(t, inEffect == pool.Normal && asked > pool.Low)
		}
		require.NoError(t, onEveryWorker(t, p, func(int) {
			if attr, err := unix.SchedGetAttr(0, 0); assert.NoError(t, err) {
				actual := [2]uint32{attr.Policy, attr.Priority}
				assert.Equal(t, policies[inEffect], actual)
			}
		}))
		require.NoError(t, p.Close())
	}
	assertNoPlacedThreads(t)
}

func TestDeniedPriorityIsNotFatal(t *testing.T) {
	const child = "POOL_TEST_UNPRIVILEGED"
	if os.Getenv(child) == "" {
		command := exec.CommandContext(t.Context(), os.Args[0], "-test.run=^"+t.Name()+"$")
		command.Env = append(os.Environ(), child+"=1")
		output, err := command.CombinedOutput()
		if command.ProcessState == nil {
			t.Skipf("cannot run this test's binary again, as under an emulator: %v", err)
		}
		require.NoError(t, err, "%s", output)
		return
	}
	require.NoError(t, unix.Setrlimit(unix.RLIMIT_RTPRIO, &unix.Rlimit{}))
	if os.Geteuid() == 0 {
		require.NoError(t, unix.Setuid(65534))
	}
	p := testkit.Pool(t, pool.Options{Threads: 2, Priority: pool.Realtime})
	assert.Equal(t, pool.Normal, p.Options().Priority)
	require.NoError(t, checkLoop(t, p, 10, 2))
}

func cpuTime(t *testing.T) time.Duration {
	var usage unix.Rusage
	assert.NoError(t, unix.Getrusage(unix.RUSAGE_SELF, &usage))
	return time.Duration(usage.Utime.Nano() + usage.Stime.Nano())
}

func TestIdlePoolsUseNoCPU(t *testing.T) {
	for name, c := range map[string]struct {
		opts  pool.Options
		pause bool
	}{
		"past its polling time": {pool.Options{Threads: 2}, false},
		"paused":                {pool.Options{Threads: 2, Poll: time.Hour}, true},
		"paused and pinned":     {pool.Options{Threads: 2, Poll: time.Hour, Pin: true}, true},
		"real-time":             {pool.Options{Threads: 2, Poll: time.Hour, Pin: true, Priority: pool.Realtime}, false},
	} {
		p := testkit.Pool(t, c.opts)
		require.NoError(t, onEveryWorker(t, p, func(int) {}))
		if c.pause {
			p.Pause()
		}
		// A spinning worker would use all of each window.
		assert.Eventually(t, func() bool {
			before := cpuTime(t)
			time.Sleep(100 * time.Millisecond)
			return cpuTime(t)-before < 3*time.Millisecond
		}, 5*time.Second, time.Millisecond, name)
		require.NoError(t, p.Close())
	}
}

func TestClosedPoolsLeaveNoThreads(t *testing.T) {
	before := testkit.Threads(t)
	for range 30 {
		p := testkit.Pool(t, pool.Options{Threads: 4, CPUs: cpus.Allowed()})
		require.NoError(t, checkLoop(t, p, 10, 4))
		require.NoError(t, p.Close())
	}
	// The runtime keeps a few spare threads of its own.
	assert.Eventually(t, func() bool { return testkit.Threads(t) <= before+runtime.GOMAXPROCS(0)+4 }, 5*time.Second, time.Millisecond)
}
