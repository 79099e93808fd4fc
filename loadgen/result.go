package loadgen

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"sort"
	"strings"
	"time"
)

// Result is a run's verdict and figures.
type Result struct {
	Settings Settings `json:"settings"` // with their defaults filled in
	Valid    bool     `json:"valid"`
	Reasons  []string `json:"reasons"` // why it is not

	Issued    int           `json:"issued_queries"`
	Completed int           `json:"completed_queries"`
	Duration  time.Duration `json:"duration_ns"` // from the start to the last completion
	// IssueSpan is what the minimum duration judges: the time until Server's last query was
	// due, or a stream's was issued. Where it is 0, as in Offline, Duration is judged.
	IssueSpan time.Duration `json:"issue_span_ns,omitempty"`
	// SamplesPerSecond is the completed samples over Duration.
	SamplesPerSecond float64 `json:"samples_per_second"`
	// ScheduledQPS is the rate at which Server's queries were due.
	ScheduledQPS float64 `json:"scheduled_qps"`

	// Latency counts from the time for which a query was scheduled.
	Latency Distribution `json:"latency"`
	// AtPercentile is the latency at Settings.Percentile.
	AtPercentile time.Duration `json:"latency_at_percentile_ns"`
	// Lateness is how long after their time Server's queries were issued. Latency includes it.
	Lateness Distribution `json:"issue_lateness"`
	// OverBound is how many of Server's completed queries took longer than TargetLatency.
	OverBound int `json:"queries_over_bound"`
	// Estimate is what the percentile is below, with 99% confidence, in SingleStream and MultiStream.
	Estimate time.Duration `json:"early_stopping_estimate_ns"`
}

// Distribution sums up some times. A percentile p is sorted[floor(n·p)].
type Distribution struct {
	Min  time.Duration `json:"min_ns"`
	Max  time.Duration `json:"max_ns"`
	Mean time.Duration `json:"mean_ns"`
	P50  time.Duration `json:"p50_ns"`
	P90  time.Duration `json:"p90_ns"`
	P95  time.Duration `json:"p95_ns"`
	P97  time.Duration `json:"p97_ns"`
	P99  time.Duration `json:"p99_ns"`
	P999 time.Duration `json:"p99_9_ns"`
}

func percentile(sorted []time.Duration, p float64) time.Duration {
	if len(sorted) == 0 {
		return 0
	}
	// The nudge undoes binary rounding: 100 × 0.29 comes out just under 29.
	return sorted[min(len(sorted)-1, int(math.Floor(float64(len(sorted))*p+1e-7)))]
}

func distributionOf(sorted []time.Duration) Distribution {
	sum := 0.0
	for _, d := range sorted {
		sum += float64(d)
	}
	at := func(p float64) time.Duration { return percentile(sorted, p) }
	return Distribution{
		Min: at(0), Max: at(1), Mean: time.Duration(math.Round(sum / float64(max(1, len(sorted))))),
		P50: at(0.5), P90: at(0.9), P95: at(0.95), P97: at(0.97), P99: at(0.99), P999: at(0.999),
	}
}

func (t *Test) result() *Result {
	var latencies, lateness []time.Duration
	for _, record := range t.records.issued() {
		lateness = append(lateness, time.Duration(record.lateness.Load()-1))
		if latency := record.latency.Load(); latency != 0 {
			latencies = append(latencies, time.Duration(latency-1))
		}
	}
	slices.Sort(latencies)
	slices.Sort(lateness)

	s, n := t.settings, len(latencies)
	r := &Result{
		Settings: s, Reasons: []string{}, Issued: len(lateness), Completed: n, Duration: time.Duration(t.lastCompletion.Load()),
		Latency: distributionOf(latencies), AtPercentile: percentile(latencies, s.Percentile), Lateness: distributionOf(lateness),
	}
	r.SamplesPerSecond = float64(n) * float64(s.SamplesPerQuery) / max(r.Duration, 1).Seconds()
	switch s.Scenario {
	case Server:
		for id, at := range s.schedule() {
			if id >= r.Issued {
				break
			}
			r.ScheduledQPS, r.IssueSpan = float64(id+1)/max(at, 1).Seconds(), max(at, 1)
		}
		if errors.Is(context.Cause(t.over), errFinished) && s.endsAtMaxDuration(r.Issued-1, r.IssueSpan) {
			r.IssueSpan = s.MaxDuration
		}
		r.OverBound = n - sort.Search(n, func(i int) bool { return latencies[i] > s.TargetLatency })
	case SingleStream, MultiStream:
		r.IssueSpan = max(time.Duration(t.lastIssue.Load()), 1)
		if over := mostOver(n, s.Percentile); over > 0 {
			r.Estimate = latencies[n-over]
		}
	default:
	}

	if cause := context.Cause(t.over); !errors.Is(cause, errFinished) {
		r.Reasons = append(r.Reasons, cause.Error())
	}
	for _, c := range r.criteria() {
		if !c.met {
			r.Reasons = append(r.Reasons, c.reason)
		}
	}
	r.Valid = len(r.Reasons) == 0
	return r
}

// A criterion is one line of the summary's verdict.
type criterion struct {
	label  string
	met    bool
	reason string
}

func (r *Result) criteria() (list []criterion) {
	s := &r.Settings
	if s.Scenario == Server {
		list = append(list, criterion{"Performance constraints satisfied ", r.AtPercentile <= s.TargetLatency,
			fmt.Sprintf("the %s percentile latency is %v, over the bound of %v; lower the target QPS", r.ordinal(), r.AtPercentile, s.TargetLatency)})
	}
	span := cmp.Or(r.IssueSpan, r.Duration)
	count, tooShort := r.Completed, fmt.Sprintf("the run took %v, under the minimum of %v", span, s.MinDuration)
	if s.Scenario == Offline {
		count *= s.SamplesPerQuery
		tooShort += "; raise the target QPS to get more samples"
	}
	list = append(list,
		criterion{"Min duration satisfied ", span >= s.MinDuration, tooShort},
		criterion{"Min queries satisfied ", count >= s.MinQueries, fmt.Sprintf("%d queries completed, under the minimum of %d", count, s.MinQueries)})

	needed := r.queriesNeeded()
	tooFew := fmt.Sprintf("early stopping needs %d queries, and %d completed; raise the minimum query count", needed, r.Completed)
	if r.OverBound > 0 {
		tooFew = fmt.Sprintf("with %d over the bound, early stopping needs %d queries, and %d completed", r.OverBound, needed, r.Completed)
	}
	return append(list, criterion{"Early stopping satisfied", r.Completed >= needed, tooFew})
}

func (r *Result) queriesNeeded() int {
	switch r.Settings.Scenario {
	case Server:
		return QueriesNeeded(r.OverBound, r.Settings.Percentile)
	case Offline:
		return 0
	default:
		return QueriesNeeded(1, r.Settings.Percentile)
	}
}

// ordinal has one decimal, as LoadGen's has, or more where the percentile does.
func (r *Result) ordinal() string {
	percent := fmt.Sprintf("%.6g", 100*r.Settings.Percentile)
	if !strings.Contains(percent, ".") {
		percent += ".0"
	}
	return percent + "th"
}
