//go:build acl && !noacl

package onednn_test

import (
	"errors"
	"fmt"
	"os"
	"runtime"
	"runtime/debug"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/packmul/packmul/acl"
	"github.com/packmul/packmul/cgo"
	"github.com/packmul/packmul/cpus"
	"github.com/packmul/packmul/internal/backend/dnnl"
	"github.com/packmul/packmul/internal/testing/testkit"
	"github.com/packmul/packmul/internal/threads/crew"
	"github.com/packmul/packmul/internal/threads/sched"
	"github.com/packmul/packmul/linear"
	"github.com/packmul/packmul/pool"
	"github.com/packmul/packmul/tensor"
)

// The promises about results are checked in internal/testing/conformance.

// newLayer makes a layer whose weight (j, k) is j + 1, so that a row of ones gives (j + 1)·K.
func newLayer(t *testing.T, n, k int, p *pool.Pool) *linear.Layer {
	if cgo.HasACL && !acl.Supported() {
		t.Skip("this CPU cannot run ACL")
	}
	column := make([]float32, n)
	for j := range column {
		column[j] = float32(j + 1)
	}
	layer, err := linear.New(tensor.Strided(n, k, 1, 0, column), nil, &linear.Options{Backend: linear.OneDNN, Pool: p})
	require.NoError(t, err)
	return layer
}

func forward(t *testing.T, layer *linear.Layer, m int) {
	y := make([]float32, m*layer.Out())
	if !assert.NoError(t, layer.Forward(tensor.Of(m, layer.Out(), y), tensor.Strided(m, layer.In(), 0, 0, []float32{1}))) {
		return
	}
	for i, v := range y {
		if v != float32((i%layer.Out()+1)*layer.In()) {
			assert.Failf(t, "wrong result", "M=%d: element %d is %v", m, i, v)
			return
		}
	}
}

func TestRepackWhileOthersCall(t *testing.T) {
	layer := newLayer(t, 768, 768, nil)
	defer layer.Close()
	if acl.Supported() {
		t.Skip("ACL's format does not change with M")
	}
	require.Equal(t, 1, layer.Info().Packs)
	var stop atomic.Bool
	var wg sync.WaitGroup
	defer wg.Wait()
	defer stop.Store(true)
	for range 3 {
		p := testkit.Pool(t, pool.Options{Threads: pool.Default().Options().Threads})
		x, y := tensor.Strided(128, 768, 0, 0, []float32{1}), tensor.New(tensor.Float32, 128, 768)
		wg.Go(func() {
			for !stop.Load() {
				assert.NoError(t, layer.ForwardWith(y, x, linear.Call{Pool: p}))
				assert.InDelta(t, 768*768, y.At(127, 767), 0)
			}
		})
	}
	forward(t, layer, 1)
	if layer.Info().Packs == 1 && !strings.Contains(layer.Info().Reason, "oneDNN 3.13") {
		t.Skip("this oneDNN keeps one format for M = 1 and 128")
	}
	require.Equal(t, 2, layer.Info().Packs)
	for range 10 {
		forward(t, layer, 128)
		forward(t, layer, 1)
	}
	assert.Equal(t, 2, layer.Info().Packs, "alternating does not repack")
}

func settled(t *testing.T) (threads, bytes int) {
	debug.FreeOSMemory()
	return testkit.Threads(t), testkit.ResidentBytes(t)
}

func TestThreadsAndMemoryLevelOff(t *testing.T) {
	sizes := 5000
	if testing.Short() {
		sizes = 1000
	}
	layer := newLayer(t, 16, 8, testkit.Pool(t, pool.Options{Threads: 4}))
	defer layer.Close()
	sweep := func(first int) {
		var wg sync.WaitGroup
		for caller := range 64 {
			wg.Go(func() {
				for m := first + 2*caller; m <= sizes; m += 2 * 64 {
					forward(t, layer, m)
				}
			})
		}
		wg.Wait()
	}
	sweep(1)
	threads, bytes := settled(t)
	sweep(2)
	threadsAfter, bytesAfter := settled(t)
	t.Logf("threads %d then %d; resident MB %d then %d", threads, threadsAfter, bytes>>20, bytesAfter>>20)
	assert.LessOrEqual(t, threadsAfter, threads+4)
	assert.Less(t, threadsAfter, 24+4*len(cpus.Allowed().List()))
	if !testkit.Race { // the detector's own memory grows
		assert.Less(t, bytesAfter-bytes, 16<<20)
	}
}

func TestNewAndCloseLeakNothing(t *testing.T) {
	rounds := func(n int) {
		for round := range n {
			var p *pool.Pool
			if round%10 == 0 {
				p = testkit.Pool(t, pool.Options{Threads: 2})
			}
			layer := newLayer(t, 256, 257, p)
			forward(t, layer, 1)
			require.NoError(t, layer.Close())
			if p != nil {
				require.NoError(t, p.Close())
			}
		}
	}
	rounds(50)
	threads, bytes := settled(t)
	rounds(map[bool]int{false: 1000, true: 100}[testing.Short()])
	threadsAfter, bytesAfter := settled(t)
	t.Logf("threads %d then %d; resident MB %d then %d", threads, threadsAfter, bytes>>20, bytesAfter>>20)
	assert.LessOrEqual(t, threadsAfter, threads+6)
	if !testkit.Race {
		assert.Less(t, bytesAfter-bytes, 16<<20)
	}
}

func threadIDs(t *testing.T) (ids []int) {
	entries, err := os.ReadDir("/proc/self/task")
	require.NoError(t, err)
	for _, entry := range entries {
		id, err := strconv.Atoi(entry.Name())
		require.NoError(t, err)
		ids = append(ids, id)
	}
	return ids
}

// pinnedThreads counts the threads that are held on each single CPU.
func pinnedThreads(t *testing.T) map[int]int {
	counts := map[int]int{}
	for _, id := range threadIDs(t) {
		if ids, err := sched.Affinity(id); err == nil && len(ids) == 1 {
			counts[ids[0]]++
		}
	}
	return counts
}

// ACL fixes its thread count once for the process, unless its scheduler is replaced.
func TestEachPoolHasItsOwnTeamOnItsOwnCPUs(t *testing.T) {
	allowed := cpus.Allowed().List()
	if len(allowed) < 2 {
		t.Skip("this needs two CPUs")
	}
	first, second := allowed[0], allowed[1]
	for _, c := range []struct {
		opts pool.Options
		want []int // the pool's own threads and OpenMP's, on each of the two CPUs
	}{
		{pool.Options{Threads: 1, CPUs: cpus.Of(second)}, []int{0, 1}},
		{pool.Options{Threads: 5, CPUs: cpus.Of(second)}, []int{0, 5 + 4}},
		{pool.Options{Threads: 3, CPUs: cpus.Of(first)}, []int{3 + 2, 0}},
		{pool.Options{Threads: 2, CPUs: cpus.Of(first, second), Pin: true}, []int{1, 2}},
	} {
		p := testkit.Pool(t, c.opts)
		layer := newLayer(t, 512, 256, p)
		forward(t, layer, 128)
		assert.Eventually(t, func() bool {
			counts := pinnedThreads(t)
			return slices.Equal(c.want, []int{counts[first], counts[second]})
		}, 5*time.Second, 10*time.Millisecond, "%+v: %v", c.opts, pinnedThreads(t))
		require.NoError(t, errors.Join(layer.Close(), p.Close()))
	}
}

// A pass runs Go on OpenMP's threads. If the runtime started a thread from one of those, it would inherit the pool's CPUs.
func TestPassesLeaveNoRuntimeThreadPinned(t *testing.T) {
	allowed := cpus.Allowed().List()
	if len(allowed) < 2 {
		t.Skip("this needs two CPUs")
	}
	if !testkit.InChild(t) { // which has no idle threads yet
		return
	}
	const tasks = 64
	p := testkit.Pool(t, pool.Options{Threads: 2, CPUs: cpus.Of(allowed[0])})
	runtime.GOMAXPROCS(8)
	body := cgo.Register(func(_, worker int) {
		if worker > 0 {
			go func() { // which keeps a thread, so that the runtime soon needs another
				runtime.LockOSThread()
				<-t.Context().Done()
			}()
		}
		time.Sleep(time.Millisecond)
	})
	defer cgo.Unregister(body)
	require.NoError(t, crew.Of(p).Lend(func(*crew.Thread) error {
		cgo.RunTasks(dnnl.Team{Threads: 2}, body, tasks, 2)
		return nil
	}))
	assert.Equal(t, 2+1, pinnedThreads(t)[allowed[0]], "only the pool's threads and OpenMP's")
}

func TestCStatusesBecomeErrors(t *testing.T) {
	require.NoError(t, newLayer(t, 1, 1, nil).Close())
	_, err := cgo.NewMatmul(dnnl.Shape{M: -5, N: 1, K: 1, Threads: 1})
	require.ErrorContains(t, err, "dnnl_memory_desc_create_with_tag: invalid_arguments")
}

func TestProfilingLeavesTheSchedulerAlive(t *testing.T) {
	if testkit.InChild(t, "ONEDNN_VERBOSE=all") {
		layer := newLayer(t, 64, 64, nil)
		forward(t, layer, 9)
		forward(t, layer, 1)
	}
}

func TestOpenMPBindingTakesNoCPUs(t *testing.T) {
	allowed := cpus.Allowed()
	if os.Getenv("WANTED_CPUS") == "" && len(allowed.List()) < 2 {
		t.Skip("this needs two CPUs")
	}
	for _, binding := range []string{"OMP_PROC_BIND=true", "OMP_PLACES=threads", fmt.Sprint("GOMP_CPU_AFFINITY=", allowed.List()[0])} {
		if testkit.InChild(t, binding, "WANTED_CPUS="+allowed.String()) {
			require.Equal(t, os.Getenv("WANTED_CPUS"), allowed.String())
			forward(t, newLayer(t, 512, 256, nil), 128)
			require.Empty(t, pinnedThreads(t))
			break
		}
	}
}
