package mem

import (
	"errors"
	"runtime"
	"runtime/debug"
	"strings"
)

// ErrFault means that mapped pages are gone, as when their file has been cut short.
var ErrFault = errors.New("the file has been cut short since it was opened, or cannot be read")

// Survive runs code that reads a file's pages on this goroutine. A page that is gone would otherwise end the process.
func Survive(read func() error) (err error) {
	defer debug.SetPanicOnFault(debug.SetPanicOnFault(true))
	defer func() {
		value := recover()
		// The text is all that shows a fault whose address is not reported, as under qemu.
		failure, _ := value.(runtime.Error)
		if failure != nil && strings.Contains(failure.Error(), "invalid memory address") {
			err = ErrFault
		} else if value != nil {
			panic(value)
		}
	}()
	return read()
}
