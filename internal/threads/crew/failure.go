package crew

import (
	"errors"
	"fmt"
	"runtime/debug"
)

// Catch is deferred to turn a panic into an error that holds its stack.
func Catch(err *error) {
	if value := recover(); value != nil {
		*err = failure(value)
	}
}

// ErrGoexit is the error of a body or step that ended its goroutine.
var ErrGoexit = errors.New("pool: runtime.Goexit was called")

// failure describes why a function did not return, given what recover found.
func failure(recovered any) error {
	switch value := recovered.(type) {
	case nil:
		return fmt.Errorf("%w\n\n%s", ErrGoexit, debug.Stack())
	case error:
		return fmt.Errorf("pool: panic: %w\n\n%s", value, debug.Stack())
	default:
		return fmt.Errorf("pool: panic: %v\n\n%s", value, debug.Stack())
	}
}
