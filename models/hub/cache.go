package hub

import (
	"bytes"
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
	"github.com/packmul/packmul/internal/files/headers"
	"github.com/packmul/packmul/models/internal/folder"
	"github.com/packmul/packmul/weights"
)

// A cache is one repository's folder, in huggingface_hub's layout:
//
//	blobs/HASH                the content of each file
//	snapshots/COMMIT/NAME     a link to that
//	refs/REVISION             the commit of a branch or a tag
//	.no_exist/COMMIT/NAME     an empty file, for one that the commit lacks
//	.packmul/COMMIT.json      packmul's own receipt, which lists the files that it needs of that commit
type cache struct{ dir, locks string }

func newCache(root string, m model) cache {
	name := "models--" + strings.ReplaceAll(m.repository, "/", "--")
	return cache{filepath.Join(root, name), filepath.Join(root, ".locks", name)}
}

func (c cache) snapshot(commit string) string { return filepath.Join(c.dir, "snapshots", commit) }

func (c cache) blob(hash string) string { return filepath.Join(c.dir, "blobs", hash) }

// commitOf returns "" if the cache does not know a revision.
func (c cache) commitOf(revision string) string {
	if commitHash.MatchString(revision) {
		return revision
	}
	content, _ := folder.ReadText(filepath.Join(c.dir, "refs", revision))
	return commitHash.FindString(strings.TrimSpace(content))
}

// receiptVersion changes when packmul starts to read further files. A receipt of another version only costs a request.
const receiptVersion = 2

type receipt struct {
	Version    int              `json:"version"`
	Files      []string         `json:"files"`
	Sizes      map[string]int64 `json:"sizes"`
	HasWeights bool             `json:"has_weights"`
}

func (c cache) receipt(commit string) (r receipt) {
	_ = folder.Read(folder.Open(c.dir), folder.ReceiptPath(commit), &r) // without one, the version is 0
	return r
}

func hasSize(path string, size int64) bool {
	info, err := os.Stat(path)
	return err == nil && info.Mode().IsRegular() && info.Size() == size
}

func isFile(path string) bool {
	info, err := os.Stat(path)
	return err == nil && info.Mode().IsRegular()
}

func (c cache) isComplete(commit string, skipsWeights bool) bool {
	r := c.receipt(commit)
	isMissing := func(name string) bool { return !hasSize(filepath.Join(c.snapshot(commit), name), r.Sizes[name]) }
	return r.Version == receiptVersion && (r.HasWeights || skipsWeights) && !slices.ContainsFunc(r.Files, isMissing)
}

// isWhole reports whether a snapshot has a file, and nothing shows that it has been cut short.
func (c cache) isWhole(commit, name string) bool {
	path := filepath.Join(c.snapshot(commit), name)
	if size, isKnown := c.receipt(commit).Sizes[name]; isKnown {
		return hasSize(path, size)
	}
	if filepath.Ext(name) == ".safetensors" { // hashing these would take too long, and they know their own size
		return isFile(path) && !isCutShort(path)
	}
	target, err := os.Readlink(path)
	if err != nil || !contentHash.MatchString(filepath.Base(target)) {
		return isFile(path)
	}
	content, err := os.ReadFile(path)
	if err != nil {
		return false
	}
	matches, _ := matchesHash(context.Background(), bytes.NewReader(content),
		int64(len(content)), filepath.Base(target))
	return matches || json.Valid(content) // which has been edited, rather than cut
}

func isCutShort(path string) bool {
	file, err := weights.Open(path)
	if err == nil {
		err = file.Close()
	}
	return errors.Is(err, headers.ErrCutShort)
}

// filesOf lists what a snapshot holds.
func (c cache) filesOf(commit string) (names []string) {
	// What cannot be read is not held.
	_ = fs.WalkDir(os.DirFS(c.snapshot(commit)), ".", func(name string, _ fs.DirEntry, _ error) error {
		if isFile(filepath.Join(c.snapshot(commit), name)) {
			names = append(names, name)
		}
		return nil
	})
	return names
}

func (c cache) hasWeights(commit string) bool {
	isWeights := func(name string) bool { return filepath.Ext(name) == ".safetensors" }
	return commit != "" && slices.ContainsFunc(c.filesOf(commit), isWeights)
}

// record notes that a commit's files are all there, and which others it lacks.
func (c cache) record(commit string, files, absent []string, hasWeights bool) error {
	if !hasWeights && c.isComplete(commit, false) {
		return nil
	}
	r := receipt{Version: receiptVersion, Files: files, Sizes: map[string]int64{}, HasWeights: hasWeights}
	for _, name := range files {
		info, err := os.Stat(filepath.Join(c.snapshot(commit), name))
		if err != nil {
			return err
		}
		r.Sizes[name] = info.Size()
	}
	for _, name := range absent {
		if err := writeFile(filepath.Join(c.dir, ".no_exist", commit, name), nil); err != nil {
			return err
		}
	}
	content, _ := json.Marshal(r) // this type cannot fail
	return writeFile(filepath.Join(c.dir, folder.ReceiptPath(commit)), content)
}

func (c cache) point(revision, commit string) error {
	if c.commitOf(revision) == commit {
		return nil
	}
	return writeFile(filepath.Join(c.dir, "refs", revision), []byte(commit))
}

// isDenied reports whether the cache is read-only, or the server refuses access.
func isDenied(err error) bool {
	return errors.Is(err, fs.ErrPermission) || errors.Is(err, syscall.EROFS)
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

// link gives a blob its name in a snapshot. Without symbolic links, as on most of Windows, a new blob moves there.
// An older one is copied, since other names may lead to it.
func link(blob, name string, isNew, mayLink bool) error {
	if err := os.MkdirAll(filepath.Dir(name), 0o777); err != nil {
		return err
	}
	target, err := filepath.Rel(filepath.Dir(name), blob)
	if err != nil {
		return err
	}
	_ = os.Remove(name) // if there is one, it is cut short or leads nowhere
	if mayLink && os.Symlink(target, name) == nil && isFile(name) {
		return nil
	}
	_ = os.Remove(name) // a link that cannot be followed
	if isNew {
		return os.Rename(blob, name)
	}
	source, err := os.Open(blob)
	if err != nil {
		return err
	}
	err = atomicfile.Write(name, func(w io.Writer) error {
		_, err := io.Copy(w, source)
		return err
	})
	return errors.Join(err, source.Close())
}
