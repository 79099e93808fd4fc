package loadgen

import (
	"math"
	"sort"

	"gonum.org/v1/gonum/mathext"
)

// QueriesNeeded returns how many queries a run needs, when over of them passed
// the latency bound, to show with 99% confidence that the percentile (such as
// 0.99) is within it. This is MLPerf's early stopping rule.
func QueriesNeeded(over int, percentile float64) int {
	if over < 0 || !(percentile > 0 && percentile < 1) {
		return math.MaxInt32
	}
	// The chance of so few over the bound, were the system only just good enough, is a binomial tail.
	convincing := func(under int) bool {
		return under > 0 && mathext.RegIncBeta(float64(under), float64(over)+1, percentile) <= 0.01
	}
	most := 1
	for most < math.MaxInt32/2 && !convincing(most) {
		most *= 2
	}
	return over + sort.Search(most, convincing)
}

// mostOver returns how many of n queries may be over the bound, or -1 if n is too few for any verdict.
func mostOver(n int, percentile float64) int {
	return sort.Search(n, func(over int) bool { return QueriesNeeded(over, percentile) > n }) - 1
}
