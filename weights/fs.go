package weights

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/packmul/packmul/internal/files/watch"
)

// OpenFS is Open for a path in a file system, such as an embed.FS. A file that has no ReadAt is read into memory.
func OpenFS(files fs.FS, path string) (*File, error) {
	if files == nil {
		return nil, errors.New("weights: the file system is nil")
	}
	return open(files, path)
}

func open(files fs.FS, path string) (*File, error) {
	f := &File{path: path, files: files}
	if err := f.load(path); err != nil {
		_ = f.Close() // the first error is the one to report
		return nil, fmt.Errorf("weights: %w", err)
	}
	return f, nil
}

// system is the system's files, by paths that an fs.FS would not allow.
type system struct{}

func (system) Open(name string) (fs.File, error) { return os.Open(name) }

func (system) Stat(name string) (fs.FileInfo, error) { return os.Stat(name) }

// joinPath gives the slashes that an fs.FS wants.
func (f *File) joinPath(elements ...string) string {
	if _, isSystems := f.files.(system); isSystems {
		return filepath.Join(elements...)
	}
	return filepath.ToSlash(filepath.Join(elements...))
}

// A part is one open file of a checkpoint.
type part struct {
	*io.SectionReader
	size int64
	kind format
}

// A watchedFile gives only bytes that it had when it was opened.
type watchedFile struct{ *watch.File }

func (w watchedFile) ReadAt(b []byte, offset int64) (int, error) {
	n, err := w.File.ReadAt(b, offset)
	changed := w.CheckUnlessDelegated()
	if changed != nil {
		return 0, changed
	}
	return n, err
}

func (f *File) openPart(path string) (p part, err error) {
	info, err := fs.Stat(f.files, path)
	if err != nil {
		return p, err
	}
	if !info.Mode().IsRegular() { // opening a pipe would block
		return p, errors.New("this is not a regular file")
	}
	file, err := f.files.Open(path)
	if err != nil {
		return p, err
	}
	f.paths = append(f.paths, path)
	content, size, err := f.adopt(file, info.Size())
	if err != nil {
		return p, err
	}
	p = part{SectionReader: io.NewSectionReader(content, 0, size), size: size}
	p.kind, err = sniff(p)
	return p, err
}

// adopt makes a file the checkpoint's to close, and returns its content and its size.
func (f *File) adopt(file fs.File, size int64) (io.ReaderAt, int64, error) {
	if own, isSystems := file.(*os.File); isSystems {
		watched, err := watch.New(own)
		if err != nil {
			return nil, 0, err
		}
		watch.Add(&f.parts, watched)
		f.closers = append(f.closers, watched)
		return watchedFile{watched}, watched.Stamp().Size, nil
	}
	f.closers = append(f.closers, file)
	if content, canSeek := file.(io.ReaderAt); canSeek {
		return content, size, nil
	}
	whole, err := io.ReadAll(file)
	return bytes.NewReader(whole), int64(len(whole)), err
}
