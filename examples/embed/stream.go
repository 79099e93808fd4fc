package main

import (
	"bufio"
	"cmp"
	"encoding/json"
	"fmt"
	"io"
	"slices"

	"github.com/packmul/packmul/examples/internal/folder"
	"github.com/packmul/packmul/examples/internal/tokenizer"
)

// batchTokens is enough rows to keep the layers at their best, and few enough that they stay in cache.
const batchTokens = 1024

// A stream gathers texts into batches, and writes their embeddings in order.
type stream struct {
	*encoder
	in              *bufio.Reader
	out             *bufio.Writer
	tokens, lengths []int
}

// embedLines writes a line for each that it reads. If a line is bad, those before it are still written.
func embedLines(e *encoder, in io.Reader, out io.Writer) error {
	words, err := tokenizer.FromFolder(e.dir)
	if err != nil {
		return err
	}
	if words.Size() > e.words.Rows() {
		return fmt.Errorf("the model has %d embeddings, but %d tokens", e.words.Rows(), words.Size())
	}
	s := &stream{encoder: e, in: bufio.NewReaderSize(in, 1<<20), out: bufio.NewWriter(out)}
	err = folder.EachLine(s, func(line string) error {
		tokens, err := words.EncodeUpTo(e.prepare(line), e.longest)
		if err != nil {
			return err
		}
		if len(tokens) == 0 || len(tokens) > e.longest {
			return fmt.Errorf("it has %d tokens, and the model takes 1 to %d", len(tokens), e.longest)
		}
		return s.add(tokens)
	})
	return cmp.Or(err, s.flush())
}

// Read waits for more input only once the last that came has been answered, so a program can ask line by line.
func (s *stream) Read(p []byte) (int, error) {
	if s.in.Buffered() == 0 {
		if err := s.flush(); err != nil {
			return 0, err
		}
	}
	return s.in.Read(p)
}

func (s *stream) add(tokens []int) (err error) {
	if len(s.tokens)+len(tokens) > batchTokens {
		err = s.flush()
	}
	s.tokens, s.lengths = append(s.tokens, tokens...), append(s.lengths, len(tokens))
	return err
}

func (s *stream) flush() error {
	if len(s.lengths) == 0 {
		return nil
	}
	embeddings, err := s.encode(s.tokens, s.lengths)
	s.tokens, s.lengths = s.tokens[:0], s.lengths[:0]
	if err != nil {
		return err
	}
	for embedding := range slices.Chunk(embeddings, s.Width) {
		if err := json.NewEncoder(s.out).Encode(embedding); err != nil {
			return fmt.Errorf("an embedding cannot be written: %w", err)
		}
	}
	return s.out.Flush()
}
