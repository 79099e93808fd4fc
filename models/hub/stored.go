package hub

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/packmul/packmul/internal/files/filelock"
	"github.com/packmul/packmul/models/internal/folder"
)

// A Cached model is one revision in the cache, whether Fetch or Python put it there.
type Cached struct {
	Name       string // as Fetch and Remove take it
	Commit     string
	Dir        string
	Bytes      int64 // of its files, which other revisions may share
	HasWeights bool  // in safetensors
}

// List returns the cached models, by name. It does not use the network.
func List() (all []Cached, err error) {
	env, err := readEnvironment()
	if err != nil {
		return nil, fmt.Errorf("hub: %w", err)
	}
	entries, err := os.ReadDir(env.cache)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, fmt.Errorf("hub: %w", err)
	}
	for _, entry := range entries {
		if name, isModel := strings.CutPrefix(entry.Name(), "models--"); isModel {
			m := model{repository: strings.ReplaceAll(name, "--", "/")}
			all = append(all, newCache(env.cache, m).list(m.repository)...)
		}
	}
	slices.SortFunc(all, func(a, b Cached) int { return strings.Compare(a.Name, b.Name) })
	return all, nil
}

func (c cache) commits() (all []string) {
	entries, _ := os.ReadDir(filepath.Join(c.dir, "snapshots")) // there may be none
	for _, entry := range entries {
		if commitHash.MatchString(entry.Name()) {
			all = append(all, entry.Name())
		}
	}
	return all
}

// revisionsOf returns the branches and tags that point to a commit.
func (c cache) revisionsOf(commit string) (all []string) {
	refs := filepath.Join(c.dir, "refs")
	eachFile(refs, func(path string) {
		if revision, _ := filepath.Rel(refs, path); c.commitOf(revision) == commit {
			all = append(all, filepath.ToSlash(revision))
		}
	})
	return all
}

// eachFile visits the files and links below a folder, and follows no link. It passes over what it cannot read.
func eachFile(dir string, visit func(path string)) {
	_ = filepath.WalkDir(dir, func(path string, entry fs.DirEntry, err error) error {
		if err == nil && !entry.IsDir() {
			visit(path)
		}
		return nil
	})
}

func (c cache) list(repository string) (all []Cached) {
	for _, commit := range c.commits() {
		one := Cached{Commit: commit, Dir: c.snapshot(commit), HasWeights: c.hasWeights(commit)}
		eachFile(one.Dir, func(path string) {
			if info, err := os.Stat(path); err == nil {
				one.Bytes += info.Size()
			}
		})
		revisions := c.revisionsOf(commit)
		if len(revisions) == 0 {
			revisions = []string{commit}
		}
		for _, revision := range revisions {
			one.Name = strings.TrimSuffix(repository+"@"+revision, "@main")
			all = append(all, one)
		}
	}
	return all
}

// Remove takes one revision of a model out of the cache, and returns the bytes that it has freed. It leaves every file
// that another revision or model uses. If the cache has no such revision, the error matches [fs.ErrNotExist].
func Remove(name string) (freed int64, err error) {
	m, isName := parseName(name)
	if !isName {
		return 0, fmt.Errorf("hub: %q is not a model's name, such as intfloat/e5-small-v2", name)
	}
	env, err := readEnvironment()
	if err == nil {
		r := &removal{cache: newCache(env.cache, m), root: env.cache}
		err = r.run(m)
		freed = r.freed
	}
	if err != nil {
		return freed, fmt.Errorf("hub: %s cannot be removed: %w", name, err)
	}
	return freed, nil
}

type removal struct {
	cache
	root  string
	freed int64
	err   error
}

func (r *removal) run(m model) error {
	commit := r.commitOf(m.revision)
	others := slices.DeleteFunc(r.revisionsOf(commit), func(revision string) bool { return revision == m.revision })
	_, err := os.Stat(r.dir)
	switch isByCommit := commit == m.revision; {
	case err == nil && len(r.commits()) == 0: // a download has left only parts
	case commit == "" || isByCommit && !slices.Contains(r.commits(), commit):
		return fmt.Errorf("the cache in %s has no such model or revision: %w", r.root, fs.ErrNotExist)
	case isByCommit && len(others) > 0:
		return fmt.Errorf("that commit is also its revision %.100q, so remove it by that name", others[0])
	case !isByCommit:
		r.delete(filepath.Join(r.dir, "refs", m.revision))
	}
	if len(others) == 0 && r.err == nil {
		r.deleteCommit(commit)
	}
	return r.err
}

func (r *removal) deleteCommit(commit string) {
	// Links are compared by their real paths.
	dir, err := filepath.EvalSymlinks(r.dir)
	if err != nil {
		r.err = err
		return
	}
	r.dir = dir
	isLast := !slices.ContainsFunc(r.commits(), func(other string) bool { return other != commit })
	doomed := map[string]bool{}
	note := func(path string) { doomed[path] = true }
	if isLast {
		eachFile(r.dir, note)
	} else {
		eachFile(r.snapshot(commit), func(path string) { eachHop(path, note) })
		eachFile(filepath.Join(r.dir, ".no_exist", commit), note)
		note(filepath.Join(r.dir, folder.ReceiptPath(commit)))
		note(filepath.Join(r.dir, "trees", commit+".json"))
	}
	repositories, _ := os.ReadDir(r.root) // it has just been read through
	for _, repository := range repositories {
		snapshots, _ := filepath.EvalSymlinks(filepath.Join(r.root, repository.Name(), "snapshots"))
		eachFile(snapshots, func(path string) {
			if !isBelow(path, r.snapshot(commit)) {
				eachHop(path, func(used string) { delete(doomed, used) })
			}
		})
	}
	// Links go before what they lead to, so that none is left to lead nowhere.
	for _, path := range slices.Backward(slices.Sorted(maps.Keys(doomed))) {
		if isBelow(path, r.dir) && !r.isDownloading(path) {
			r.delete(path)
		}
	}
	pruneFolders(r.dir)
}

func isBelow(path, dir string) bool { return strings.HasPrefix(path, dir+string(filepath.Separator)) }

// eachHop visits a file, and each link or file that it leads to.
func eachHop(path string, visit func(string)) {
	const mostHops = 40
	for range mostHops {
		visit(path)
		target, err := os.Readlink(path)
		if err != nil {
			return
		}
		if !filepath.IsAbs(target) {
			target = filepath.Join(filepath.Dir(path), target)
		}
		dir, _ := filepath.EvalSymlinks(filepath.Dir(target)) // a link that leads nowhere ends there
		path = filepath.Join(dir, filepath.Base(target))
	}
}

// isDownloading reports whether another process holds a blob's lock.
func (r *removal) isDownloading(path string) bool {
	hash, _, _ := strings.Cut(filepath.Base(path), ".")
	lock, err := os.OpenFile(filepath.Join(r.locks, hash+".lock"), os.O_RDWR, 0)
	if err != nil {
		return false
	}
	defer func() { _ = lock.Close() }() // it holds nothing
	isLocked, err := filelock.Try(lock)
	return !isLocked && err == nil
}

func (r *removal) delete(path string) {
	info, err := os.Lstat(path)
	if err == nil {
		err = os.Remove(path)
	}
	if err == nil && info.Mode().IsRegular() {
		r.freed += info.Size()
	}
	if !errors.Is(err, fs.ErrNotExist) {
		r.err = cmp.Or(r.err, err)
	}
}

// pruneFolders removes those that are empty.
func pruneFolders(dir string) {
	entries, _ := os.ReadDir(dir) // one that cannot be read stays
	for _, entry := range entries {
		if entry.IsDir() {
			pruneFolders(filepath.Join(dir, entry.Name()))
		}
	}
	_ = os.Remove(dir) // which fails unless it is empty
}
