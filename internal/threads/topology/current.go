package topology

import (
	"io/fs"
	"strings"
)

// CurrentCPU returns the CPU on which the caller last ran, or 0 where that is not known.
func CurrentCPU(root fs.FS) int {
	// It is field 39. Field 2 is the command's name, in parentheses, and may hold anything.
	stat := readText(root, "proc/thread-self/stat")
	fields := strings.Fields(stat[strings.LastIndexByte(stat, ')')+1:])
	if len(fields) < 37 {
		return 0
	}
	return int(number(fields[36]))
}
