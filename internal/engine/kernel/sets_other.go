//go:build purego || !(amd64 || arm64)

package kernel

import "github.com/packmul/packmul/internal/engine/isa"

var sets = [isa.Count]Set{isa.Portable: portableSet()}
