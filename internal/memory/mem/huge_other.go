//go:build !linux

package mem

// MoveToHugePages does nothing here.
func MoveToHugePages([]byte) {}

// KeepSmallPages does nothing here.
func KeepSmallPages([]byte) {}
