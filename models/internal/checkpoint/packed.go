package checkpoint

import (
	"cmp"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"path/filepath"
	"slices"

	"github.com/packmul/packmul/internal/files/atomicfile"
	"github.com/packmul/packmul/internal/files/watch"
	"github.com/packmul/packmul/linear"
	"github.com/packmul/packmul/models/internal/folder"
	"github.com/packmul/packmul/pool"
)

// A packed file's notes say what it was made from. The stamp is quick to check, but changes
// when the checkpoint is only copied or touched. Then the content decides, which takes a pass over it.
const stampNote, contentNote, settingsNote = "stamp", "content", "settings"

// loadPacked maps the layers that the packed file holds, or packs them and writes them there. There may be none.
func (c *Checkpoint) loadPacked(opts Options, load func(*linear.File) (*Weights, error)) (*Weights, error) {
	if opts.Packed == "" {
		return load(nil)
	}
	packed, err := openPacked(opts.Packed)
	if err != nil {
		return nil, err
	}
	defer packed.Close()
	old := packed.Notes()
	notes := map[string]string{stampNote: c.stamp(), settingsNote: c.layerSettings(opts)}
	isKnown := notes[stampNote] == old[stampNote] || readLaterStamp(opts.Packed) == laterStamp(notes[stampNote], old)
	notes[contentNote] = old[contentNote]
	if !isKnown {
		notes[contentNote], err = c.content(cmp.Or(opts.Layers.BatchPool, opts.Layers.Pool, pool.Default()))
		if err != nil {
			return nil, err
		}
	}
	if notes[settingsNote] == old[settingsNote] && notes[contentNote] == old[contentNote] {
		m, err := load(packed)
		if err == nil && !isKnown {
			writeLaterStamp(opts.Packed, laterStamp(notes[stampNote], old))
		}
		return m, err
	}

	m, err := load(nil) // which ends by checking that the files still hold what was hashed
	if err != nil {
		return nil, err
	}
	fmt.Fprintf(opts.Log, "writing the packed layers to %q\n", opts.Packed)
	err = linear.Save(opts.Packed, m.named, notes)
	switch {
	case err == nil:
		_ = os.Remove(laterStampPath(opts.Packed)) // most have none
	case packed != nil: // the program ran with this file before, so it goes on running
		fmt.Fprintf(opts.Log, "the packed file is out of date, and goes unused: %v\n", err)
	default:
		m.closeLayers()
		return nil, err
	}
	return m, nil
}

// openPacked returns nil if there is no file yet. It refuses any file that is not a model's, so that none is lost.
func openPacked(path string) (*linear.File, error) {
	if info, err := os.Stat(path); err != nil || info.Size() == 0 {
		return nil, nil
	}
	packed, err := linear.Open(path)
	if err == nil && packed.Notes()[contentNote] == "" {
		packed.Close()
		err = fmt.Errorf("%s holds packed layers that were not saved for a whole model, as from packmul pack", path)
	}
	if err != nil {
		return nil, fmt.Errorf("%w; remove it, or give the packed file another name", err)
	}
	return packed, nil
}

// layerSettings names all besides the checkpoint's bytes that decides the layers.
func (c *Checkpoint) layerSettings(opts Options) string {
	scales := sha256.New()
	if adapter := c.tensors.adapter; adapter != nil {
		for _, module := range adapter.updatedModules() {
			fmt.Fprintln(scales, module, adapter.updates[module].scale)
		}
		fmt.Fprintln(scales, slices.Sorted(maps.Keys(adapter.copies)))
	}
	return fmt.Sprintf("head %t, tied %t, %d labels, %s, adapter %.8x",
		opts.Generates, c.SharesTable(c.tensors.has), len(c.Labels), opts.arithmeticNote(), scales.Sum(nil))
}

// stamp changes whenever one of the checkpoint's files does.
func (c *Checkpoint) stamp() string {
	hash := sha256.New()
	for _, file := range c.tensors.files() {
		fmt.Fprintln(hash, file.Stamp())
	}
	return hex.EncodeToString(hash.Sum(nil))
}

// content is a digest of the files that are open, whatever their names have come to stand for.
func (c *Checkpoint) content(threads *pool.Pool) (string, error) {
	hash := sha256.New()
	for _, file := range c.tensors.files() {
		sums, err := hashPieces(file, threads)
		if err != nil {
			return "", err
		}
		hash.Write(slices.Concat(sums...))
	}
	return hex.EncodeToString(hash.Sum(nil)), nil
}

func hashPieces(file *watch.File, threads *pool.Pool) ([][]byte, error) {
	const piece = 16 << 20
	sums := make([][]byte, 1+file.Stamp().Size/piece)
	errs := make([]error, len(sums))
	err := threads.For(len(sums), func(i, _ int) {
		own := sha256.New()
		_, errs[i] = io.Copy(own, io.NewSectionReader(file, int64(i)*piece, piece))
		sums[i] = own.Sum(nil)
	})
	return sums, errors.Join(append(errs, err)...)
}

// A later stamp is one that the checkpoint has had since it was packed. It is kept in a hidden file beside the packed
// one, which other processes may have mapped, so that a touched checkpoint is hashed only once.
func laterStamp(stamp string, notes map[string]string) string {
	return fmt.Sprintln("packmul-stamp 1", stamp, notes[contentNote])
}

func laterStampPath(packed string) string {
	return filepath.Join(filepath.Dir(packed), "."+filepath.Base(packed)+".stamp")
}

func readLaterStamp(packed string) string {
	content, _ := folder.ReadText(laterStampPath(packed)) // most have none
	return content
}

func writeLaterStamp(packed, content string) {
	_ = atomicfile.Write(laterStampPath(packed), func(w io.Writer) error { // without it, the next start hashes again
		_, err := io.WriteString(w, content)
		return err
	})
}
