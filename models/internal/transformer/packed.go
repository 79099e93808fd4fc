package transformer

import (
	"cmp"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"os"
	"reflect"
	"slices"

	"github.com/packmul/packmul/linear"
	"github.com/packmul/packmul/pool"
	"github.com/packmul/packmul/weights"
)

// A packed file's notes say what it was made from. The stamp is quick to check, but changes
// when the checkpoint is only copied or touched. Then the content decides, which takes a pass over it.
const stampNote, contentNote, recipeNote = "stamp", "content", "recipe"

// loadPacked maps the layers that the packed file holds, or packs them and writes them there.
func (c *Checkpoint) loadPacked(opts Options, load func(*linear.File) (*Model, error)) (*Model, error) {
	var old map[string]string
	packed, err := linear.Open(opts.Packed)
	if err == nil {
		defer packed.Close()
		old = packed.Notes()
		if old[recipeNote] == "" {
			err = fmt.Errorf("%s holds packed layers that were not saved for a whole model, as from packmul pack", opts.Packed)
		}
	}
	info, missing := os.Stat(opts.Packed)
	if err != nil && missing == nil && info.Size() > 0 {
		return nil, fmt.Errorf("%w; remove it, or give the packed file another name", err)
	}
	notes, err := c.notes(opts, old)
	if err != nil {
		return nil, err
	}
	fits := notes[recipeNote] == old[recipeNote] || old[recipeNote] == c.recipe(opts, c.tied) && c.headCopiesTable()
	if fits && notes[contentNote] == old[contentNote] {
		return load(packed)
	}

	m, err := load(nil)
	if err != nil {
		return nil, err
	}
	fmt.Fprintf(opts.Log, "writing the packed layers to %q\n", opts.Packed)
	if err := linear.Save(opts.Packed, m.layers, notes); err != nil {
		m.closeLayers()
		return nil, err
	}
	return m, nil
}

func (c *Checkpoint) notes(opts Options, old map[string]string) (map[string]string, error) {
	stamp, err := stampOf(c.File)
	if err != nil {
		return nil, err
	}
	content := old[contentNote]
	if old[stampNote] != stamp {
		content, err = contentOf(c.File, cmp.Or(opts.Layers.BatchPool, opts.Layers.Pool, pool.Default()))
	}
	return map[string]string{stampNote: stamp, contentNote: content, recipeNote: c.recipe(opts, c.sharesTable(c.File))}, err
}

// recipe names all besides the checkpoint that decides the layers. Released files have a decoder's, so its words stay.
func (c *Checkpoint) recipe(opts Options, tied bool) string {
	if opts.Generates {
		return fmt.Sprintf("llama 1, tied %t, BF16Math %t", tied, opts.Layers.BF16Math)
	}
	return fmt.Sprintf("encoder 1, %d labels, BF16Math %t", len(c.Labels), opts.Layers.BF16Math)
}

// headCopiesTable reports whether a file that holds the table of words as its head is right for a checkpoint with a head of its own.
func (c *Checkpoint) headCopiesTable() bool {
	head, headErr := c.File.Source(c.names.head + ".weight")
	words, wordsErr := c.File.Source(c.names.prefix + c.names.words + ".weight")
	if headErr != nil || wordsErr != nil {
		return false
	}
	const piece = 256
	var a, b Buffer
	for first := 0; first < words.Rows(); first += piece {
		rows := min(piece, words.Rows()-first)
		err := errors.Join(head.ReadRows(a.Matrix(rows, c.Width), first), words.ReadRows(b.Matrix(rows, c.Width), first))
		if err != nil || !slices.Equal(a, b) {
			return false
		}
	}
	return true
}

// stampOf changes whenever one of the checkpoint's files does.
func stampOf(file *weights.File) (string, error) {
	hash := sha256.New()
	for _, path := range file.Paths() {
		info, err := os.Stat(path)
		if err != nil {
			return "", err
		}
		fmt.Fprintln(hash, info.Size(), info.ModTime().UnixNano())
		// A copy can keep its original's time, but not these. Each system names them in its own way.
		for _, name := range []string{"Dev", "Ino", "Ctim", "Ctimespec", "CreationTime"} {
			if field := reflect.Indirect(reflect.ValueOf(info.Sys())).FieldByName(name); field.IsValid() {
				fmt.Fprintln(hash, field)
			}
		}
	}
	return hex.EncodeToString(hash.Sum(nil)), nil
}

// contentOf is a digest of the checkpoint's files.
func contentOf(file *weights.File, threads *pool.Pool) (string, error) {
	const piece = 16 << 20
	hash := sha256.New()
	for _, path := range file.Paths() {
		info, err := os.Stat(path)
		if err != nil {
			return "", err
		}
		part, err := os.Open(path)
		if err != nil {
			return "", err
		}
		sums, errs := make([][]byte, 1+info.Size()/piece), make([]error, 1+info.Size()/piece)
		err = threads.For(len(sums), func(i, _ int) {
			own := sha256.New()
			_, errs[i] = io.Copy(own, io.NewSectionReader(part, int64(i)*piece, piece))
			sums[i] = own.Sum(nil)
		})
		if err := errors.Join(err, errors.Join(errs...), part.Close()); err != nil {
			return "", err
		}
		hash.Write(slices.Concat(sums...))
	}
	return hex.EncodeToString(hash.Sum(nil)), nil
}
