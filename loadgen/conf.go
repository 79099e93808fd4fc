package loadgen

import (
	"errors"
	"fmt"
	"maps"
	"math"
	"os"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/packmul/packmul/internal/files/text"
	"github.com/packmul/packmul/internal/files/textfile"
)

const maxConfBytes = 1 << 20

// ReadConf applies a user.conf, whose lines are "model.Scenario.key = value",
// to the settings' scenario and the named model. An exact match beats
// *.Scenario, then model.*, then *.*, and of equals the last line wins.
//
// Any file that MLPerf's LoadGen accepts is accepted. An error names the file and
// line, and leaves s as it was. The warnings name what was passed over, for showing to the user.
func (s *Settings) ReadConf(path, model string) (warnings []string, err error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, fmt.Errorf("loadgen: %w", err)
	}
	content, err := textfile.ReadAll(file, maxConfBytes)
	err = errors.Join(err, file.Close())
	if err != nil {
		return nil, fmt.Errorf("loadgen: %s: %w", path, err)
	}
	return s.applyConf(path, content, model)
}

var lineBreak = regexp.MustCompile(`\r\n|\r|\n`)

func (s *Settings) applyConf(path, content, model string) (warnings []string, err error) {
	var matching []confLine
	models := map[string]bool{}
	for i, written := range lineBreak.Split(content, -1) {
		bare, _, _ := strings.Cut(written, "#")
		bare = strings.TrimSpace(strings.ReplaceAll(bare, "\ufeff", ""))
		if bare == "" {
			continue
		}
		line, err := parseConfLine(bare)
		if err != nil {
			var accepted bool
			line, accepted, err = parseAsLoadGen(written, err)
			if !accepted {
				return nil, fmt.Errorf("loadgen: %s:%d: %w", path, i+1, err)
			}
		}
		if line.model != "*" {
			models[strings.ToLower(line.model)] = true
		}
		switch {
		case line.model != "*" && !strings.EqualFold(line.model, model), !line.anyScenario && line.scenario != s.Scenario:
			continue
		case err != nil:
			warnings = append(warnings, fmt.Sprintf("%s:%d: the line is passed over: %v", path, i+1, err))
		case line.apply == nil:
			warnings = append(warnings, fmt.Sprintf("%s:%d: %s has no effect here", path, i+1, line.key))
		default:
			matching = append(matching, line)
		}
	}
	if len(models) > 0 && !models[strings.ToLower(model)] {
		nearest := text.Nearest(model, slices.Sorted(maps.Keys(models)))
		warnings = append(warnings, fmt.Sprintf("%s names models, but not %s; the nearest is %.60q", path, text.Plain(model), nearest))
	} else if len(matching) == 0 {
		warnings = append(warnings, fmt.Sprintf("%s has no setting for %s.%v", path, text.Plain(model), s.Scenario))
	}
	slices.SortStableFunc(matching, func(a, b confLine) int { return a.rank() - b.rank() })
	for _, line := range matching {
		line.apply(s)
	}
	return warnings, nil
}

// cNumber matches what C's strtoul or strtod reads to its end.
var cNumber = regexp.MustCompile(`(?i)^[+-]?((\d+\.?\d*|\.\d+)(e[+-]?\d+)?|0x([\da-f]+\.?[\da-f]*|\.[\da-f]+)(p[+-]?\d+)?|inf(inity)?|nan(\(\w*\))?)$`)

// parseAsLoadGen gives a line that failed a second reading. LoadGen takes any word as a key, then
// perhaps "=" and any numbers, of which the last counts. An accepted line may still have an error.
func parseAsLoadGen(written string, failure error) (line confLine, accepted bool, err error) {
	words := strings.Fields(written)
	if len(words) > 1 && words[1] == "#" {
		words = words[:1]
	}
	if len(words) > 1 && words[1] != "=" {
		return line, false, failure
	}
	value := ""
	for _, value = range words[min(2, len(words)):] {
		if !cNumber.MatchString(value) {
			return line, false, failure
		}
	}
	if n, err := strconv.ParseUint(strings.TrimPrefix(value, "+"), 0, 64); err == nil {
		value = strconv.FormatUint(n, 10)
	}
	line, err = parseConfLine(words[0] + "=" + value)
	return line, true, err
}

type confLine struct {
	model, key  string
	scenario    Scenario
	anyScenario bool
	apply       func(*Settings) // nil for a key of LoadGen's that has no meaning here
}

func (l confLine) rank() (rank int) {
	if !l.anyScenario {
		rank += 2
	}
	if l.model != "*" {
		rank++
	}
	return rank
}

func parseConfLine(written string) (line confLine, err error) {
	line.model, line.anyScenario = "*", true // until the line says whom it concerns
	name, value, hasValue := strings.Cut(written, "=")
	// From the right, since a model's name may hold dots: llama3.1-8b.
	parts := strings.Split(name, ".")
	if !hasValue || len(parts) < 3 || strings.TrimSpace(parts[0]) == "" {
		return line, fmt.Errorf("%.60q is not of the form model.Scenario.key = value, such as *.Server.target_qps = 100", written)
	}
	last := len(parts) - 1
	line.model, line.key = strings.TrimSpace(strings.Join(parts[:last-1], ".")), strings.ToLower(strings.TrimSpace(parts[last]))
	if scenario := strings.TrimSpace(parts[last-1]); scenario != "*" {
		if err := line.scenario.UnmarshalText([]byte(scenario)); err != nil {
			return line, err
		}
		line.anyScenario = false
	}

	parse := confKeys[line.key]
	if parse == nil {
		if unusedKey.MatchString(line.key) {
			return line, nil
		}
		return line, fmt.Errorf("unknown key %.60q; the nearest is %s", line.key, text.Nearest(line.key, slices.Sorted(maps.Keys(confKeys))))
	}
	value = strings.Trim(strings.TrimSpace(value), `"'`)
	line.apply, err = parse(value)
	if err != nil {
		return line, fmt.Errorf("%s = %.40q: %w", line.key, value, err)
	}
	return line, nil
}

// unusedKey matches LoadGen's other keys, so that a real mlperf.conf can be read.
var unusedKey = regexp.MustCompile(`^(performance_\w+|accuracy_\w+|\w+_rng_seed|test05\w*|(ttft|tpot)_latency|target_duration|max_async_queries|` +
	`(use|infer)_token_latencies|token_latency_scaling_factor|sample_concatenate_permutation|use_grouped_qsl|print_timestamps|` +
	`(server_)?coalesce_queries|mode)$`)

// A keyParser checks a value, and returns what sets it.
type keyParser func(value string) (func(*Settings), error)

func key[T any](parse func(string) (T, error), set func(*Settings, T)) keyParser {
	return func(value string) (func(*Settings), error) {
		parsed, err := parse(value)
		return func(s *Settings) { set(s, parsed) }, err
	}
}

// orNone turns a minimum of 0, which to Settings means the default, into none.
func orNone[T int | time.Duration](minimum T) T {
	if minimum == 0 {
		return -1
	}
	return minimum
}

var confKeys = map[string]keyParser{
	"target_qps":                     key(number(1e-3, 1e9), func(s *Settings, v float64) { s.TargetQPS = v }),
	"target_latency":                 key(milliseconds, func(s *Settings, v time.Duration) { s.TargetLatency = v }),
	"target_latency_percentile":      key(percent, func(s *Settings, v float64) { s.Percentile = v }),
	"min_duration":                   key(milliseconds, func(s *Settings, v time.Duration) { s.MinDuration = orNone(v) }),
	"max_duration":                   key(milliseconds, func(s *Settings, v time.Duration) { s.MaxDuration = v }),
	"min_query_count":                key(count(0, maxSamples), func(s *Settings, v int) { s.MinQueries = orNone(v) }),
	"max_query_count":                key(count(0, maxSamples), func(s *Settings, v int) { s.MaxQueries = v }),
	"samples_per_query":              key(count(1, maxSamples), func(s *Settings, v int) { s.SamplesPerQuery = v }),
	"server_num_issue_query_threads": key(count(0, maxIssueThreads), func(s *Settings, v int) { s.IssueThreads = v }),
	"schedule_rng_seed":              key(seed, func(s *Settings, v uint64) { s.Seed = v }),
}

func number(least, most float64) func(string) (float64, error) {
	return func(s string) (float64, error) {
		if strings.Contains(s, ",") {
			return 0, errors.New("a comma is ambiguous; write 1000 or 1.5")
		}
		v, err := strconv.ParseFloat(s, 64)
		if err != nil || !(v >= least && v <= most) {
			return 0, fmt.Errorf("want a number from %g to %.10g", least, most)
		}
		return v, nil
	}
}

func count(least, most int) func(string) (int, error) {
	return func(s string) (int, error) {
		v, err := number(float64(least), float64(most))(s)
		if err == nil && v != math.Trunc(v) {
			err = errors.New("want a whole number")
		}
		return int(v), err
	}
}

// milliseconds reads LoadGen's bare number, or a duration with its unit.
func milliseconds(s string) (time.Duration, error) {
	d, err := time.ParseDuration(strings.Join(strings.Fields(s), ""))
	if err != nil {
		v, err := number(0, float64(longest.Milliseconds()))(s)
		if err != nil {
			return 0, fmt.Errorf("%w (milliseconds), or a duration such as 10s", err)
		}
		d = time.Duration(math.Round(v * float64(time.Millisecond)))
	}
	if d < 0 || d > longest {
		return 0, fmt.Errorf("want a duration from 0 to %v", longest)
	}
	return d, nil
}

func percent(s string) (float64, error) {
	v, err := number(0, 99.9999)(strings.TrimSpace(strings.TrimSuffix(s, "%")))
	if err == nil && v <= 1 {
		err = errors.New("this is in percent: write 99 for the 99th percentile")
	}
	return math.Round(v*1e4) / 1e6, err
}

func seed(s string) (uint64, error) {
	v, err := strconv.ParseUint(s, 10, 64)
	if err != nil {
		return 0, errors.New("want a whole number below 2⁶⁴")
	}
	return v, nil
}
