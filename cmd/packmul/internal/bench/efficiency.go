package bench

import (
	"slices"

	"github.com/packmul/packmul/internal/testing/measure"
)

// fewestThreads returns the row of the same case that had the fewest threads, which may be the row itself.
func (r *Report) fewestThreads(row *Row) *Row {
	fewest := row
	for i := range r.Rows {
		other := r.Rows[i].Case
		other.Threads = row.Threads
		if other == row.Case && r.Rows[i].Threads < fewest.Threads {
			fewest = &r.Rows[i]
		}
	}
	return fewest
}

// sweepsThreads reports whether some case ran on several numbers of threads.
func (r *Report) sweepsThreads() bool {
	return slices.ContainsFunc(r.Rows, func(row Row) bool { return r.fewestThreads(&row).Threads < row.Threads })
}

// efficiency returns a row's speed for each thread, as a share of that with the fewest threads.
func (r *Report) efficiency(row *Row) float64 {
	threadSeconds := func(row *Row) float64 { return float64(row.Threads) * measure.Median(row.Seconds) }
	return threadSeconds(r.fewestThreads(row)) / threadSeconds(row)
}
