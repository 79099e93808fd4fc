// Package onednn is the backend that calls oneDNN, in builds with -tags acl. It
// serves package linear, which programs use instead.
package onednn

import "github.com/packmul/packmul/internal/backend"

// New packs a layer for oneDNN, and says what will run it. With isAuto, it
// takes only a layer that ACL runs as it is. The error is a backend.Declined
// if the layer is for the fallback.
func New(spec backend.Spec, isAuto bool) (layer backend.Layer, about string, err error) {
	return newLayer(spec, isAuto)
}
