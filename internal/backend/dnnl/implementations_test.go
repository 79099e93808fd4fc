package dnnl

import (
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestOnlyALibraryWithARowIsPreferredAndNeverAReference(t *testing.T) {
	names := []string{
		"gemm:acl", "lowp_gemm:acl", "matmul:kai", "brg:sve_256", "gemm:jit:f32", "ref:any", "ref:acl", "acl_ref:any",
	}
	among := func(libraries []library, architecture string) []string {
		return slices.DeleteFunc(slices.Clone(names), func(name string) bool {
			return !isAmong(name, libraries, architecture)
		})
	}
	assert.Equal(t, names[:2], among(preferred, "arm64"))
	assert.Empty(t, among(preferred, "amd64"))
	assert.Equal(t, names[:3], among(append(slices.Clone(preferred), library{"arm64", "kai"}), "arm64"))
	assert.Empty(t, among([]library{{"arm64", "any"}}, "arm64"))
}
