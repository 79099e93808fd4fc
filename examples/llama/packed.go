package main

import (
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

// loadPacked maps the layers that path holds, or packs them and writes them there.
func loadPacked(path string, file *weights.File, c *config, opts linear.Options, progress io.Writer) (*model, error) {
	stamp, err := stampOf(file)
	if err != nil {
		return nil, err
	}
	notes := map[string]string{stampNote: stamp, recipeNote: fmt.Sprintf("llama 1, tied %t, BF16Math %t", c.tied, opts.BF16Math)}
	var old map[string]string
	packed, err := linear.Open(path)
	if err == nil {
		defer packed.Close()
		old = packed.Notes()
	} else if info, missing := os.Stat(path); missing == nil && info.Size() > 0 {
		return nil, fmt.Errorf("%w; remove it, or give -packed another name", err) // it may be something else of the user's
	}
	notes[contentNote] = old[contentNote]
	if old[stampNote] != stamp {
		notes[contentNote], err = contentOf(file, opts.BatchPool)
		if err != nil {
			return nil, err
		}
	}
	if notes[contentNote] == old[contentNote] && notes[recipeNote] == old[recipeNote] {
		return loadModel(file, packed, c, opts, progress)
	}

	m, err := loadModel(file, nil, c, opts, progress)
	if err != nil {
		return nil, err
	}
	fmt.Fprintf(progress, "writing the packed layers to %q\n", path)
	if err := linear.Save(path, m.layers, notes); err != nil {
		m.close()
		return nil, err
	}
	return m, nil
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
