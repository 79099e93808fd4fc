package textfile

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"strings"
	"unicode/utf8"
)

// MaxLineBytes bounds a line of a user's file.
const MaxLineBytes = 16 << 20

const (
	groupBytes = 256 << 10
	groupLines = 4096
)

// EachGroup calls visit with the lines of r, and the number of the first. A group ends wherever the input
// pauses, so a program can ask line by line. If a line is bad, those before it are visited first.
// It returns when ctx ends, even if r is blocked.
func EachGroup(ctx context.Context, r io.Reader, visit func(first int, lines []string) error) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	groups := make(chan []string)
	var readErr error
	go func() {
		defer close(groups)
		readErr = readGroups(r, func(lines []string) bool {
			select {
			case groups <- lines:
			case <-ctx.Done():
			}
			return ctx.Err() == nil
		})
	}()
	for next := 1; ; {
		select {
		case <-ctx.Done():
			return ctx.Err()
		case lines, goesOn := <-groups:
			if !goesOn && readErr != nil {
				return fmt.Errorf("line %d: %w", next, readErr)
			}
			if !goesOn {
				return ctx.Err()
			}
			if err := visit(next, lines); err != nil {
				return err
			}
			next += len(lines)
		}
	}
}

// EachLine is EachGroup for one line at a time. An error gains the line's number.
func EachLine(ctx context.Context, r io.Reader, visit func(line string) error) error {
	return EachGroup(ctx, r, func(first int, lines []string) error {
		for i, line := range lines {
			if err := visit(line); err != nil {
				return fmt.Errorf("line %d: %w", first+i, err)
			}
		}
		return nil
	})
}

func readGroups(r io.Reader, send func([]string) bool) error {
	in := bufio.NewReaderSize(r, groupBytes)
	// Looking for a byte-order mark waits for three bytes, and a short first line must not wait.
	start, _ := in.Peek(1)
	if len(start) == 1 && start[0] >= 0xef {
		in = bufio.NewReaderSize(NewReader(in), groupBytes)
	}
	var group []string
	for {
		line, err := readLine(in)
		if err == nil {
			group = append(group, line)
		}
		ahead, _ := in.Peek(in.Buffered())
		if len(group) > 0 && (err != nil || len(group) == groupLines || bytes.IndexByte(ahead, '\n') < 0) {
			if !send(group) {
				return nil
			}
			group = nil
		}
		if errors.Is(err, io.EOF) {
			return nil
		}
		if err != nil {
			return err
		}
	}
}

func readLine(in *bufio.Reader) (string, error) {
	var whole strings.Builder
	err := bufio.ErrBufferFull
	for errors.Is(err, bufio.ErrBufferFull) && whole.Len() <= MaxLineBytes {
		var part []byte
		part, err = in.ReadSlice('\n')
		whole.Write(part)
	}
	line := strings.TrimRight(whole.String(), "\r\n")
	switch {
	case strings.Contains(line, "\x00"):
		return "", errNUL
	case strings.Contains(line, "\r"):
		return "", errors.New("it has a carriage return (CR) inside; save the file with LF or CRLF at the end of each line")
	case whole.Len() > MaxLineBytes:
		return "", fmt.Errorf("it is past the limit of %d bytes", MaxLineBytes)
	case err != nil && (whole.Len() == 0 || !errors.Is(err, io.EOF)):
		return "", err
	case !utf8.ValidString(line):
		return "", errors.New("it is not UTF-8 text; save the file in that encoding")
	}
	return line, nil
}
