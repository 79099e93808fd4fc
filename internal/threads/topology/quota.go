package topology

import (
	"io/fs"
	"os"
	"path"
	"runtime"
	"slices"
	"strings"
	"sync/atomic"
)

// readQuota returns the tightest CPU limit on this process's cgroup and its
// ancestors, or 0. A container sees its own cgroup at the mount point, whatever
// path /proc gives, so the walk goes all the way up.
func readQuota(root fs.FS) float64 {
	tightest := 0.0
	walk := func(mount, group string, limit func(dir string) (quota, period string)) {
		for group = path.Join("/", group); ; group = path.Dir(group) {
			quota, period := limit(path.Join(mount, group))
			if q, p := number(quota), number(period); q > 0 && p > 0 && (tightest == 0 || q/p < tightest) {
				tightest = q / p
			}
			if group == "/" {
				return
			}
		}
	}
	v2 := func(dir string) (quota, period string) {
		quota, period, _ = strings.Cut(readText(root, dir+"/cpu.max"), " ")
		return quota, period
	}
	v1 := func(dir string) (quota, period string) {
		return readText(root, dir+"/cpu.cfs_quota_us"), readText(root, dir+"/cpu.cfs_period_us")
	}
	const usual = "sys/fs/cgroup"
	mounts := readMounts(root)
	// A container's mount starts partway down the path that /proc gives.
	walkMounts := func(kind, group string, limit func(dir string) (quota, period string)) {
		for _, m := range mounts {
			if rest, ok := strings.CutPrefix(group+"/", strings.TrimSuffix(m.root, "/")+"/"); ok && m.kind == kind {
				walk(m.point, rest, limit)
			}
		}
	}
	walk(usual, "", v2)
	walk(usual+"/cpu", "", v1)
	for line := range strings.Lines(readText(root, "proc/self/cgroup")) {
		fields := strings.SplitN(strings.TrimSpace(line), ":", 3)
		switch {
		case len(fields) < 3:
		case fields[1] == "":
			walk(usual, fields[2], v2)
			walkMounts("cgroup2", fields[2], v2)
		case slices.Contains(strings.Split(fields[1], ","), "cpu"):
			walk(usual+"/"+fields[1], fields[2], v1)
			walk(usual+"/cpu", fields[2], v1)
			walkMounts("cgroup", fields[2], v1)
		}
	}
	return tightest
}

// A mount shows the folder root of a file system at point.
type mount struct{ root, point, kind string }

func readMounts(root fs.FS) (mounts []mount) {
	for line := range strings.Lines(readText(root, "proc/self/mountinfo")) {
		before, after, _ := strings.Cut(line, " - ")
		if place, system := strings.Fields(before), strings.Fields(after); len(place) > 4 && len(system) > 0 {
			mounts = append(mounts, mount{root: place[3], point: strings.TrimPrefix(place[4], "/"), kind: system[0]})
		}
	}
	return mounts
}

// within returns how many of so many processors a quota allows. It rounds down: one throttled thread stalls all the others.
func within(processors int, quota float64) int {
	if quota > 0 && quota < float64(processors) {
		return max(1, int(quota))
	}
	return processors
}

// lastLimit holds a value of GOMAXPROCS in its high half, and the limit that went with it.
var lastLimit atomic.Uint64

// ProcessorLimit returns GOMAXPROCS, within the container's quota. Go changes the
// first when the second changes, so that is when the quota is read again.
func ProcessorLimit() int {
	processors, last := uint64(runtime.GOMAXPROCS(0)), lastLimit.Load()
	if last>>32 != processors {
		last = processors<<32 | uint64(within(int(processors), readQuota(os.DirFS("/"))))
		lastLimit.Store(last)
	}
	return int(uint32(last))
}
