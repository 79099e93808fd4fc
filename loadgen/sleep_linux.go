package loadgen

import (
	"time"

	"golang.org/x/sys/unix"
)

func sleepInKernel(d time.Duration) {
	if d > 0 {
		length := unix.NsecToTimespec(int64(d))
		_ = unix.Nanosleep(&length, nil) // if a signal cuts it short, the caller waits out the rest
	}
}
