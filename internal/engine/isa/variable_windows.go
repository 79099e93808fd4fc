package isa

import (
	"slices"
	"sync"

	"golang.org/x/sys/windows"
)

var (
	variableName, _ = windows.UTF16PtrFromString(Variable)

	lastRead struct {
		sync.Mutex
		room  [64]uint16
		units []uint16
		value string
	}
)

// readVariable stands in for os.Getenv, which allocates here, and every operator reads the variable.
func readVariable() string {
	lastRead.Lock()
	defer lastRead.Unlock()
	n, _ := windows.GetEnvironmentVariable(variableName, &lastRead.room[0], uint32(len(lastRead.room))) // n is 0 if it is not set
	if int(n) > len(lastRead.room) {
		value, _ := windows.Getenv(Variable)
		return value
	}
	if units := lastRead.room[:n]; !slices.Equal(units, lastRead.units) {
		lastRead.units, lastRead.value = slices.Clone(units), windows.UTF16ToString(units)
	}
	return lastRead.value
}
