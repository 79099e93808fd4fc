package loadgen

import (
	"context"
	"fmt"
	"math"
)

// Peak is what a search found.
type Peak struct {
	Best   *Result   // the valid run with the highest target QPS, or nil if none was valid
	Trials []*Result // every run, in order
}

// FindPeak searches for the highest QPS at which a Server run is valid, to
// within 5%. trial runs the test at one rate, on a system with no backlog.
// The rate doubles or halves from start until the verdict flips, and then the
// gap is bisected. It gives up below a sixteenth of start, or after 24 trials.
//
// Give the runs a MinQueries of QueriesNeeded or more, or low rates fail for
// want of queries. On an error, the trials so far are returned too.
func FindPeak(ctx context.Context, start float64, trial func(ctx context.Context, qps float64) (*Result, error)) (Peak, error) {
	const precision, lowest, maxTrials = 1.05, 1.0 / 16, 24
	var peak Peak
	if !(start > 0) || math.IsInf(start, 0) {
		return peak, fmt.Errorf("loadgen: the search must start at a positive QPS, not %g", start)
	}
	valid, invalid := 0.0, math.Inf(1)
	for qps := start; len(peak.Trials) < maxTrials && qps >= start*lowest && invalid > valid*precision; {
		result, err := trial(ctx, qps)
		if err != nil {
			return peak, err
		}
		peak.Trials = append(peak.Trials, result)
		if result.Valid {
			valid, peak.Best = qps, result
		} else {
			invalid = qps
		}
		switch {
		case valid == 0:
			qps /= 2
		case math.IsInf(invalid, 0):
			qps *= 2
		default:
			qps = math.Sqrt(valid * invalid)
		}
	}
	return peak, nil
}
