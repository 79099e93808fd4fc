package main

import (
	"bufio"
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"strings"
	"unicode/utf8"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/packmul/packmul/models/encoder"
)

const batchLines, maxLineBytes = 512, 16 << 20

// embedLines answers with all the lines that have come so far, so a program can also ask line by line.
func embedLines(ctx context.Context, model *encoder.Model, in io.Reader, out io.Writer) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	lines := make(chan string, batchLines)
	var readErr error
	go func() {
		defer close(lines)
		readErr = readLines(ctx, in, lines)
	}()
	for {
		select {
		case <-ctx.Done():
			return ctx.Err()
		case first, goesOn := <-lines:
			if !goesOn {
				return readErr
			}
			batch := []string{first}
			for range len(lines) {
				batch = append(batch, <-lines)
			}
			if err := writeEmbeddings(ctx, model, batch, out); err != nil {
				return err
			}
		}
	}
}

func readLines(ctx context.Context, in io.Reader, lines chan<- string) error {
	buffered := bufio.NewReader(in)
	in = buffered
	// Looking for a byte-order mark waits for three bytes, and a short first line must not wait.
	if start, _ := buffered.Peek(1); len(start) == 1 && start[0] >= 0xef {
		in = transform.NewReader(in, unicode.BOMOverride(transform.Nop))
	}
	scanner := bufio.NewScanner(in)
	scanner.Buffer(nil, maxLineBytes)
	for number := 1; scanner.Scan(); number++ {
		line := strings.TrimRight(scanner.Text(), "\r")
		if !utf8.ValidString(line) || strings.Contains(line, "\r") {
			return fmt.Errorf("line %d: it is not UTF-8 text, or has a carriage return (CR) inside", number)
		}
		select {
		case lines <- line:
		case <-ctx.Done():
			return ctx.Err()
		}
	}
	if errors.Is(scanner.Err(), bufio.ErrTooLong) {
		return fmt.Errorf("a line is past the limit of %d bytes", maxLineBytes)
	}
	return scanner.Err()
}

// writeEmbeddings writes only whole lines.
func writeEmbeddings(ctx context.Context, model *encoder.Model, texts []string, out io.Writer) error {
	vectors, err := model.Embed(ctx, texts)
	if err != nil {
		return err
	}
	var lines bytes.Buffer
	for _, vector := range vectors {
		if err := json.NewEncoder(&lines).Encode(vector); err != nil {
			return err
		}
	}
	_, err = lines.WriteTo(out)
	return err
}
