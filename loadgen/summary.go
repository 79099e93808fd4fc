package loadgen

import (
	"encoding/json"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/packmul/packmul/internal/files/atomicfile"
	"github.com/packmul/packmul/internal/files/text"
)

const resultFormat, resultVersion = "packmul-loadgen", 1

// WriteFiles writes mlperf_log_summary.txt and mlperf_log_summary.json into dir, which it creates if need be.
func (r *Result) WriteFiles(dir string) error {
	if err := os.MkdirAll(dir, 0o777); err != nil {
		return err
	}
	if err := atomicfile.Write(filepath.Join(dir, "mlperf_log_summary.json"), r.WriteJSON); err != nil {
		return err
	}
	return atomicfile.Write(filepath.Join(dir, "mlperf_log_summary.txt"), r.WriteSummary)
}

// WriteJSON writes the result with a format name and version. encoding/json reads it back into a Result.
func (r *Result) WriteJSON(w io.Writer) error {
	encoder := json.NewEncoder(w)
	encoder.SetIndent("", "  ")
	return encoder.Encode(struct {
		Format  string `json:"format"`
		Version int    `json:"version"`
		*Result
	}{resultFormat, resultVersion, r})
}

type summary struct {
	strings.Builder
	*Result
}

func (s *summary) line(format string, args ...any) { fmt.Fprintf(s, format+"\n", args...) }

func (s *summary) heading(title string) { s.line("%s\n%s\n%[1]s", strings.Repeat("=", 48), title) }

// WriteSummary writes the result in the layout of LoadGen's mlperf_log_summary.txt.
func (r *Result) WriteSummary(w io.Writer) error {
	s := &summary{Result: r}
	s.verdict()
	s.line("")
	s.statistics()
	s.line("")
	s.parameters()
	s.line("\nWritten by %s, format version %d. This is not an official MLPerf result.", resultFormat, resultVersion)
	_, err := io.WriteString(w, s.String())
	return err
}

func (s *summary) verdict() {
	scenario := s.Settings.Scenario
	s.heading("MLPerf Results Summary")
	s.line("SUT name : %s\nScenario : %v\nMode     : PerformanceOnly", text.Plain(s.Settings.Name), scenario)
	switch scenario {
	case Server:
		s.line("Completed samples per second    : %.2f", s.SamplesPerSecond)
	case Offline:
		s.line("Samples per second: %.2f", s.SamplesPerSecond)
	default:
		s.line("%s percentile latency (ns) : %d", s.ordinal(), s.AtPercentile)
	}
	s.line("Result is : %s", map[bool]string{true: "VALID", false: "INVALID"}[s.Valid])
	for _, c := range s.criteria() {
		s.line("  %s: %s", c.label, map[bool]string{true: "Yes", false: "NO"}[c.met])
	}
	if !s.Valid {
		s.line("Recommendations:")
	}
	for _, reason := range s.Reasons {
		s.line(" * %s.", text.Plain(reason))
	}
	if scenario == Offline {
		return
	}
	s.line("Early Stopping Result:")
	switch needed := s.queriesNeeded(); {
	case s.Completed < needed:
		s.line(" * Run unsuccessful.\n * Processed %d queries, and would need %d.", s.Completed, needed)
	case scenario == Server:
		s.line(" * Run successful.")
	default:
		s.line(" * Processed at least %d queries (%d).", needed, s.Completed)
		s.line(" * Would discard %d highest latency queries.", mostOver(s.Completed, s.Settings.Percentile)-1)
		s.line(" * Early stopping %s percentile estimate: %d", s.ordinal(), s.Estimate)
	}
}

func (s *summary) statistics() {
	s.heading("Additional Stats")
	switch s.Settings.Scenario {
	case Server:
		s.line("Scheduled samples per second : %.2f", s.ScheduledQPS)
	case SingleStream, MultiStream:
		s.line("QPS w/ loadgen overhead         : %.2f", float64(s.Completed)/max(s.Duration, 1).Seconds())
		s.line("QPS w/o loadgen overhead        : %.2f\n", 1/max(s.Latency.Mean, 1).Seconds())
	default:
	}
	nanoseconds := func(label string, d time.Duration) { s.line("%-32s: %d", label+" (ns)", d) }
	l := s.Latency
	nanoseconds("Min latency", l.Min)
	nanoseconds("Max latency", l.Max)
	nanoseconds("Mean latency", l.Mean)
	for i, d := range []time.Duration{l.P50, l.P90, l.P95, l.P97, l.P99, l.P999} {
		nanoseconds(fmt.Sprintf("%.2f percentile latency", []float64{50, 90, 95, 97, 99, 99.9}[i]), d)
	}
	if s.Settings.Scenario == Server {
		s.line("")
		nanoseconds("Mean issue delay", s.Lateness.Mean)
		nanoseconds("99th percentile delay", s.Lateness.P99)
		nanoseconds("Max issue delay", s.Lateness.Max)
	}
}

func (s *summary) parameters() {
	p := s.Settings
	s.heading("Test Parameters Used")
	s.line("samples_per_query : %d\ntarget_qps : %g", p.SamplesPerQuery, p.TargetQPS)
	if p.Scenario != Server {
		p.TargetLatency = 0
	}
	s.line("target_latency (ns): %d", p.TargetLatency)
	s.line("min_duration (ms): %d\nmax_duration (ms): %d", max(0, p.MinDuration.Milliseconds()), p.MaxDuration.Milliseconds())
	s.line("min_query_count : %d\nmax_query_count : %d", max(0, p.MinQueries), p.MaxQueries)
	s.line("schedule_rng_seed : %d\nserver_num_issue_query_threads : %d", p.Seed, p.IssueThreads)
}
