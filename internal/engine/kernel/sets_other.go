//go:build purego || !(amd64 || arm64)

package kernel

var sets = []*Set{portableSet(), portableInt16Set()}
