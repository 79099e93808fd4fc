//go:build unix && !linux

package mem

func adviseHuge([]byte) {}

// MoveToHugePages does nothing here.
func MoveToHugePages([]byte) {}
