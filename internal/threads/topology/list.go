package topology

import (
	"errors"
	"fmt"
	"strconv"
	"strings"

	"github.com/packmul/packmul/internal/threads/sched"
)

// ParseList reads the kernel's list syntax, such as "0-3,8", into ascending CPU numbers.
func ParseList(s string) ([]int, error) {
	if strings.TrimSpace(s) == "" {
		return nil, nil
	}
	var listed [sched.MaxCPUs]bool
	for part := range strings.SplitSeq(s, ",") {
		from, to, isRange := strings.Cut(part, "-")
		if !isRange {
			to = from
		}
		first, err := parseID(from)
		if err != nil {
			return nil, err
		}
		last, err := parseID(to)
		if err != nil {
			return nil, err
		}
		if last < first {
			return nil, fmt.Errorf("the range %d-%d runs backwards", first, last)
		}
		for id := first; id <= last; id++ {
			listed[id] = true
		}
	}
	var ids []int
	for id, isListed := range listed {
		if isListed {
			ids = append(ids, id)
		}
	}
	return ids, nil
}

func parseID(s string) (int, error) {
	id, err := strconv.ParseUint(strings.TrimSpace(s), 10, 31)
	if errors.Is(err, strconv.ErrSyntax) {
		return 0, fmt.Errorf("%.20q is not a CPU number", s)
	}
	if err != nil || id >= sched.MaxCPUs {
		return 0, fmt.Errorf("CPU %.20s is past the limit of %d", strings.TrimSpace(s), sched.MaxCPUs-1)
	}
	return int(id), nil
}

// FormatList writes ascending CPU numbers in the syntax of ParseList.
func FormatList(ids []int) string {
	var parts []string
	for i := 0; i < len(ids); i++ {
		first, part := i, strconv.Itoa(ids[i])
		for i+1 < len(ids) && ids[i+1] == ids[i]+1 {
			i++
		}
		if i > first {
			part += "-" + strconv.Itoa(ids[i])
		}
		parts = append(parts, part)
	}
	return strings.Join(parts, ",")
}
