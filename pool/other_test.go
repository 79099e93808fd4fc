//go:build !linux

package pool_test

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/packmul/packmul/cpus"
	"github.com/packmul/packmul/internal/testing/testkit"
	"github.com/packmul/packmul/pool"
)

// No thread is ever placed here.
func assertNoPlacedThreads(*testing.T) {}

func TestOptionsSayWhatCannotBeDone(t *testing.T) {
	got := testkit.Pool(t, pool.Options{CPUs: cpus.Of(0), Pin: true, Priority: pool.High}).Options()
	assert.Equal(t, pool.Options{Threads: 1, CPUs: cpus.Allowed(), Poll: got.Poll}, got)
}
