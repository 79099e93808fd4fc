//go:build !unix

package mem

// Map returns n zero bytes. Here they come from the Go heap.
func Map(n int) ([]byte, error) { return Aligned(n), nil }

// Probe cannot ask the Go heap, and so never fails.
func Probe(int) error { return nil }

// Unmap leaves b to the garbage collector.
func Unmap([]byte) {}
