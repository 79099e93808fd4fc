package crew

import (
	"runtime"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestCourtesyLetsAnotherGoroutineRun(t *testing.T) {
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(1))
	var ran atomic.Bool
	go ran.Store(true)
	for range 3 { // the scheduler now and then picks the one that gave way
		new(Courtesy).Spend(courtesyWork)
	}
	require.True(t, ran.Load())
}
