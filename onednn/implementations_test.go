//go:build acl && !noacl

package onednn

import (
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestInfoNamesEveryImplementation(t *testing.T) {
	var used implementations
	for rows, name := range []string{"gemm:acl", "brg:sve_256", "gemm:acl", "brg:sve_256"} {
		used.record(name, rows)
	}
	kernel, note := used.describe()
	assert.Equal(t, "gemm:acl + brg:sve_256", kernel)
	assert.Equal(t, "; calls such as M = 1 have run as brg:sve_256 instead", note)
}
