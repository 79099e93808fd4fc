package topology

import (
	"io/fs"
	"path"
	"slices"
	"strings"
)

// readQuota returns the tightest CPU limit on this process's cgroup and its
// ancestors, or 0. A container sees its own cgroup at the mount point, whatever
// path /proc gives, so the walk goes all the way up.
func readQuota(root fs.FS) float64 {
	tightest := 0.0
	walk := func(mount, group string, limit func(dir string) (quota, period string)) {
		for group = path.Join("/", group); ; group = path.Dir(group) {
			quota, period := limit(path.Join("sys/fs/cgroup", mount, group))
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
	walk("", "", v2)
	walk("cpu", "", v1)
	for line := range strings.Lines(readText(root, "proc/self/cgroup")) {
		fields := strings.SplitN(strings.TrimSpace(line), ":", 3)
		switch {
		case len(fields) < 3:
		case fields[1] == "":
			walk("", fields[2], v2)
		case slices.Contains(strings.Split(fields[1], ","), "cpu"):
			walk(fields[1], fields[2], v1)
			walk("cpu", fields[2], v1)
		}
	}
	return tightest
}
