package topology

import (
	"io/fs"
	"os"
	"runtime"
	"strings"
	"sync/atomic"
)

// readQuota returns the tightest CPU limit on this process's groups, or 0.
func readQuota(root fs.FS) (tightest float64) {
	for _, group := range cgroupsOf(root, "cpu") {
		quota, period := group.quota(root)
		if quota > 0 && period > 0 && (tightest == 0 || quota/period < tightest) {
			tightest = quota / period
		}
	}
	return tightest
}

func (g cgroup) quota(root fs.FS) (quota, period float64) {
	if g.isV2 {
		first, second, _ := strings.Cut(readText(root, g.dir+"/cpu.max"), " ")
		return number(first), number(second)
	}
	return number(readText(root, g.dir+"/cpu.cfs_quota_us")), number(readText(root, g.dir+"/cpu.cfs_period_us"))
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
