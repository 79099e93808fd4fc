package hub_test

import (
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/packmul/packmul/models/hub"
)

func TestRemoveLeavesWhatOthersUse(t *testing.T) {
	root, outside := t.TempDir(), filepath.Join(t.TempDir(), "own")
	t.Setenv("HF_HUB_CACHE", root)
	first, second := strings.Repeat("1", 40), strings.Repeat("2", 40)
	at := func(path string) string {
		path = filepath.Join(root,
			strings.NewReplacer("B", "models--a--b", "C", "models--c", "1", first, "2", second).Replace(path))
		require.NoError(t, os.MkdirAll(filepath.Dir(path), 0o700))
		return path
	}
	require.NoError(t, os.WriteFile(outside, nil, 0o600))
	for path, content := range map[string]string{
		"B/blobs/own": "12345", "B/blobs/shared": "", "B/blobs/lent": "", "B/blobs/later": "",
		"B/refs/main": first, "B/refs/refs/pr/7": first, "B/refs/next": second,
	} {
		require.NoError(t, os.WriteFile(at(path), []byte(content), 0o600))
	}
	for link, target := range map[string]string{
		"B/snapshots/1/own": "../../blobs/own", "B/snapshots/1/shared": "../../blobs/shared",
		"B/snapshots/1/lent": "../../blobs/lent", "B/snapshots/1/outside": outside,
		"B/snapshots/2/d/shared": "../../../blobs/shared", "B/snapshots/2/later": "../../blobs/later",
		"C/snapshots/1/lent": at("B/blobs/lent"),
	} {
		if os.Symlink(target, at(link)) != nil {
			t.Skip("this system cannot make links")
		}
	}
	names := func() (all []string) {
		cached, err := hub.List()
		require.NoError(t, err)
		for _, m := range cached {
			all = append(all, m.Name)
		}
		return all
	}
	remove := func(name string) int64 {
		freed, err := hub.Remove(name)
		require.NoError(t, err)
		return freed
	}
	assert.Equal(t, []string{"a/b", "a/b@next", "a/b@refs/pr/7", "c@" + first}, names())
	_, err := hub.Remove("a/b@" + first)
	assert.ErrorContains(t, err, `also its revision "main"`)
	remove("a/b")
	assert.FileExists(t, at("B/snapshots/1/own"))
	assert.EqualValues(t, len(first)+5, remove("a/b@refs/pr/7"))
	assert.NoFileExists(t, at("B/blobs/own"))
	assert.FileExists(t, at("B/blobs/shared"))
	assert.FileExists(t, outside)
	remove("a/b@next")
	assert.NoFileExists(t, at("B/blobs/shared"))
	assert.FileExists(t, at("B/blobs/lent"))
	assert.Equal(t, []string{"c@" + first}, names())
	_, err = hub.Remove("d")
	assert.ErrorIs(t, err, fs.ErrNotExist)
}
