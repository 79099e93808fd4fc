//go:build !linux

package mem

// MoveToHugePages does nothing here.
func MoveToHugePages([]byte) {}
