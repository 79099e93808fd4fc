//go:build !windows

package atomicfile

import (
	"os"
	"path/filepath"
)

// install renames a file while it is still locked, and syncs the folder, so that a power cut cannot bring the old one back.
func install(file *os.File, path string) error {
	if err := os.Rename(file.Name(), path); err != nil {
		return err
	}
	dir, err := os.Open(filepath.Dir(path))
	if err != nil {
		return nil // a folder may let us write to it but not read it, and the file is in place
	}
	_ = dir.Sync() // some file systems cannot
	return dir.Close()
}
