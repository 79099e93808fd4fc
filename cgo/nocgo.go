//go:build acl && !noacl && !(cgo && linux)

package cgo

// The compiler quotes the text when it refuses this line.
var _ int = "packmul: -tags acl needs Linux and cgo. Source the env file of scripts/build-acl.sh, or drop the tag"
