//go:build purego || !(amd64 || arm64)

package kernel

// Assembly reports whether this build has assembly kernels.
const Assembly = false

func detect() []*ISA { return nil }
