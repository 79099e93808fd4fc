//go:build !acl || noacl

package onednn

import "github.com/packmul/packmul/internal/backend"

func newLayer(backend.Spec, bool) (backend.Layer, string, error) {
	return nil, "", backend.Declined("oneDNN, which Auto uses on Arm servers, is not in this build " +
		"(to link it, run scripts/build-acl.sh and build with -tags acl)")
}
