// Package atomicfile writes files whole or not at all.
package atomicfile

import (
	"bufio"
	"cmp"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
)

// Write gives path the content that write produces. On any error, a file that
// was there stays as it was. A link is followed, even to a file that is not there yet.
// A device, a pipe, or a file that the process already has open, such as its standard output, is written to directly.
func Write(path string, write func(io.Writer) error) error {
	if path == "" {
		return errNoName
	}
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

var errNoName = errors.New("cannot write a file whose name is empty")

// Check reports early, before long work, that path is a folder or that its folder is missing.
func Check(path string) error {
	if path == "" {
		return errNoName
	}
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
	file, err := createTemporary(filepath.Dir(path))
	if err != nil {
		return err
	}
	defer os.Remove(file.Name()) //nolint:errcheck // after the rename there is nothing to remove
	defer file.Close()           //nolint:errcheck // Sync has reported on its content
	if statErr == nil {
		_ = file.Chmod(old.Mode().Perm()) // some file systems have no modes
	}
	if err := fill(file, write); err != nil {
		return err
	}
	if err := file.Sync(); err != nil {
		return err
	}
	return install(file, path)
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
		dir, err = filepath.EvalSymlinks(cmp.Or(dir, "."))
		if err != nil {
			return "", false, err
		}
		path = filepath.Join(dir, name)
		target, err := os.Readlink(path)
		isDescriptor = descriptorFolder.MatchString(dir)
		if isDescriptor || err != nil {
			return path, isDescriptor, nil
		}
		path = target
		if !filepath.IsAbs(target) {
			path = dir + string(filepath.Separator) + target
		}
	}
	return "", false, errors.New("too many levels of symbolic links")
}
