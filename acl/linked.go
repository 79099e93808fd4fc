//go:build acl && !noacl

package acl

import "github.com/packmul/packmul/cgo"

const linked = cgo.HasACL
