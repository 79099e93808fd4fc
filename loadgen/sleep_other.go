//go:build !linux

package loadgen

import "time"

func sleepInKernel(d time.Duration) { time.Sleep(d) }
