package topology

import (
	"fmt"
	"sync"
	"testing"
	"testing/fstest"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

type tree map[string]string

func (t tree) fs() fstest.MapFS {
	files := fstest.MapFS{}
	for name, content := range t {
		files[name] = &fstest.MapFile{Data: []byte(content + "\n")}
	}
	return files
}

func (t tree) read(allowed string) Machine { return Read(t.fs(), list(allowed)) }

func (t tree) withCores(online string, siblings func(cpu int) string) tree {
	t[cpuDir+"/online"] = online
	for _, cpu := range list(online) {
		t[fmt.Sprintf("%s/cpu%d/topology/thread_siblings_list", cpuDir, cpu)] = siblings(cpu)
	}
	return t
}

func list(s string) []int {
	ids, err := ParseList(s)
	if err != nil {
		panic(err)
	}
	return ids
}

func alone(cpu int) string { return fmt.Sprint(cpu) }

func twoSockets() tree {
	return tree{"sys/devices/system/node/node0/cpulist": "0-3,8-11", "sys/devices/system/node/node1/cpulist": "4-7,12-15"}.
		withCores("0-15", func(cpu int) string { return fmt.Sprintf("%d,%d", cpu%8, cpu%8+8) })
}

func place(t *testing.T, table *Table, r Request, wantCPUs string, wantThreads int) Grant {
	t.Helper()
	r.MaxProcs = 1000
	grant, err := table.Place(r)
	require.NoError(t, err)
	require.Equal(t, wantCPUs, FormatList(CPUs(grant.Cores)))
	require.Equal(t, wantThreads, grant.Threads)
	return grant
}

func TestTwoSocketServer(t *testing.T) {
	table := NewTable(twoSockets().read("0-15"))
	place(t, table, Request{}, "0-15", 8)
	first := place(t, table, Request{Threads: 3, Near: 13, Reserve: true}, "4-6,12-14", 3)
	assert.Equal(t, []int{4, 5, 6, 12, 13, 14}, Spread(first.Cores), "each core comes before any sibling")
	place(t, table, Request{Threads: 2, Near: 5, Reserve: true}, "0,7-8,15", 2)
	place(t, table, Request{CPUs: list("0-2")}, "1-2", 2)
	place(t, table, Request{CPUs: list("9"), Reserve: true}, "9", 1)
	place(t, table, Request{}, "2-3,10-11", 2)

	for _, r := range []Request{{Threads: 3, Reserve: true}, {Threads: 5}, {CPUs: list("1")}} {
		_, err := table.Place(r)
		require.ErrorIs(t, err, ErrExhausted)
	}
	_, err := table.Place(Request{Threads: 3, Reserve: true})
	require.ErrorContains(t, err, "3 wanted, 2 of 8 free")
	_, err = table.Place(Request{CPUs: list("99")})
	require.ErrorContains(t, err, "none of the CPUs 99")
	require.ErrorContains(t, err, "taskset")

	table.Release(first)
	assert.Equal(t, 5, table.FreeCores())
}

func TestConcurrentReservationsOnNeoverse(t *testing.T) {
	table := NewTable(tree{}.withCores("0-63", alone).read("0-63"))
	var mu sync.Mutex
	var held []Core
	var wg sync.WaitGroup
	for range 40 {
		wg.Go(func() {
			grant, err := table.Place(Request{Threads: 3, Reserve: true})
			if err != nil {
				assert.ErrorIs(t, err, ErrExhausted)
			}
			mu.Lock()
			defer mu.Unlock()
			held = append(held, grant.Cores...)
		})
	}
	wg.Wait()
	require.Equal(t, list("0-62"), CPUs(held))
}

func TestPerformanceCoresComeFirst(t *testing.T) {
	laptop := tree{"sys/devices/cpu_atom/cpus": "4-11"}.withCores("0-11", func(cpu int) string {
		if cpu < 4 {
			return fmt.Sprintf("%d-%d", cpu&^1, cpu|1)
		}
		return alone(cpu)
	})
	place(t, NewTable(laptop.read("0-11")), Request{Threads: 3, Near: 9, Reserve: true}, "0-4", 3)

	meteorLake := tree{"sys/devices/cpu_lowpower/cpus": "0-1", "sys/devices/cpu_atom/cpus": "2-3"}.withCores("0-5", alone)
	place(t, NewTable(meteorLake.read("0-5")), Request{Threads: 4, Reserve: true}, "2-5", 4)

	bigLittle := tree{}.withCores("0-3", alone)
	for cpu, capacity := range []string{"414", "414", "1002", "1024"} {
		bigLittle[fmt.Sprintf("%s/cpu%d/cpu_capacity", cpuDir, cpu)] = capacity
	}
	place(t, NewTable(bigLittle.read("0-3")), Request{Threads: 2, Reserve: true}, "2-3", 2)
}

func TestOfflineCPUsAndMissingFiles(t *testing.T) {
	gaps := tree{}.withCores("0,2-3,9", func(cpu int) string { return fmt.Sprintf("%d-%d", cpu&^1, cpu|1) })
	place(t, NewTable(gaps.read("1-15")), Request{}, "2-3,9", 2)
	place(t, NewTable(tree{}.read("1,5")), Request{}, "1,5", 2)
	place(t, NewTable(tree{cpuDir + "/online": "garbage"}.read("1,5")), Request{}, "1,5", 2)
}

func TestContainerQuota(t *testing.T) {
	const group = "sys/fs/cgroup/"
	for name, c := range map[string]struct {
		files   tree
		threads int
	}{
		"v2":            {tree{"proc/self/cgroup": "0::/", group + "cpu.max": "200000 100000"}, 2},
		"v2, unlimited": {tree{"proc/self/cgroup": "0::/", group + "cpu.max": "max 100000"}, 64},
		"v2, a parent's": {tree{
			"proc/self/cgroup": "0::/pods/a", group + "pods/a/cpu.max": "800000 100000", group + "pods/cpu.max": "350000 100000",
		}, 3},
		"v2, under one CPU": {tree{"proc/self/cgroup": "0::/../x", group + "cpu.max": "25000 100000"}, 1},
		"v1, with the host's path": {tree{
			"proc/self/cgroup":                     "5:memory:/docker/x\n4:cpu,cpuacct:/docker/x",
			group + "cpu,cpuacct/cpu.cfs_quota_us": "200000", group + "cpu,cpuacct/cpu.cfs_period_us": "100000",
		}, 2},
		"v1, nested in a container": {tree{
			"proc/self/cgroup":                           "4:cpu,cpuacct:/docker/x/inner",
			"proc/self/mountinfo":                        "9 8 0:3 /docker/x /sys/fs/cgroup/cpu,cpuacct ro master:1 - cgroup cgroup rw,cpu,cpuacct",
			group + "cpu,cpuacct/inner/cpu.cfs_quota_us": "500000", group + "cpu,cpuacct/inner/cpu.cfs_period_us": "100000",
		}, 5},
		"v1, unlimited": {tree{"proc/self/cgroup": "4:cpu:/", group + "cpu/cpu.cfs_quota_us": "-1", group + "cpu/cpu.cfs_period_us": "100000"}, 64},
	} {
		t.Run(name, func(t *testing.T) {
			assert.Equal(t, c.threads, within(64, c.files.read("0-63").Quota))
		})
	}
}

func TestCurrentCPU(t *testing.T) {
	stat := "7 (a) b) R 1 1 1 0 -1 0 0 0 0 0 0 0 0 0 20 0 1 0 5 6 7 8 0 0 0 0 0 0 0 0 0 0 0 0 17 13 0 0"
	assert.Equal(t, 13, CurrentCPU(tree{"proc/thread-self/stat": stat}.fs()))
}

func FuzzRead(f *testing.F) {
	f.Add("0-3", "0::/a", "200000 100000")
	f.Fuzz(func(t *testing.T, cpuList, cgroup, quota string) {
		files := tree{
			cpuDir + "/online": cpuList, cpuDir + "/cpu0/topology/thread_siblings_list": cpuList,
			"proc/self/cgroup": cgroup, "sys/fs/cgroup/cpu.max": quota, "proc/thread-self/stat": cgroup, "proc/self/mountinfo": quota,
		}
		grant, err := NewTable(files.read("0-3")).Place(Request{MaxProcs: 4, Near: CurrentCPU(files.fs())})
		require.NoError(t, err)
		require.True(t, grant.Threads >= 1 && grant.Threads <= 4)
	})
}

func TestTheTightestLimitOnMemoryCounts(t *testing.T) {
	file := func(content string) *fstest.MapFile { return &fstest.MapFile{Data: []byte(content + "\n")} }
	assert.EqualValues(t, 600, MemoryLimit(fstest.MapFS{
		"proc/self/cgroup":              file("0::/a/b"),
		"sys/fs/cgroup/a/b/memory.max":  file("max"),
		"sys/fs/cgroup/a/b/memory.high": file("700"),
		"sys/fs/cgroup/a/memory.max":    file("600"),
	}))
	version1 := fstest.MapFS{
		"proc/self/cgroup":                           file("4:memory:/a"),
		"sys/fs/cgroup/memory/memory.limit_in_bytes": file("9223372036854771712"),
	}
	assert.Zero(t, MemoryLimit(version1))
	version1["sys/fs/cgroup/memory/a/memory.limit_in_bytes"] = file("500")
	assert.EqualValues(t, 500, MemoryLimit(version1))
}

func TestAHiddenParentsLimitAndOtherProcessesCount(t *testing.T) {
	file := func(content string) *fstest.MapFile { return &fstest.MapFile{Data: []byte(content + "\n")} }
	assert.EqualValues(t, 9000-3000+1024, MemoryLimit(fstest.MapFS{
		"proc/self/cgroup":                           file("4:memory:/ecs/task/container"),
		"proc/self/status":                           file("RssAnon:\t 1 kB"),
		"sys/fs/cgroup/memory/memory.limit_in_bytes": file("9223372036854771712"),
		"sys/fs/cgroup/memory/memory.stat":           file("total_cache 70\nhierarchical_memory_limit 9000\ntotal_rss 3000"),
	}))
	assert.EqualValues(t, 9000-4000, MemoryLimit(fstest.MapFS{
		"proc/self/cgroup":              file("0::/a/b"),
		"sys/fs/cgroup/a/b/memory.max":  file("6000"),
		"sys/fs/cgroup/a/b/memory.stat": file("anon 0\nfile 900"),
		"sys/fs/cgroup/a/memory.max":    file("9000"),
		"sys/fs/cgroup/a/memory.stat":   file("anon 3500\nfile 900\nshmem 500"),
	}))
}
