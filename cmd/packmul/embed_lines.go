package main

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"

	"github.com/packmul/packmul/internal/files/textfile"
)

// An embedder is a method of encoder.Model.
type embedder func(ctx context.Context, texts []string) ([][]float32, error)

// embedLines writes only whole lines. If a line is bad, those before it are still written.
func embedLines(ctx context.Context, embed embedder, in io.Reader, out io.Writer) error {
	var lines bytes.Buffer
	var write func(first int, texts []string) error
	write = func(first int, texts []string) error {
		vectors, err := embed(ctx, texts)
		switch {
		case ctx.Err() != nil && err != nil:
			return ctx.Err()
		case err != nil && len(texts) == 1:
			return fmt.Errorf("line %d: %w", first, cause(err))
		case err != nil: // halve the group until the bad line is alone
			half := len(texts) / 2
			if err := write(first, texts[:half]); err != nil {
				return err
			}
			return write(first+half, texts[half:])
		}
		lines.Reset()
		for _, vector := range vectors {
			if err := json.NewEncoder(&lines).Encode(vector); err != nil {
				return err
			}
		}
		_, err = out.Write(lines.Bytes())
		return err
	}
	return textfile.EachGroup(ctx, in, func(first int, texts []string) error {
		for start := 0; start < len(texts); start += mostTexts {
			if err := write(first+start, texts[start:min(start+mostTexts, len(texts))]); err != nil {
				return err
			}
		}
		return nil
	})
}

// mostTexts keeps the threads busy, and the output coming.
const mostTexts = 512

// cause drops the text's index, which means nothing beside a line's number.
func cause(err error) error {
	inner := errors.Unwrap(err)
	if inner == nil {
		return err
	}
	return inner
}
