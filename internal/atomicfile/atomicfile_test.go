package atomicfile

import (
	"errors"
	"io"
	"os"
	"path/filepath"
	"testing"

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
