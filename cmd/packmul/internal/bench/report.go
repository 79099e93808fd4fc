package bench

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"runtime"
	"slices"
	"strings"

	"github.com/klauspost/cpuid/v2"
	"gonum.org/v1/gonum/stat"

	"github.com/packmul/packmul/internal/files/textfile"
	"github.com/packmul/packmul/internal/testing/measure"
)

const (
	reportFormat  = "packmul-bench"
	reportVersion = 1
	maxReportSize = 64 << 20
)

// Report is a sweep's samples. Its JSON form is a released file format: see docs/benchmarks.md.
type Report struct {
	Format  string `json:"format"`
	Version int    `json:"version"`
	CPU     string `json:"cpu"`
	System  string `json:"system"`
	Rows    []Row  `json:"rows"`
}

// Case is what compare matches rows by.
type Case struct {
	Layer     string `json:"layer"`
	N         int    `json:"n"`
	K         int    `json:"k"`
	M         int    `json:"m"`
	Type      string `json:"type"`
	IsRounded bool   `json:"bf16_math"`
	Backend   string `json:"backend"`
	Threads   int    `json:"threads"`
	Pool      string `json:"pool"`

	Order        Order `json:"mul_b,omitempty"`
	Cached       bool  `json:"cached,omitempty"`
	PlainPacking bool  `json:"plain_packing,omitempty"`
	IsInt16      bool  `json:"int16_math,omitempty"`
}

// Row holds one value for each repetition in each of its lists.
type Row struct {
	Case
	Kernel       string      `json:"kernel"`
	CompactBytes int64       `json:"compact_bytes,omitempty"`
	Error        float64     `json:"error,omitempty"`
	FromMemory   bool        `json:"from_memory"`
	Seconds      []float64   `json:"seconds"`
	PeakGFLOPS   []float64   `json:"peak_gflops,omitempty"`
	ReadGBps     []float64   `json:"read_gbps,omitempty"`
	Peers        []PeerTimes `json:"peers,omitempty"`
}

// PeerTimes is a peer's seconds for each call. It has none if it cannot run the case.
type PeerTimes struct {
	Name    string    `json:"name"`
	Seconds []float64 `json:"seconds"`
}

// CPUName returns the processor's name, as far as it is known.
func CPUName() string {
	if name := strings.TrimSpace(cpuid.CPU.BrandName); name != "" {
		return name
	}
	return runtime.GOARCH
}

func newReport() *Report {
	return &Report{
		Format: reportFormat, Version: reportVersion, CPU: CPUName(),
		System: fmt.Sprintf("%s/%s, %s", runtime.GOOS, runtime.GOARCH, runtime.Version()),
	}
}

// WriteJSON writes the form that ReadReport reads.
func (r *Report) WriteJSON(w io.Writer) error {
	encoder := json.NewEncoder(w)
	encoder.SetIndent("", "  ")
	return encoder.Encode(r)
}

// ReadReport reads and checks a report.
func ReadReport(from io.Reader) (*Report, error) {
	content, err := textfile.ReadAll(from, maxReportSize)
	const remedy = "make one with packmul bench -o json"
	if err != nil {
		return nil, fmt.Errorf("this is not a benchmark report: %w; %s", err, remedy)
	}
	var head struct {
		Format  string `json:"format"`
		Version int    `json:"version"`
	}
	if err := json.Unmarshal([]byte(content), &head); err != nil {
		return nil, fmt.Errorf("not a benchmark report (%w); %s", err, remedy)
	}
	if head.Format != reportFormat {
		return nil, errors.New("not a benchmark report; " + remedy)
	}
	if head.Version != reportVersion {
		return nil, fmt.Errorf("the report has version %d, and this packmul reads version %d", head.Version, reportVersion)
	}
	var report Report
	if err := json.Unmarshal([]byte(content), &report); err != nil {
		return nil, err
	}
	for i, row := range report.Rows {
		if len(row.Seconds) == 0 || slices.Min(row.Seconds) <= 0 {
			return nil, fmt.Errorf("row %d has no positive times", i+1)
		}
	}
	return &report, nil
}

// medianOf returns the median of a figure over the repetitions. Taking a ratio
// within each repetition cancels the machine's drift.
func (r *Row) medianOf(figure func(repetition int) float64) float64 {
	values := make([]float64, len(r.Seconds))
	for i := range values {
		values[i] = figure(i)
	}
	return measure.Median(values)
}

func (r *Row) gigaflop() float64 { return 2 * float64(r.M) * float64(r.N) * float64(r.K) / 1e9 }

// gigabytes is the size of the weights as they are read.
func (r *Row) gigabytes() float64 {
	if r.CompactBytes > 0 {
		return float64(r.CompactBytes) / 1e9
	}
	size := 2.0
	if r.Type == "float32" && !strings.HasSuffix(r.Kernel, "bf16") && !strings.HasPrefix(r.Kernel, "int16") {
		size = 4
	}
	return size * float64(r.N) * float64(r.K) / 1e9
}

// spread is the standard deviation as a share of the mean.
func (r *Row) spread() float64 {
	if len(r.Seconds) < 2 {
		return 0
	}
	mean, deviation := stat.MeanStdDev(r.Seconds, nil)
	return deviation / mean
}

// roofline returns the share reached of whichever limit is the tighter, and its name.
func (r *Row) roofline() (share float64, limit string) {
	if len(r.PeakGFLOPS) == 0 {
		return 0, ""
	}
	ofPeak := r.medianOf(func(i int) float64 { return r.gigaflop() / r.Seconds[i] / r.PeakGFLOPS[i] })
	ofReads := r.medianOf(func(i int) float64 { return r.gigabytes() / r.Seconds[i] / r.ReadGBps[i] })
	if r.FromMemory && ofReads > ofPeak {
		return ofReads, "read"
	}
	return ofPeak, "FMA"
}

// speedUp returns how many times faster than a peer the row is, or 0 if the peer did not run.
func (r *Row) speedUp(peer int) float64 {
	theirs := r.Peers[peer].Seconds
	if len(theirs) == 0 {
		return 0
	}
	return r.medianOf(func(i int) float64 { return theirs[i] / r.Seconds[i] })
}

// rivals lists the peers that are not packmul itself, and that ran.
func (r *Row) rivals() (peers []int) {
	for i, peer := range r.Peers {
		if peer.Name != repackPeer && peer.Name != packedPeer && peer.Name != roundingPeer && len(peer.Seconds) > 0 {
			peers = append(peers, i)
		}
	}
	return peers
}

// overFastest returns the speed-up over the fastest rival, or 0 if none ran.
func (r *Row) overFastest() (least float64) {
	for i, peer := range r.rivals() {
		if i == 0 || r.speedUp(peer) < least {
			least = r.speedUp(peer)
		}
	}
	return least
}
