// Package cpus names sets of CPUs, for placing pools and goroutines on them.
package cpus

import (
	"errors"
	"fmt"
	"math/bits"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"sync"

	"github.com/packmul/packmul/internal/threads/sched"
	"github.com/packmul/packmul/internal/threads/topology"
)

// ErrExhausted means that there are not enough unreserved cores for a pool.
var ErrExhausted = topology.ErrExhausted

// Set is a set of CPU numbers, as the operating system counts them. It is a
// value that == compares, and its zero value is empty.
type Set struct {
	mask [sched.MaxCPUs / 64]uint64
	// A number that no CPU can have must not turn into the empty set, which means any. The highest is kept.
	stray    int
	hasStray bool
}

// Of returns the set of the given CPUs. Whether they exist is checked where the set is used.
func Of(ids ...int) (s Set) {
	for _, id := range ids {
		if id >= 0 && id < sched.MaxCPUs {
			s.mask[id/64] |= 1 << (id % 64)
		} else if !s.hasStray || id > s.stray {
			s.stray, s.hasStray = id, true
		}
	}
	return s
}

// Parse reads a list such as "0-3,8", or a mask such as "0xF0" whose lowest bit
// is CPU 0. CPU numbers go up to 8191. Naming no CPU is an error, since a pool
// would take the empty set to mean any.
func Parse(s string) (Set, error) {
	parse := topology.ParseList
	text, isMask := strings.CutPrefix(strings.ToLower(strings.TrimSpace(s)), "0x")
	if isMask {
		parse = parseMask
	}
	ids, err := parse(text)
	if err == nil && len(ids) == 0 {
		err = errors.New("it names no CPU")
	}
	if err != nil {
		return Set{}, fmt.Errorf("cpus: %.40q is not a list such as 0-3,8 or a mask such as 0xF0: %w", s, err)
	}
	return Of(ids...), nil
}

func parseMask(digits string) ([]int, error) {
	// The kernel prints masks with a comma after every 32 bits.
	digits = strings.TrimLeft(strings.ReplaceAll(digits, ",", ""), "0")
	if len(digits) > sched.MaxCPUs/4 {
		return nil, fmt.Errorf("it is past the limit of %d CPUs", sched.MaxCPUs)
	}
	var ids []int
	for i, digit := range digits {
		value, err := strconv.ParseUint(string(digit), 16, 4)
		if err != nil {
			return nil, fmt.Errorf("%q is not a hexadecimal digit", digit)
		}
		for bit := range 4 {
			if value>>bit&1 != 0 {
				ids = append(ids, 4*(len(digits)-1-i)+bit)
			}
		}
	}
	return ids, nil
}

// Allowed returns the CPUs on which the process may run, as they were when packmul first looked.
func Allowed() Set { return Of(topology.Allowed()...) }

// List returns the CPUs in ascending order.
func (s Set) List() []int {
	var ids []int
	for i, word := range s.mask {
		for ; word != 0; word &= word - 1 {
			ids = append(ids, 64*i+bits.TrailingZeros64(word))
		}
	}
	if s.hasStray {
		ids = append(ids, s.stray)
		slices.Sort(ids)
	}
	return ids
}

// String returns the set as a list that Parse reads.
func (s Set) String() string { return topology.FormatList(s.List()) }

// PinThread locks the calling goroutine to its thread, and holds that on the
// allowed CPUs of s. The same goroutine calls restore to undo both. If it ends
// without doing so, the thread ends with it.
//
// Outside Linux the error is [errors.ErrUnsupported].
func PinThread(s Set) (restore func(), err error) {
	ids := topology.Intersect(s.List(), topology.Allowed())
	if len(ids) == 0 {
		return nil, fmt.Errorf("cpus: none of the CPUs {%v} is among those allowed, %v; %s", s, Allowed(), topology.HowToAllow)
	}
	runtime.LockOSThread()
	before, err := sched.Affinity(0)
	if err == nil {
		err = sched.SetAffinity(ids)
	}
	if err != nil {
		runtime.UnlockOSThread()
		return nil, fmt.Errorf("cpus: pinning to %v: %w", s, err)
	}
	return sync.OnceFunc(func() {
		// A thread that cannot be put back as it was stays out of the runtime's hands.
		if sched.SetAffinity(before) == nil {
			runtime.UnlockOSThread()
		}
	}), nil
}
