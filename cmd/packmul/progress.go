package main

import (
	"fmt"
	"io"
	"os"
	"strings"
	"time"

	"github.com/packmul/packmul/internal/files/text"
	"github.com/packmul/packmul/models/hub"
)

// isTerminal reports whether a file is one that a person reads or types at.
func isTerminal(file *os.File) bool {
	if file == nil {
		return false
	}
	info, err := file.Stat()
	if err != nil || info.Mode()&os.ModeCharDevice == 0 {
		return false
	}
	null, err := os.Stat(os.DevNull)
	return err != nil || !os.SameFile(info, null)
}

// A progressBar is one line of a terminal. It shows nothing elsewhere, or for work that ends at once.
type progressBar struct {
	terminal *os.File // or nil
	next     time.Time
	width    int // of what it shows now
}

const redrawTime = 200 * time.Millisecond

func newProgressBar(w io.Writer) *progressBar {
	file, _ := w.(*os.File)
	if !isTerminal(file) {
		return &progressBar{}
	}
	return &progressBar{terminal: file, next: time.Now().Add(redrawTime)}
}

// show draws a label, and a bar if the total is known.
func (p *progressBar) show(label string, done, total int64) {
	const cells = 20
	if p.terminal == nil || time.Now().Before(p.next) {
		return
	}
	line := fmt.Sprintf("%.48s", text.Plain(label))
	if total > 0 {
		share := min(float64(done)/float64(total), 1)
		line = fmt.Sprintf("[%-*s] %3.0f%% %s", cells, strings.Repeat("=", int(cells*share)), 100*share, line)
	}
	fmt.Fprintf(p.terminal, "\r%-*s", p.width, line)
	p.width, p.next = max(p.width, len(line)), time.Now().Add(redrawTime)
}

func (p *progressBar) clear() {
	if p.width > 0 {
		fmt.Fprintf(p.terminal, "\r%*s\r", p.width, "")
		p.width = 0
	}
}

// downloadLog writes a line as each file of weights begins, for each further tenth, and at least every ten seconds.
func downloadLog(w io.Writer) func(hub.Progress) {
	const parts, longestSilence = 10, 10 * time.Second
	var last hub.Progress
	next := time.Now().Add(longestSilence)
	return func(p hub.Progress) {
		part := func(p hub.Progress) int64 { return parts * p.Done / max(p.Total, 1) }
		isNews := strings.HasSuffix(p.File, ".safetensors") && (p.File != last.File || part(p) != part(last))
		if isNews || time.Now().After(next) {
			fmt.Fprintf(w, "downloading %s: %d%% of %s\n", text.Plain(p.File), 100*p.Done/max(p.Total, 1),
				megabytes(p.Total))
			last, next = p, time.Now().Add(longestSilence)
		}
	}
}
