// Search finds the passages of a folder's .txt and .md files that best answer a question.
// It compares embeddings first, and then has a reranker read the best few.
//
// usage: search [-reranker MODEL] MODEL FOLDER QUESTION
package main

import (
	"cmp"
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"io/fs"
	"log"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
	"gonum.org/v1/gonum/blas/blas32"

	"github.com/packmul/packmul/models/encoder"
	"github.com/packmul/packmul/models/hub"
	"github.com/packmul/packmul/models/tokenizer"
)

const passageTokens, reranked, shown = 128, 20, 3

func main() {
	reranker := flag.String("reranker", "cross-encoder/ms-marco-MiniLM-L6-v2", "its `name`, or empty for none")
	flag.Parse()
	if flag.NArg() != 3 {
		log.Fatal("usage: search MODEL FOLDER QUESTION, with a model such as sentence-transformers/all-MiniLM-L6-v2")
	}
	s := search{embedder: flag.Arg(0), reranker: *reranker, folder: flag.Arg(1), question: flag.Arg(2)}
	if err := s.run(context.Background(), os.Stdout); err != nil {
		log.Fatal(err)
	}
}

type search struct {
	embedder, reranker, folder, question string
	passages                             []passage
}

type passage struct {
	file, text string
	score      float32
}

func (s *search) run(ctx context.Context, out io.Writer) error {
	err := with(ctx, s.embedder, s.compare)
	if err == nil && s.reranker != "" {
		err = with(ctx, s.reranker, s.rerank)
	}
	if err != nil {
		return err
	}
	s.keepBest(shown)
	for _, p := range s.passages {
		fmt.Fprintf(out, "%.2f %q: %q\n", p.score, p.file, p.text)
	}
	return nil
}

func with(ctx context.Context, name string, use func(context.Context, *encoder.Model) error) error {
	dir, err := hub.Fetch(ctx, name, nil)
	if err != nil {
		return err
	}
	model, err := encoder.Open(dir, nil)
	if err != nil {
		return err
	}
	return errors.Join(use(ctx, model), model.Close())
}

func (s *search) read(splitter tokenizer.Splitter) error {
	err := filepath.WalkDir(s.folder, func(path string, entry fs.DirEntry, err error) error {
		isText := slices.Contains([]string{".txt", ".md"}, strings.ToLower(filepath.Ext(path)))
		if err != nil || !entry.Type().IsRegular() || !isText {
			return err
		}
		saved, err := os.ReadFile(path)
		if err != nil {
			return err
		}
		content, _, err := transform.String(unicode.BOMOverride(transform.Nop), string(saved))
		if err != nil {
			return err
		}
		pieces, err := splitter.SplitText(content)
		for _, piece := range pieces {
			s.passages = append(s.passages, passage{file: path, text: strings.Join(strings.Fields(piece), " ")})
		}
		return err
	})
	if err == nil && len(s.passages) == 0 {
		return fmt.Errorf("%s has no .txt or .md file with text in it", s.folder)
	}
	return err
}

func (s *search) texts() (all []string) {
	for _, p := range s.passages {
		all = append(all, p.text)
	}
	return all
}

func (s *search) keepBest(count int) {
	slices.SortStableFunc(s.passages, func(a, b passage) int { return cmp.Compare(b.score, a.score) })
	s.passages = s.passages[:min(count, len(s.passages))]
}

func (s *search) compare(ctx context.Context, model *encoder.Model) error {
	splitter := model.Splitter()
	splitter.MaxTokens = min(splitter.MaxTokens, passageTokens)
	splitter.Overlap = splitter.MaxTokens / 8
	if err := s.read(splitter); err != nil {
		return err
	}
	index, err := model.EmbedDocuments(ctx, s.texts())
	if err != nil {
		return err
	}
	wanted, err := model.EmbedQuery(ctx, s.question)
	if err != nil {
		return err
	}
	for i, vector := range index {
		s.passages[i].score = cosine(vector, wanted)
	}
	return nil
}

func (s *search) rerank(ctx context.Context, model *encoder.Model) error {
	s.keepBest(reranked)
	scores, err := model.Rerank(ctx, s.question, s.texts())
	for i, score := range scores {
		s.passages[i].score = score
	}
	return err
}

func cosine(a, b []float32) float32 {
	x, y := blas32.Vector{N: len(a), Inc: 1, Data: a}, blas32.Vector{N: len(b), Inc: 1, Data: b}
	return blas32.Dot(x, y) / (blas32.Nrm2(x) * blas32.Nrm2(y))
}
