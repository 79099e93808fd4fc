package loadgen

import (
	"encoding/json"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func readConf(t *testing.T, content string) (Settings, []string, error) {
	path, s := filepath.Join(t.TempDir(), "user.conf"), Settings{Scenario: Server}
	require.NoError(t, os.WriteFile(path, []byte(content), 0o600))
	warnings, err := s.ReadConf(path, "llama3.1-8b")
	return s, warnings, err
}

func TestConfPrecedence(t *testing.T) {
	lines := []string{
		"llama3.1-8b.Server.target_qps = 4", "*.Server.target_qps = 3", "llama3.1-8b.*.target_qps = 2", "*.*.target_qps = 1",
		"bert.Server.target_qps = 9", "*.Offline.target_qps = 9",
	}
	for i := range 4 {
		reversed := slices.Clone(lines[i:])
		slices.Reverse(reversed)
		for _, order := range [][]string{lines[i:], reversed} {
			s, _, err := readConf(t, strings.Join(order, "\n"))
			require.NoError(t, err)
			assert.InDelta(t, 4-i, s.TargetQPS, 0)
		}
	}
}

func TestConfAsPeopleTypeIt(t *testing.T) {
	const content = "# a comment\r\n\r\n  LLAMA3.1-8B.server.Target_QPS=1e3 # inline\r\n*.*.target_latency\t=\t12.5\r\n" +
		"*.*.target_latency_percentile = 99.9%\r\n*.*.min_duration = 0\r\n*.*.max_duration = 2 m\r\n*.*.min_query_count = 1\r\n" +
		"*.*.min_query_count = \"500\"\r\n*.*.max_query_count = 900.0\r\n*.*.samples_per_query = 4\r\n" +
		"*.Server.server_num_issue_query_threads = 2\r\n*.*.schedule_rng_seed = 18446744073709551615\r\n*.*.qsl_rng_seed = 1"
	utf16 := "\xff\xfe" + strings.Join(strings.Split(content, ""), "\x00") + "\x00"
	for _, saved := range []string{content, "\ufeff" + content, strings.ReplaceAll(content, "\n", ""), utf16} {
		s, warnings, err := readConf(t, saved)
		require.NoError(t, err)
		assert.Equal(t, Settings{
			Scenario: Server, TargetQPS: 1000, TargetLatency: 12500 * time.Microsecond, Percentile: 0.999, MinDuration: -1,
			MaxDuration: 2 * time.Minute, MinQueries: 500, MaxQueries: 900, SamplesPerQuery: 4, IssueThreads: 2, Seed: 1<<64 - 1,
		}, s)
		require.Len(t, warnings, 1)
		assert.Contains(t, warnings[0], "user.conf:14: qsl_rng_seed")
	}
}

func TestBadConfLineIsNamed(t *testing.T) {
	for line, want := range map[string]string{
		"*.Server.target_qps: 5": "not of the form", "other.*.target_qps = fast": "want a number", "*.*.target_qps = 1,000": "ambiguous",
	} {
		s, _, err := readConf(t, "*.*.target_qps = 1\n\n"+line)
		require.ErrorContains(t, err, "user.conf:3: ")
		require.ErrorContains(t, err, want)
		assert.Zero(t, s.TargetQPS)
	}
}

func TestWhatLoadGenAcceptsIsAccepted(t *testing.T) {
	for line, want := range map[string]string{
		"target_qps = 5": "not of the form", "*.Sever.target_qps = 5": "not one of the scenarios", "word # comment": "not of the form",
		"*.*.target_qsp = 5": "nearest is target_qps", "*.*.target_qps = NaN": "want a number", "*.*.target_qps =": "want a number",
		"*.*.min_query_count = 1.5": "whole number", "*.*.target_latency_percentile = 0.99": "write 99",
		"*.*.min_duration = -1": "milliseconds", "lama3.1-8b.*.target_qps = 7": `not llama3.1-8b; the nearest is "lama3.1-8b"`,
	} {
		s, warnings, err := readConf(t, "*.*.target_qps = 1\n\n"+line)
		require.NoError(t, err)
		assert.Equal(t, Settings{Scenario: Server, TargetQPS: 1}, s)
		require.Len(t, warnings, 1)
		assert.Contains(t, warnings[0], want)
	}
	// One line for each kind of key and value in MLPerf's mlperf.conf, and C's other ways to write a number.
	s, _, err := readConf(t, `3d-unet.*.performance_sample_count_override = 0
		*.*.test05_qsl_rng_seed = 16799458546791641818
		*.Server.target_duration = 0
		*.Server.target_latency = 10
		llama3.1-8b.Server.target_latency = 0
		llama3.1-8b.Server.ttft_latency = 2000
		llama3.1-8b.*.use_token_latencies = 1
		gptj.*.token_latency_scaling_factor = 69
		*.Offline.target_latency_percentile = 90
		*.Server.target_qps = 1.0 50
		*.*.schedule_rng_seed = 0x10`)
	require.NoError(t, err)
	assert.Equal(t, Settings{Scenario: Server, TargetQPS: 50, Seed: 16}, s)
}

func FuzzConf(f *testing.F) {
	f.Add("a.b.Server.target_qps = 5 # c\n*.*.min_duration=1s")
	f.Fuzz(func(t *testing.T, content string) {
		s := Settings{Scenario: SingleStream}
		if _, err := s.applyConf("f", content, "a.b"); err != nil {
			require.Regexp(t, `^loadgen: f:\d+: `, err.Error())
		} else if _, err := s.filled(); err != nil {
			require.ErrorContains(t, err, "past the limit")
		}
	})
}

// The files in testdata are format version 1, which later versions must still read and, unless they raise the version, write.
func TestResultFiles(t *testing.T) {
	stored, err := os.ReadFile("testdata/mlperf_log_summary.json")
	require.NoError(t, err)
	var r Result
	require.NoError(t, json.Unmarshal(stored, &r))
	assert.Equal(t, []any{Server, false, 500, 2}, []any{r.Settings.Scenario, r.Valid, r.Completed, r.OverBound})

	dir := filepath.Join(t.TempDir(), "new")
	require.NoError(t, r.WriteFiles(dir))
	for _, name := range []string{"mlperf_log_summary.json", "mlperf_log_summary.txt"} {
		want, err := os.ReadFile(filepath.Join("testdata", name))
		require.NoError(t, err)
		got, err := os.ReadFile(filepath.Join(dir, name))
		require.NoError(t, err)
		assert.Equal(t, string(want), string(got))
	}
}

func TestSummaryOfSingleStream(t *testing.T) {
	var b strings.Builder
	require.NoError(t, simulate(t, &fifo{service: ms}, Settings{Name: "a\nb", MinQueries: 708, MinDuration: -1}).WriteSummary(&b))
	for _, want := range []string{
		`SUT name : a\nb`, "90.0th percentile latency (ns) : 1000000\nResult is : VALID\n", "at least 64 queries (708)", "discard 51 highest",
	} {
		assert.Contains(t, b.String(), want)
	}
}

func TestResultsOfEachReleaseOpen(t *testing.T) {
	paths, err := filepath.Glob("../testdata/release/*/mlperf_log_summary.json")
	require.NoError(t, err)
	require.NotEmpty(t, paths)
	for _, path := range paths {
		stored, err := os.ReadFile(path)
		require.NoError(t, err)
		var r Result
		require.NoError(t, json.Unmarshal(stored, &r))
		var again strings.Builder
		require.NoError(t, r.WriteJSON(&again))
		assert.JSONEq(t, string(stored), again.String())
	}
}
