package hub

import (
	"context"
	"encoding/json"
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/packmul/packmul/internal/files/atomicfile"
	"github.com/packmul/packmul/internal/files/filelock"
	"github.com/packmul/packmul/internal/settings"
)

// A cache is one repository's folder, in huggingface_hub's layout:
//
//	blobs/HASH                the content of each file
//	snapshots/COMMIT/NAME     a link to that
//	refs/REVISION             the commit of a branch or a tag
//	.packmul/COMMIT.json      packmul's own receipt, which lists the files that it needs of that commit
type cache struct{ dir, locks string }

func newCache(root string, m model) cache {
	folder := "models--" + strings.ReplaceAll(m.repository, "/", "--")
	return cache{filepath.Join(root, folder), filepath.Join(root, ".locks", folder)}
}

func (c cache) snapshot(commit string) string { return filepath.Join(c.dir, "snapshots", commit) }

func (c cache) blob(hash string) string { return filepath.Join(c.dir, "blobs", hash) }

func (c cache) receipts() string { return filepath.Join(c.dir, ".packmul") }

// commitOf returns "" if the cache does not know a revision.
func (c cache) commitOf(revision string) string {
	if commitHash.MatchString(revision) {
		return revision
	}
	content, _ := settings.ReadText(filepath.Join(c.dir, "refs", revision))
	return commitHash.FindString(strings.TrimSpace(content))
}

// receiptVersion changes when packmul starts to read further files. A receipt of another version only costs a request.
const receiptVersion = 1

type receipt struct {
	Version    int      `json:"version"`
	Files      []string `json:"files"`
	HasWeights bool     `json:"has_weights"`
}

func isFile(path string) bool {
	info, err := os.Stat(path)
	return err == nil && info.Mode().IsRegular()
}

func (c cache) isComplete(commit string, skipsWeights bool) bool {
	var r receipt
	isMissing := func(name string) bool { return !isFile(filepath.Join(c.snapshot(commit), name)) }
	return settings.Read(c.receipts(), commit+".json", &r) == nil && r.Version == receiptVersion &&
		(r.HasWeights || skipsWeights) && !slices.ContainsFunc(r.Files, isMissing)
}

// filesOf lists what a snapshot holds.
func (c cache) filesOf(commit string) (names []string) {
	_ = fs.WalkDir(os.DirFS(c.snapshot(commit)), ".", func(name string, _ fs.DirEntry, _ error) error { // what cannot be read is not held
		if isFile(filepath.Join(c.snapshot(commit), name)) {
			names = append(names, name)
		}
		return nil
	})
	return names
}

// record notes that a commit's files are all there, and only then points the revision at it.
func (c cache) record(revision, commit string, files []string, hasWeights bool) error {
	var err error
	if hasWeights || !c.isComplete(commit, false) {
		content, _ := json.Marshal(receipt{receiptVersion, files, hasWeights}) // this type cannot fail
		err = writeFile(filepath.Join(c.receipts(), commit+".json"), content)
	}
	if err == nil && c.commitOf(revision) != commit {
		err = writeFile(filepath.Join(c.dir, "refs", revision), []byte(commit))
	}
	if errors.Is(err, fs.ErrPermission) || errors.Is(err, syscall.EROFS) {
		return nil // a read-only cache that has every file serves all the same
	}
	return err
}

func writeFile(path string, content []byte) error {
	if err := os.MkdirAll(filepath.Dir(path), 0o777); err != nil {
		return err
	}
	return atomicfile.Write(path, func(w io.Writer) error {
		_, err := w.Write(content)
		return err
	})
}

// lock waits for the lock of a blob, which Python's downloads take too. Closing the file gives it back.
func (c cache) lock(ctx context.Context, hash string) (*os.File, error) {
	if err := os.MkdirAll(c.locks, 0o777); err != nil {
		return nil, err
	}
	file, err := os.OpenFile(filepath.Join(c.locks, hash+".lock"), os.O_RDWR|os.O_CREATE, 0o666)
	if err != nil {
		return nil, err
	}
	for {
		// On a file system without locks, the check of the hash is the only guard.
		locked, err := filelock.Try(file)
		if locked || err != nil {
			return file, nil
		}
		if err := sleep(ctx, 20*time.Millisecond); err != nil {
			return nil, errors.Join(err, file.Close())
		}
	}
}

// link gives a blob its name in a snapshot. Where there are no symbolic links, as on most of Windows, the blob itself moves there.
func link(blob, name string) error {
	if err := os.MkdirAll(filepath.Dir(name), 0o777); err != nil {
		return err
	}
	target, err := filepath.Rel(filepath.Dir(name), blob)
	if err != nil {
		return err
	}
	_ = os.Remove(name) // if there is one, it leads nowhere
	if os.Symlink(target, name) == nil && isFile(name) {
		return nil
	}
	return os.Rename(blob, name)
}
