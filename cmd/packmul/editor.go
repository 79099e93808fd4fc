package main

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"
	"time"
	"unicode"

	"golang.org/x/term"

	"github.com/packmul/packmul/internal/files/textfile"
)

const (
	pasteStart, pasteEnd = "\x1b[200~", "\x1b[201~"
	// longestLine is less than the 4,096 characters past which the library drops keys.
	longestLine = 2000
	// Input that comes with no pause of burstGap was not typed.
	burstGap = 20 * time.Millisecond
)

// An editor reads messages from a terminal. The library edits one short line, so a paste stands there as a label.
type editor struct {
	io.Writer
	terminal *term.Terminal
	file     *os.File // or nil
	chunks   chan []byte
	signals  <-chan os.Signal

	unread  []byte // from the terminal
	keys    []byte // for the library
	byLabel []string
}

func newEditor(ctx context.Context, in io.Reader, out io.Writer, signals <-chan os.Signal) *editor {
	e := &editor{Writer: out, chunks: make(chan []byte), signals: signals}
	e.file, _ = in.(*os.File)
	e.terminal = term.NewTerminal(e, "> ")
	e.terminal.AutoCompleteCallback = e.shortenLine
	go func() {
		defer close(e.chunks)
		for {
			chunk := make([]byte, 4096)
			n, err := in.Read(chunk)
			select {
			case e.chunks <- chunk[:n]:
			case <-ctx.Done():
				return
			}
			if err != nil && (!errors.Is(err, io.EOF) || !isTerminal(e.file)) { // a terminal goes on after Ctrl-D
				return
			}
		}
	}()
	return e
}

// readMessage returns io.EOF after Ctrl-C, Ctrl-D or a signal. Between messages the terminal is as it was.
func (e *editor) readMessage() (message string, err error) {
	if e.file != nil && term.IsTerminal(int(e.file.Fd())) {
		descriptor := int(e.file.Fd())
		before, err := term.MakeRaw(descriptor)
		if err != nil {
			return "", err
		}
		defer term.Restore(descriptor, before) //nolint:errcheck // it fails only if the terminal is gone
		e.terminal.SetBracketedPasteMode(true)
		defer e.terminal.SetBracketedPasteMode(false)
		if width, height, _ := term.GetSize(descriptor); width > 0 {
			_ = e.terminal.SetSize(width, height) // a failure to write shows in ReadLine
		}
	}
	line, err := e.terminal.ReadLine()
	return e.expand(line), err
}

func (e *editor) expand(line string) string { return strings.NewReplacer(e.byLabel...).Replace(line) }

func (e *editor) labelFor(text string) string {
	label := fmt.Sprintf("[text %d: %d bytes]", len(e.byLabel)/2+1, len(text))
	e.byLabel = append(e.byLabel, label, text)
	return label
}

func (e *editor) shortenLine(line string, at int, key rune) (string, int, bool) {
	if len(line) < longestLine || !unicode.IsPrint(key) {
		return "", 0, false
	}
	before := e.labelFor(e.expand(line[:at])) + string(key)
	if at == len(line) {
		return before, len(before), true
	}
	return before + e.labelFor(e.expand(line[at:])), len(before), true
}

// Read gives the library its keys.
func (e *editor) Read(into []byte) (int, error) {
	for len(e.keys) == 0 {
		if err := e.readBurst(); err != nil {
			return 0, err
		}
		e.takeKeys()
	}
	n := copy(into, e.keys)
	e.keys = e.keys[n:]
	return n, nil
}

// readBurst reads up to a pause, or to the end of a paste that has begun.
func (e *editor) readBurst() error {
	isInPaste := false
	for {
		var pause <-chan time.Time
		isKey := len(e.unread) < len(pasteStart) && !bytes.ContainsAny(e.unread, "\r\n\x1b")
		switch {
		case len(e.unread) > textfile.MaxLineBytes:
			return fmt.Errorf("the message is past the limit of %d bytes", textfile.MaxLineBytes)
		case len(e.unread) > 0 && isKey:
			return nil
		case len(e.unread) > 0 && !isInPaste:
			pause = time.After(burstGap)
		}
		select {
		case chunk, isOpen := <-e.chunks:
			if !isOpen && len(e.unread) == 0 {
				return io.EOF
			} else if !isOpen {
				return nil
			}
			e.unread = append(e.unread, chunk...)
			latest := e.unread[max(0, len(e.unread)-len(chunk)-len(pasteStart)):]
			start, end := bytes.LastIndex(latest, []byte(pasteStart)), bytes.LastIndex(latest, []byte(pasteEnd))
			isInPaste = start > end || isInPaste && end < 0
		case <-pause:
			return nil
		case <-e.signals:
			return io.EOF
		}
	}
}

// takeKeys also takes a burst of several lines as a paste, since not every terminal marks one.
func (e *editor) takeKeys() {
	burst := string(e.unread)
	e.unread = nil
	if text := strings.TrimRight(burst, "\r\n"); !strings.Contains(burst, pasteStart) && needsLabel(text, "\r\n") {
		burst = pasteStart + text + pasteEnd + burst[len(text):min(len(text)+1, len(burst))]
	}
	for burst != "" {
		typed, rest, _ := strings.Cut(burst, pasteStart)
		pasted, after, _ := strings.Cut(rest, pasteEnd)
		pasted = strings.NewReplacer("\r\n", "\n", "\r", "\n").Replace(pasted)
		if needsLabel(pasted, "") || strings.ContainsFunc(pasted, unicode.IsControl) {
			pasted = e.labelFor(pasted)
		}
		e.keys = append(e.keys, typed+pasted...)
		burst = after
	}
}

func needsLabel(text, breaks string) bool {
	return len(text) > longestLine || strings.ContainsAny(text, breaks)
}
