// Package topology finds the cores that this process may use, and keeps the
// table of those that pools have reserved.
package topology

import (
	"fmt"
	"io/fs"
	"os"
	"path"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"sync"

	"github.com/packmul/packmul/internal/threads/sched"
)

// Core is a physical core.
type Core struct {
	CPUs  []int // its hardware threads that are online and allowed
	Node  int   // its NUMA node
	Class Class
}

// Class is a hybrid CPU's kind of core, fastest first.
type Class uint8

// The classes.
const (
	Performance Class = iota
	Efficiency
	LowPower
)

func (c Class) String() string { return [...]string{"performance", "efficiency", "low-power"}[c] }

// Machine is what this process may use.
type Machine struct {
	Cores []Core
	Quota float64 // the container's limit in CPUs, or 0
}

// Allowed returns the CPUs of the process's affinity mask when it was first asked for.
var Allowed = sync.OnceValue(func() []int {
	ids, err := sched.Affinity(os.Getpid())
	if err != nil {
		for id := range runtime.NumCPU() {
			ids = append(ids, id)
		}
	}
	return ids
})

// Host returns this machine.
var Host = sync.OnceValue(func() Machine { return Read(os.DirFS("/"), Allowed()) })

const cpuDir = "sys/devices/system/cpu"

// Read describes the allowed CPUs from the sysfs and cgroup files under root.
// Where those are missing, each CPU is a core on node 0.
func Read(root fs.FS, allowed []int) Machine {
	usable := Intersect(allowed, readList(root, cpuDir+"/online"))
	if len(usable) == 0 {
		usable = allowed
	}
	nodes, classes := readNodes(root), readClasses(root, usable)
	machine := Machine{Quota: readQuota(root)}
	for left := usable; len(left) > 0; {
		id := left[0]
		siblings := readList(root, fmt.Sprintf("%s/cpu%d/topology/thread_siblings_list", cpuDir, id))
		core := Core{CPUs: Intersect(left, append(siblings, id)), Node: nodes[id], Class: classes[id]}
		machine.Cores = append(machine.Cores, core)
		left = slices.DeleteFunc(slices.Clone(left), func(id int) bool { return slices.Contains(core.CPUs, id) })
	}
	return machine
}

// readNodes maps CPUs to NUMA nodes.
func readNodes(root fs.FS) map[int]int {
	nodes := map[int]int{}
	lists, _ := fs.Glob(root, "sys/devices/system/node/node*/cpulist") // the pattern is valid
	for _, list := range lists {
		if node, err := strconv.Atoi(strings.TrimPrefix(path.Base(path.Dir(list)), "node")); err == nil {
			for _, id := range readList(root, list) {
				nodes[id] = node
			}
		}
	}
	return nodes
}

// readClasses maps the slow cores' CPUs to their class. Intel names them; Arm gives each CPU a capacity.
func readClasses(root fs.FS, ids []int) map[int]Class {
	classes := map[int]Class{}
	for name, class := range map[string]Class{"cpu_atom": Efficiency, "cpu_lowpower": LowPower} {
		for _, id := range readList(root, "sys/devices/"+name+"/cpus") {
			classes[id] = max(classes[id], class)
		}
	}
	if len(classes) > 0 {
		return classes
	}
	capacities, most := map[int]float64{}, 0.0
	for _, id := range ids {
		capacities[id] = number(readText(root, fmt.Sprintf("%s/cpu%d/cpu_capacity", cpuDir, id)))
		most = max(most, capacities[id])
	}
	// Cores of one kind differ by a few percent, in their top frequency.
	const sameKind = 0.8
	for _, id := range ids {
		if capacities[id] < sameKind*most {
			classes[id] = Efficiency
		}
	}
	return classes
}

// readText returns "" for a file that cannot be read.
func readText(root fs.FS, name string) string {
	content, _ := fs.ReadFile(root, name)
	return strings.TrimSpace(string(content))
}

func readList(root fs.FS, name string) []int {
	ids, _ := ParseList(readText(root, name)) // a garbled file counts as missing
	return ids
}

// number returns 0 for anything but a count.
func number(s string) float64 {
	n, err := strconv.ParseUint(s, 10, 64)
	if err != nil {
		return 0
	}
	return float64(n)
}

// Intersect returns the members of a that are in b.
func Intersect(a, b []int) []int {
	return slices.DeleteFunc(slices.Clone(a), func(id int) bool { return !slices.Contains(b, id) })
}

// CPUs returns the cores' CPUs in ascending order.
func CPUs(cores []Core) []int { return slices.Sorted(slices.Values(Spread(cores))) }

// Spread returns the cores' CPUs in the order to fill them: one of each core, then the siblings.
func Spread(cores []Core) []int {
	var ids []int
	for sibling, found := 0, true; found; sibling++ {
		found = false
		for _, core := range cores {
			if sibling < len(core.CPUs) {
				ids, found = append(ids, core.CPUs[sibling]), true
			}
		}
	}
	return ids
}
