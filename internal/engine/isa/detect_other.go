//go:build purego || !(amd64 || arm64)

package isa

// Assembly reports whether this build has assembly kernels.
const Assembly = false

func detect() []Level { return nil }
