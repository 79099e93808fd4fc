package atomicfile

import (
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"runtime"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestFailedWriteChangesNothing(t *testing.T) {
	dir, failure := t.TempDir(), errors.New("disk full")
	path := filepath.Join(dir, "y")
	write := func(content string, result error) error {
		return Write(path, func(w io.Writer) error {
			_, err := io.WriteString(w, content)
			return errors.Join(err, result)
		})
	}
	require.NoError(t, write("old", nil))
	require.ErrorIs(t, write(string(make([]byte, 1<<20)), failure), failure)
	content, err := os.ReadFile(path)
	require.NoError(t, err)
	require.Equal(t, "old", string(content))
	entries, err := os.ReadDir(dir)
	require.NoError(t, err)
	require.Len(t, entries, 1)
}

func TestLinksAreWrittenThrough(t *testing.T) {
	if runtime.GOOS != "linux" {
		t.Skip("this needs links, and Linux's /proc")
	}
	dir := t.TempDir()
	writeThrough := func(target, file, want string) {
		link := filepath.Join(dir, "link")
		require.NoError(t, os.Symlink(target, link))
		require.NoError(t, Write(link, func(w io.Writer) error { _, err := io.WriteString(w, "new"); return err }))
		content, err := os.ReadFile(filepath.Join(dir, file))
		require.NoError(t, err)
		require.Equal(t, want, string(content))
		_, err = os.Readlink(link)
		require.NoError(t, errors.Join(err, os.Remove(link)))
	}
	writeThrough("dangling", "dangling", "new")

	log, err := os.Create(filepath.Join(dir, "log"))
	require.NoError(t, err)
	defer func(stdout *os.File) { os.Stdout = stdout }(os.Stdout)
	_, err = log.WriteString("old ")
	require.NoError(t, err)
	os.Stdout = log
	writeThrough("log", "log", "old new")
	os.Stdout = os.Stderr
	writeThrough(fmt.Sprint("/proc/self/fd/", log.Fd()), "log", "old newnew")
	require.NoError(t, log.Close())
}

func TestAWriteRemovesAbandonedFilesButNotOneInUse(t *testing.T) {
	dir := t.TempDir()
	abandoned, other := filepath.Join(dir, ".packmul-1f.tmp"), filepath.Join(dir, ".packmul-mine.tmp")
	for _, path := range []string{abandoned, other} {
		require.NoError(t, os.WriteFile(path, nil, 0o600))
		require.NoError(t, os.Chtimes(path, time.Time{}, time.Now().Add(-time.Hour)))
	}
	require.NoError(t, Write(filepath.Join(dir, "outer"), func(io.Writer) error {
		return Write(filepath.Join(dir, "inner"), func(io.Writer) error { return nil })
	}))
	assert.NoFileExists(t, abandoned)
	assert.FileExists(t, other)
	assert.FileExists(t, filepath.Join(dir, "outer"))
}
