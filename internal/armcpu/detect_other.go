//go:build !arm64 || !(linux || darwin)

package armcpu

// Detect has no way to ask here.
func Detect() Features { return Features{} }
