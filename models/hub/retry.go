package hub

import (
	"context"
	"errors"
	"net/http"
	"regexp"
	"strconv"
	"time"
)

// A transient error is one that may be gone at the next try.
type transient struct {
	error
	isBusy     bool // whether the server answered
	retryAfter time.Duration
}

func (t transient) Unwrap() error { return t.error }

// IsTheHubs lets a test tell this from a fault of packmul's.
func (transient) IsTheHubs() bool { return true }

// firstPause doubles up to 32 times itself. A busy server so gets about 23 s, as from huggingface_hub.
var firstPause = 250 * time.Millisecond

const (
	busyTries, unreachableTries = 8, 4
	// longestWait is past the hub's own window for its limits, which is five minutes.
	longestWait = 6 * time.Minute
)

// persist tries something until it ends in anything but a transient error. A try that got further does not count.
func persist(ctx context.Context, try func() (gotFurther bool, err error)) error {
	for failures := 0; ; {
		gotFurther, err := try()
		failures++
		if gotFurther {
			failures = 0
		}
		passing, isTransient := errors.AsType[transient](err)
		tries := unreachableTries
		if passing.isBusy {
			tries = busyTries
		}
		if !isTransient || failures >= tries || passing.retryAfter > longestWait {
			return err
		}
		if err := sleep(ctx, max(passing.retryAfter, firstPause<<min(failures, 6)/2)); err != nil {
			return err
		}
	}
}

func sleep(ctx context.Context, pause time.Duration) error {
	select {
	case <-time.After(pause):
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

// spentLimit matches a RateLimit with no requests left, and the seconds until there are more.
var spentLimit = regexp.MustCompile(`;\s*r\s*=\s*0\s*;\s*t\s*=\s*(\d+)`)

// retryAfter returns how long the server asks to be left alone, or 0.
func retryAfter(response *http.Response) time.Duration {
	asked := response.Header.Get("Retry-After")
	limit := spentLimit.FindStringSubmatch(response.Header.Get("RateLimit"))
	if limit != nil && response.StatusCode == http.StatusTooManyRequests {
		asked = limit[1]
	}
	if date, err := http.ParseTime(asked); err == nil {
		return time.Until(date) + firstPause
	}
	seconds, err := strconv.ParseUint(asked, 10, 31)
	if err != nil {
		return 0
	}
	return time.Duration(seconds)*time.Second + firstPause
}
