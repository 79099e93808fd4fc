package atomicfile

import (
	"os"
	"path/filepath"
)

// install renames a file. One that is mapped cannot be replaced, but can be moved aside for a later write to remove.
func install(file *os.File, path string) error {
	if err := file.Close(); err != nil {
		return err
	}
	err := os.Rename(file.Name(), path)
	aside := newTemporaryPath(filepath.Dir(path))
	if err == nil || os.Rename(path, aside) != nil {
		return err
	}
	if err := os.Rename(file.Name(), path); err != nil {
		_ = os.Rename(aside, path) // the first error is the one to report
		return err
	}
	_ = os.Remove(aside)
	return nil
}
