//go:build purego || !(amd64 || arm64)

package rows

import "github.com/packmul/packmul/internal/engine/isa"

var sets = [isa.Count]Routines{isa.Portable: portable}
