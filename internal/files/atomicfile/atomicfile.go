// Package atomicfile writes files whole or not at all.
package atomicfile

import (
	"bufio"
	"cmp"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"math/rand/v2"
	"os"
	"path/filepath"
	"regexp"
)

// Write gives path the content that write produces. On any error, a file that
// was there stays as it was. A link is followed, even to a file that is not there yet.
// A device, a pipe, or a file that the process already has open, such as its standard output, is written to directly.
func Write(path string, write func(io.Writer) error) error {
	if err := replace(path, write); err != nil {
		// The temporary file's name would only confuse.
		var pathError *fs.PathError
		if errors.As(err, &pathError) {
			err = pathError.Err
		}
		return fmt.Errorf("writing %s: %w", path, err)
	}
	return nil
}

// Check reports early, before long work, that path is a folder or that its folder is missing.
func Check(path string) error {
	if info, err := os.Stat(path); err == nil && info.IsDir() {
		return fmt.Errorf("cannot write %s: it is a folder", path)
	}
	if info, err := os.Stat(filepath.Dir(path)); err != nil || !info.IsDir() {
		return fmt.Errorf("cannot write %s: there is no folder %s", path, filepath.Dir(path))
	}
	return nil
}

func replace(path string, write func(io.Writer) error) error {
	old, statErr := os.Stat(path)
	for _, stream := range []*os.File{os.Stdout, os.Stderr} {
		if info, err := stream.Stat(); err == nil && statErr == nil && os.SameFile(old, info) {
			return fill(stream, write)
		}
	}
	path, isDescriptor, err := follow(path)
	if err != nil {
		return err
	}
	if isDescriptor || statErr == nil && !old.Mode().IsRegular() {
		file, err := os.OpenFile(path, os.O_WRONLY|os.O_APPEND, 0)
		if err != nil {
			return err
		}
		return errors.Join(fill(file, write), file.Close())
	}
	temporary := filepath.Join(filepath.Dir(path), fmt.Sprintf(".packmul-%x.tmp", rand.Uint64()))
	file, err := os.OpenFile(temporary, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o666)
	if err != nil {
		return err
	}
	defer os.Remove(temporary) //nolint:errcheck // after the rename there is nothing to remove
	if statErr == nil {
		_ = file.Chmod(old.Mode().Perm()) // some file systems have no modes
	}
	if err := errors.Join(fill(file, write), file.Sync(), file.Close()); err != nil {
		return err
	}
	return os.Rename(temporary, path)
}

func fill(file *os.File, write func(io.Writer) error) error {
	buffered := bufio.NewWriterSize(file, 1<<16)
	if err := write(buffered); err != nil {
		return err
	}
	return buffered.Flush()
}

var descriptorFolder = regexp.MustCompile(`^/(dev|proc/.+)/fd$`)

// follow returns the name that path's links end at, or the open descriptor that they pass through.
func follow(path string) (end string, isDescriptor bool, err error) {
	const maxLinks = 40 // Linux's
	for range maxLinks {
		// Not filepath.Dir, which would cancel a link against a following "..".
		dir, name := filepath.Split(path)
		if dir, err = filepath.EvalSymlinks(cmp.Or(dir, ".")); err != nil {
			return "", false, err
		}
		path = filepath.Join(dir, name)
		target, err := os.Readlink(path)
		if isDescriptor = descriptorFolder.MatchString(dir); isDescriptor || err != nil {
			return path, isDescriptor, nil
		}
		if path = target; !filepath.IsAbs(target) {
			path = dir + string(filepath.Separator) + target
		}
	}
	return "", false, errors.New("too many levels of symbolic links")
}
