package mem

import (
	"errors"
	"runtime/debug"
)

// ErrFault means that mapped pages are gone, as when their file has been cut short.
var ErrFault = errors.New("the file has been cut short since it was opened, or cannot be read")

// Survive runs code that reads a file's pages on this goroutine. A page that is gone would otherwise end the process.
func Survive(read func() error) (err error) {
	defer debug.SetPanicOnFault(debug.SetPanicOnFault(true))
	defer func() {
		switch value := recover().(type) {
		case nil:
		case interface{ Addr() uintptr }:
			err = ErrFault
		default:
			panic(value)
		}
	}()
	return read()
}
