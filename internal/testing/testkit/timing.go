package testkit

import (
	"slices"
	"testing"
	"time"
)

// Time returns how long f takes.
func Time(f func()) time.Duration {
	start := time.Now()
	f()
	return time.Since(start)
}

// TimeRatio runs a and b in turn, and returns the median of a's time over b's.
func TimeRatio(bench *testing.B, a, b func()) float64 {
	a()
	b()
	var ratios []float64
	for bench.Loop() {
		ratios = append(ratios, float64(Time(a))/float64(Time(b)))
	}
	slices.Sort(ratios)
	return ratios[len(ratios)/2]
}
