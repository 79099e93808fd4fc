//go:build purego || !(amd64 || arm64)

package probe

import "github.com/packmul/packmul/internal/engine/isa"

var probes [isa.Count]*Probes
