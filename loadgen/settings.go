package loadgen

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"strings"
	"time"
)

// Scenario is a pattern of queries.
type Scenario uint8

// The scenarios of MLPerf Inference.
const (
	SingleStream Scenario = iota // one sample at a time, each sent when the last completes
	MultiStream                  // likewise, with several samples in a query
	Server                       // single samples that arrive at random, whatever the system does
	Offline                      // all samples at once, in one query
)

var scenarioNames = [...]string{"SingleStream", "MultiStream", "Server", "Offline"}

// String returns the scenario's name as MLPerf spells it.
func (s Scenario) String() string {
	if s > Offline {
		return fmt.Sprintf("Scenario(%d)", uint8(s))
	}
	return scenarioNames[s]
}

// MarshalText returns the scenario's name.
func (s Scenario) MarshalText() ([]byte, error) { return []byte(s.String()), nil }

// UnmarshalText reads a scenario's name, ignoring case, hyphens and underscores.
func (s *Scenario) UnmarshalText(text []byte) error {
	simple := strings.NewReplacer("-", "", "_", "", " ", "").Replace(string(text))
	for i, name := range scenarioNames {
		if strings.EqualFold(name, simple) {
			*s = Scenario(i)
			return nil
		}
	}
	return fmt.Errorf("%.40q is not one of the scenarios %s", text, strings.Join(scenarioNames[:], ", "))
}

// Settings describes a run. A zero field takes its default, and a negative minimum means none.
type Settings struct {
	Name     string   `json:"name"` // of the system, for the summary
	Scenario Scenario `json:"scenario"`

	// TargetQPS is the rate of arrivals in Server. In Offline it is the samples a
	// second to expect, which sizes the query. Both need it.
	TargetQPS float64 `json:"target_qps"`
	// TargetLatency is Server's bound: 100 ms by default.
	TargetLatency time.Duration `json:"target_latency_ns"`
	// Percentile is the share of queries that are judged: 0.9 by default in SingleStream, else 0.99.
	Percentile float64 `json:"percentile"`
	// SamplesPerQuery is for MultiStream: 8 by default.
	SamplesPerQuery int `json:"samples_per_query"`

	MinDuration time.Duration `json:"min_duration_ns"` // 10 s by default
	MaxDuration time.Duration `json:"max_duration_ns"` // none by default
	MinQueries  int           `json:"min_query_count"` // 100 by default; samples, in Offline
	MaxQueries  int           `json:"max_query_count"` // the limit of 2²⁴ by default

	// Seed decides Server's schedule.
	Seed uint64 `json:"schedule_rng_seed"`
	// IssueThreads is how many goroutines will call [Test.RegisterIssueQueryThread],
	// in Server. With 0, the test issues from a goroutine of its own.
	IssueThreads int `json:"server_num_issue_query_threads"`

	// Timeout is how long beyond TargetLatency a query is waited for, and how
	// long registrations are: 10 s by default in Server, else a minute. Offline
	// also waits ten times the duration that it expects.
	Timeout time.Duration `json:"timeout_ns"`
}

const (
	maxQueries      = 1 << 24
	maxSamples      = math.MaxInt32
	maxIssueThreads = 1024
	longest         = 1000 * time.Hour
)

// filled checks the settings, and returns them with their defaults.
func (s Settings) filled() (Settings, error) {
	if s.Scenario == SingleStream {
		s.Percentile = cmp.Or(s.Percentile, 0.9)
	}
	if s.Scenario == Server {
		s.Timeout = cmp.Or(s.Timeout, 10*time.Second)
	} else {
		s.IssueThreads = 0
	}
	s.SamplesPerQuery = cmp.Or(s.SamplesPerQuery, 8)
	if s.Scenario != MultiStream {
		s.SamplesPerQuery = 1
	}
	s.Percentile, s.Timeout = cmp.Or(s.Percentile, 0.99), cmp.Or(s.Timeout, time.Minute)
	s.TargetLatency = cmp.Or(s.TargetLatency, 100*time.Millisecond)
	s.MinDuration, s.MinQueries = cmp.Or(s.MinDuration, 10*time.Second), cmp.Or(s.MinQueries, 100)
	if err := s.check(); err != nil {
		return s, fmt.Errorf("loadgen: %w", err)
	}
	if s.Scenario == Offline {
		s.SamplesPerQuery = int(s.offlineSamples())
	}
	return s, nil
}

// offlineSamples has LoadGen's margin of 10%, so that a system at the expected rate passes the minimum duration.
func (s *Settings) offlineSamples() float64 {
	return max(1, float64(s.MinQueries), math.Round(1.1*s.TargetQPS*s.MinDuration.Seconds()))
}

func (s *Settings) check() error {
	needsRate := s.Scenario == Server || s.Scenario == Offline
	switch {
	case s.Scenario > Offline:
		return fmt.Errorf("unknown %v", s.Scenario)
	case !(s.TargetQPS >= 0 && s.TargetQPS <= 1e9) || needsRate && s.TargetQPS < 1e-3:
		return fmt.Errorf("%v needs a target QPS from 0.001 to 1e9, not %g", s.Scenario, s.TargetQPS)
	case !(s.Percentile >= 0.01 && s.Percentile <= 0.999999):
		return fmt.Errorf("the percentile must be a share from 0.01 to 0.999999, such as 0.99, not %g", s.Percentile)
	case s.TargetLatency < 0 || s.MaxDuration < 0 || s.Timeout < 0 || s.MaxQueries < 0 || s.SamplesPerQuery < 0:
		return errors.New("only the minimum duration and query count may be negative")
	case max(s.TargetLatency, s.MinDuration, s.MaxDuration, s.Timeout) > longest:
		return fmt.Errorf("a duration is past the limit of %v", longest)
	case s.IssueThreads < 0 || s.IssueThreads > maxIssueThreads:
		return fmt.Errorf("the number of issuing threads must be from 0 to %d, not %d", maxIssueThreads, s.IssueThreads)
	case s.Scenario == Offline && s.offlineSamples() > maxSamples:
		return fmt.Errorf("%.0f samples are past the limit of %d", s.offlineSamples(), maxSamples)
	case s.Scenario != Offline && s.MinQueries > maxQueries,
		s.Scenario == Server && s.MaxQueries == 0 && s.TargetQPS*s.MinDuration.Seconds() > maxQueries:
		return fmt.Errorf("the run would be past the limit of %d queries", maxQueries)
	}
	return nil
}

// enough reports whether a run may end after so many queries and so much time.
func (s *Settings) enough(queries int, elapsed time.Duration) bool {
	return queries >= s.MinQueries && elapsed >= s.MinDuration ||
		queries >= min(cmp.Or(s.MaxQueries, maxQueries), maxQueries) ||
		s.MaxDuration > 0 && elapsed >= s.MaxDuration
}

// maxOutstanding is the backlog at which Server gives up: several times what a valid run can have.
func (s *Settings) maxOutstanding() int64 {
	return int64(max(1<<16, 4*s.TargetQPS*s.TargetLatency.Seconds()))
}

// patience is how long a query is waited for.
func (s *Settings) patience() time.Duration {
	if s.Scenario == Offline {
		expected := min(float64(s.SamplesPerQuery)/s.TargetQPS, longest.Seconds())
		return s.Timeout + time.Duration(10*expected*float64(time.Second))
	}
	return s.Timeout + s.TargetLatency
}
