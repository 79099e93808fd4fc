//go:build !linux

package sched

import (
	"errors"
	"fmt"
	"runtime"
)

// Supported reports whether this system can place threads.
const Supported = false

var errUnsupported = fmt.Errorf("%w: thread affinity and priority need Linux, and this is %s",
	errors.ErrUnsupported, runtime.GOOS)

// ThreadID is 0 for every thread here.
func ThreadID() int { return 0 }

// OnMainThread is not known here.
func OnMainThread() bool { return false }

// Affinity is not supported here.
func Affinity(int) ([]int, error) { return nil, errUnsupported }

// SetAffinity is not supported here.
func SetAffinity([]int) error { return errUnsupported }

// SetPriority is not supported here.
func SetPriority(Priority) error { return errUnsupported }
