package testkit

import (
	"encoding/binary"
	"errors"
	"os"
	"path/filepath"
	"runtime"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// A FileChange is something that happens to a safetensors file while it is in use.
type FileChange struct {
	Name       string
	isHarmless bool
	apply      func(path string, other []byte) error
}

// FileChanges has one of each kind.
var FileChanges = []FileChange{
	{"copied over", false, func(path string, other []byte) error { return os.WriteFile(path, other, 0o600) }},
	{"written in place", false, writeInPlace},
	{"written with its time kept", false, func(path string, other []byte) error {
		info, err := os.Stat(path)
		if err != nil {
			return err
		}
		return errors.Join(writeInPlace(path, other), os.Chtimes(path, time.Time{}, info.ModTime()))
	}},
	{"shortened", false, func(path string, _ []byte) error { return os.Truncate(path, 100) }},
	{"renamed", true, func(path string, _ []byte) error { return os.Rename(path, path+".old") }},
	{"deleted", true, func(path string, _ []byte) error { return os.Remove(path) }},
	{"made read-only", true, func(path string, _ []byte) error { return os.Chmod(path, 0o400) }},
	{"given the mode that it has", true, func(path string, _ []byte) error {
		info, err := os.Stat(path)
		if err != nil {
			return err
		}
		return errors.Join(os.Chmod(path, 0o400), os.Chmod(path, info.Mode()))
	}},
	{"replaced", true, func(path string, other []byte) error {
		return errors.Join(os.WriteFile(path+".new", other, 0o600), os.Rename(path+".new", path))
	}},
}

func writeInPlace(path string, content []byte) error {
	file, err := os.OpenFile(path, os.O_WRONLY, 0)
	if err != nil {
		return err
	}
	_, err = file.Write(content)
	return errors.Join(err, file.Close())
}

// During changes a file in the middle of 1,000 calls. Each must give the first result, or an error that names the file.
func (c FileChange) During(t *testing.T, path string, call func() ([]float32, error)) {
	if runtime.GOOS == "windows" {
		t.Skip("Windows refuses most changes to a file that is open")
	}
	want, err := call()
	require.NoError(t, err)
	other, err := os.ReadFile(path)
	require.NoError(t, err)
	for i := 8 + int(binary.LittleEndian.Uint64(other)); i < len(other); i += 3 {
		other[i] ^= 0x15
	}
	total := int64(1000)
	if testing.Short() {
		total = 40
	}
	var calls atomic.Int64
	var callers sync.WaitGroup
	check := func() error {
		got, err := call()
		if err == nil {
			assert.Equal(t, want, got)
		} else {
			assert.ErrorContains(t, err, filepath.Base(path))
			assert.False(t, c.isHarmless, err)
		}
		return err
	}
	for range 4 {
		callers.Go(func() {
			for n := calls.Add(1); n <= total && !t.Failed(); n = calls.Add(1) {
				if n == total/4 {
					assert.NoError(t, c.apply(path, other))
				}
				_ = check() // which has judged it
			}
		})
	}
	callers.Wait()
	assert.Equal(t, c.isHarmless, check() == nil)
}
