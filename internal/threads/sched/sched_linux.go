package sched

import (
	"os"

	"golang.org/x/sys/unix"
)

// Supported reports whether this system can place threads.
const Supported = true

// ThreadID identifies the calling thread.
func ThreadID() int { return unix.Gettid() }

// OnMainThread reports whether the caller runs on the process's first thread.
func OnMainThread() bool { return unix.Gettid() == os.Getpid() }

// Affinity returns the CPUs on which a thread may run. Thread 0 is the caller.
func Affinity(thread int) ([]int, error) {
	mask := unix.NewCPUSet(MaxCPUs)
	if err := unix.SchedGetaffinityDynamic(thread, mask); err != nil {
		return nil, os.NewSyscallError("sched_getaffinity", err)
	}
	ids := make([]int, 0, mask.Count())
	for id := 0; len(ids) < cap(ids); id++ {
		if mask.IsSet(id) {
			ids = append(ids, id)
		}
	}
	return ids, nil
}

// SetAffinity holds the calling thread on the given CPUs.
func SetAffinity(ids []int) error {
	mask := unix.NewCPUSet(MaxCPUs)
	for _, id := range ids {
		mask.Set(id)
	}
	return os.NewSyscallError("sched_setaffinity", unix.SchedSetaffinityDynamic(0, mask))
}

// SetPriority gives the calling thread llama.cpp's policy for p. Normal leaves it as it is.
func SetPriority(p Priority) error {
	if p == Normal {
		return nil
	}
	attr := [...]unix.SchedAttr{
		Low:      {Policy: unix.SCHED_BATCH},
		Medium:   {Policy: unix.SCHED_FIFO, Priority: 40},
		High:     {Policy: unix.SCHED_FIFO, Priority: 80},
		Realtime: {Policy: unix.SCHED_FIFO, Priority: 90},
	}[p]
	// The call sets the nice value too, and lowering that needs a privilege.
	if current, err := unix.SchedGetAttr(0, 0); err == nil {
		attr.Nice = current.Nice
	}
	return os.NewSyscallError("sched_setattr", unix.SchedSetAttr(0, &attr, 0))
}
