// Search indexes the paragraphs of a folder's .txt and .md files, and prints those that best match a query.
//
// usage: search MODEL FOLDER QUERY
package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"log"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
	"gonum.org/v1/gonum/blas/blas32"

	"github.com/packmul/packmul/models/encoder"
	"github.com/packmul/packmul/models/hub"
)

func main() {
	if len(os.Args) != 4 {
		log.Fatal("usage: search MODEL FOLDER QUERY, with a model such as sentence-transformers/all-MiniLM-L6-v2")
	}
	if err := search(context.Background(), os.Args[1], os.Args[2], os.Args[3], os.Stdout); err != nil {
		log.Fatal(err)
	}
}

type paragraph struct {
	file, text string
	score      float32
}

var blankLines = regexp.MustCompile(`\n\s*\n`)

func readParagraphs(folder string) (all []paragraph, err error) {
	err = filepath.WalkDir(folder, func(path string, entry fs.DirEntry, err error) error {
		if err != nil || !entry.Type().IsRegular() || filepath.Ext(path) != ".txt" && filepath.Ext(path) != ".md" {
			return err
		}
		saved, err := os.ReadFile(path)
		if err != nil {
			return err
		}
		content, _, err := transform.String(unicode.BOMOverride(transform.Nop), string(saved))
		for _, part := range blankLines.Split(content, -1) {
			if words := strings.Fields(part); len(words) > 0 {
				all = append(all, paragraph{file: path, text: strings.Join(words, " ")})
			}
		}
		return err
	})
	if err == nil && len(all) == 0 {
		err = fmt.Errorf("%s has no .txt or .md file with text in it", folder)
	}
	return all, err
}

func search(ctx context.Context, name, folder, query string, out io.Writer) (err error) {
	paragraphs, err := readParagraphs(folder)
	if err != nil {
		return err
	}
	dir, err := hub.Fetch(ctx, name, nil)
	if err != nil {
		return err
	}
	model, err := encoder.Open(dir, nil)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, model.Close()) }()

	var texts []string
	for _, p := range paragraphs {
		texts = append(texts, p.text)
	}
	index, err := model.EmbedDocuments(ctx, texts)
	if err != nil {
		return err
	}
	wanted, err := model.EmbedQuery(ctx, query)
	if err != nil {
		return err
	}
	for i, vector := range index {
		paragraphs[i].score = cosine(vector, wanted)
	}
	slices.SortStableFunc(paragraphs, func(a, b paragraph) int { return cmp.Compare(b.score, a.score) })
	for _, p := range paragraphs[:min(3, len(paragraphs))] {
		fmt.Fprintf(out, "%.2f %q: %.200q\n", p.score, p.file, p.text)
	}
	return nil
}

func cosine(a, b []float32) float32 {
	x, y := blas32.Vector{N: len(a), Inc: 1, Data: a}, blas32.Vector{N: len(b), Inc: 1, Data: b}
	return blas32.Dot(x, y) / (blas32.Nrm2(x) * blas32.Nrm2(y))
}
