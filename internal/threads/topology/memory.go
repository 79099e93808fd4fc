package topology

import (
	"io/fs"
	"path"
	"strings"
)

// MemoryLimit returns the most memory that this process's groups leave to it, or 0 if they have no limit.
// What their other processes hold counts against that, unless it is the cache of files.
func MemoryLimit(root fs.FS) (tightest int64) {
	const none = 1 << 60 // version 1 writes a huge number for that
	status := readText(root, "proc/self/status")
	own := (valueIn(status, "RssAnon:") + valueIn(status, "RssShmem:")) << 10
	for _, group := range cgroupsOf(root, "memory") {
		read := func(name string) string { return readText(root, path.Join(group.dir, name)) }
		stat := read("memory.stat")
		ofGroup := int64(min(number(read("memory.limit_in_bytes")), none))
		limits := []int64{ofGroup, valueIn(stat, "hierarchical_memory_limit")}
		used := valueIn(stat, "total_rss") + valueIn(stat, "total_shmem")
		if group.isV2 {
			limits = []int64{int64(number(read("memory.max"))), int64(number(read("memory.high")))}
			used = valueIn(stat, "anon") + valueIn(stat, "shmem")
		}
		for _, limit := range limits {
			left := max(limit-max(used-own, 0), 1)
			if limit > 0 && limit < none && (tightest == 0 || left < tightest) {
				tightest = left
			}
		}
	}
	return tightest
}

// valueIn returns the number on the line that begins with a word, or 0.
func valueIn(text, word string) int64 {
	for line := range strings.Lines(text) {
		if fields := strings.Fields(line); len(fields) > 1 && fields[0] == word {
			return int64(min(number(fields[1]), 1<<62))
		}
	}
	return 0
}
