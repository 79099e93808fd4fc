//go:build acl && !noacl

package onednn

import (
	"runtime"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/packmul/packmul/internal/backend/dnnl"
	"github.com/packmul/packmul/internal/memory/view"
)

func TestOnlyOldVersionsHaveFaults(t *testing.T) {
	for version, old := range map[string]bool{"3.7.2": true, "3.13.3": true, "?": true, "3.13.4": false, "3.14.0": false, "4.0.0": false} {
		assert.Equal(t, old && runtime.GOARCH == "amd64", faultsOf("oneDNN "+version) != faults{}, version)
	}
}

func TestFaultsSpoilOnlyTheirShapes(t *testing.T) {
	all := faults{mixedTypes: true, loneSum: true, paddedK: true}
	for shape, spoiled := range map[dnnl.Shape]bool{
		{Input: view.Float32, Weights: view.Float32, K: 33}:   false,
		{Input: view.Float32, Weights: view.Float16, K: 64}:   true,
		{Input: view.BFloat16, Weights: view.BFloat16, K: 64}: false,
		{Input: view.BFloat16, Weights: view.BFloat16, K: 33}: true,
	} {
		assert.Equal(t, spoiled, all.spoils(shape), "%+v", shape)
		assert.False(t, faults{}.spoils(shape))
	}
}
