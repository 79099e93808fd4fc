package atomicfile

import (
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"regexp"
	"runtime"
	"time"

	"github.com/packmul/packmul/internal/files/filelock"
)

var temporaryName = regexp.MustCompile(`^\.packmul-[0-9a-f]{1,16}\.tmp$`)

func newTemporaryPath(dir string) string {
	return filepath.Join(dir, fmt.Sprintf(".packmul-%x.tmp", rand.Uint64()))
}

// createTemporary returns a new, hidden file, whose lock tells other writers that it is in use.
func createTemporary(dir string) (*os.File, error) {
	removeAbandoned(dir)
	for {
		file, err := os.OpenFile(newTemporaryPath(dir), os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o666)
		if err != nil {
			return nil, err
		}
		locked, lockErr := filelock.Try(file)
		_, statErr := os.Stat(file.Name())
		if lockErr != nil || locked && !os.IsNotExist(statErr) {
			return file, nil
		}
		_ = file.Close() // another writer took it for abandoned before it was locked
	}
}

// removeAbandoned removes what writers left when they were killed. A failure only leaves a file for the next time.
func removeAbandoned(dir string) {
	entries, _ := os.ReadDir(dir)
	for _, entry := range entries {
		if !entry.Type().IsRegular() || !temporaryName.MatchString(entry.Name()) {
			continue
		}
		path := filepath.Join(dir, entry.Name())
		if runtime.GOOS == "windows" {
			// An open file cannot be removed there, but install must close its file a moment before the rename.
			if info, err := entry.Info(); err == nil && time.Since(info.ModTime()) > time.Minute {
				_ = os.Remove(path)
			}
			continue
		}
		file, err := os.Open(path)
		if err != nil {
			continue
		}
		if locked, _ := filelock.Try(file); locked {
			_ = os.Remove(path)
		}
		_ = file.Close()
	}
}
