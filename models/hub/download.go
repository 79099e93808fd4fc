package hub

import (
	"cmp"
	"context"
	"crypto/md5"
	"crypto/sha1"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"hash"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

// A remoteFile is what the server says of a file.
type remoteFile struct {
	name, address string
	hash          string // the hub has SHA-256 of a large file, and git's SHA-1 of a small one; mirrors may differ
	size          int64
}

var (
	contentHash = regexp.MustCompile(`^([0-9a-f]{32}|[0-9a-f]{40}|[0-9a-f]{64})$`)
	otherTag    = regexp.MustCompile(`^[\w:+=-]{1,128}$`)
)

// untagged starts the blob of a file whose ETag is no hash. Only its size can be checked.
const untagged = "untagged-"

func (f *fetch) describe(ctx context.Context, name string) (remoteFile, error) {
	file := remoteFile{name: name, address: f.client.fileAddress(f.model, f.commit, name)}
	read := func(response *http.Response) (err error) {
		tag := cmp.Or(linked(response, "Etag"), response.Header.Get("Etag"))
		file.hash = strings.Trim(strings.TrimPrefix(tag, "W/"), `"`)
		size := linked(response, "Size")
		if response.StatusCode == http.StatusOK {
			size = cmp.Or(size, response.Header.Get("Content-Length"))
		}
		file.size, err = strconv.ParseInt(size, 10, 64)
		if err != nil || file.size < 0 || !otherTag.MatchString(file.hash) {
			return errors.New("the server gives no size or hash to check it against; check HF_ENDPOINT")
		}
		if !contentHash.MatchString(file.hash) { // such a tag may be the same for two files
			file.hash = fmt.Sprintf("%s%x", untagged, sha256.Sum256([]byte(file.address+file.hash)))
		}
		return nil
	}
	err := persist(ctx, func() (bool, error) {
		return false, f.client.ask(ctx, http.MethodHead, file.address, 0, read)
	})
	return file, err
}

// download puts a file in the commit's snapshot, whole or not at all.
func (f *fetch) download(ctx context.Context, name string) (err error) {
	path := filepath.Join(f.cache.snapshot(f.commit), name)
	if f.cache.isWhole(f.commit, name) {
		return nil
	}
	defer func() {
		if err != nil {
			err = fmt.Errorf("%s: %w", name, err)
		}
	}()
	file, err := f.describe(ctx, name)
	if err != nil {
		return err
	}
	lock, err := f.cache.lock(ctx, file.hash)
	if err != nil {
		return err
	}
	defer func() { _ = lock.Close() }() // it holds nothing
	if hasSize(path, file.size) {       // another process has fetched it meanwhile
		return nil
	}
	blob := f.cache.blob(file.hash)
	isNew := !hasSize(blob, file.size)
	if isNew {
		if err := f.fillBlob(ctx, blob, file); err != nil {
			return err
		}
	}
	return link(blob, path, isNew, !f.client.avoidsLinks)
}

// fillBlob goes on from what an earlier download has left. If that was damaged, it starts again.
func (f *fetch) fillBlob(ctx context.Context, blob string, file remoteFile) error {
	if err := os.MkdirAll(filepath.Dir(blob), 0o777); err != nil {
		return err
	}
	part, err := os.OpenFile(blob+".incomplete", os.O_RDWR|os.O_CREATE, 0o666)
	if err != nil {
		return err
	}
	defer func() { _ = part.Close() }() // after an error, it is kept for the next try
	t := &transfer{remoteFile: file, part: part, report: f.Progress}
	for attempt := 0; ; attempt++ {
		if err := t.complete(ctx, f.client); err != nil {
			return err
		}
		isRight, err := t.matchesHash(ctx)
		switch {
		case err != nil:
			return err
		case isRight:
			return install(part, blob)
		}
		if err := part.Truncate(0); err != nil {
			return err
		}
		if attempt > 0 {
			return errors.New("what arrived does not match its hash, twice; try again, or check any proxy on the way")
		}
	}
}

func install(part *os.File, blob string) error {
	if err := part.Sync(); err != nil {
		return err
	}
	if err := part.Close(); err != nil {
		return err
	}
	return os.Rename(part.Name(), blob)
}

// A transfer writes a file's bytes as they come.
type transfer struct {
	remoteFile
	part   *os.File
	done   int64
	report func(Progress)
}

func (t *transfer) Write(p []byte) (int, error) {
	n, err := t.part.WriteAt(p, t.done)
	t.done += int64(n)
	if t.report != nil {
		t.report(Progress{t.name, t.done, t.size})
	}
	return n, err
}

func (t *transfer) complete(ctx context.Context, c *client) error {
	info, err := t.part.Stat()
	if err != nil || info.Size() >= t.size {
		return err
	}
	t.done = info.Size()
	furthest := t.done
	return persist(ctx, func() (bool, error) {
		err := c.ask(ctx, http.MethodGet, t.address, t.done, t.receive)
		gotFurther := t.done > furthest
		furthest = max(furthest, t.done)
		return gotFurther, err
	})
}

func (t *transfer) receive(response *http.Response) error {
	if response.StatusCode != http.StatusPartialContent { // this server cannot resume
		t.done = 0
	}
	_, err := io.CopyN(t, response.Body, t.size-t.done)
	if errors.Is(err, io.EOF) {
		return transient{
			error: fmt.Errorf("the server sent %d of its %d bytes; try again, which resumes", t.done, t.size),
		}
	}
	return err
}

// matchesHash reads the file back, so that it checks what is on the disk.
func (t *transfer) matchesHash(ctx context.Context) (bool, error) {
	info, err := t.part.Stat()
	if err != nil || info.Size() != t.size {
		return false, err
	}
	if strings.HasPrefix(t.hash, untagged) {
		return true, nil
	}
	return matchesHash(ctx, t.part, t.size, t.hash)
}

func matchesHash(ctx context.Context, file io.ReaderAt, size int64, want string) (bool, error) {
	const piece = 16 << 20
	var sums []hash.Hash
	switch len(want) / 2 {
	case md5.Size:
		sums = []hash.Hash{md5.New()}
	case sha1.Size:
		sums = []hash.Hash{sha1.New(), sha1.New()}
		fmt.Fprintf(sums[0], "blob %d\x00", size)
	default:
		sums = []hash.Hash{sha256.New()}
	}
	var writers []io.Writer
	for _, sum := range sums {
		writers = append(writers, sum)
	}
	for content := io.NewSectionReader(file, 0, size); ctx.Err() == nil; {
		_, err := io.CopyN(io.MultiWriter(writers...), content, piece)
		if errors.Is(err, io.EOF) {
			return slices.ContainsFunc(sums, func(sum hash.Hash) bool {
				return hex.EncodeToString(sum.Sum(nil)) == want
			}), nil
		}
		if err != nil {
			return false, err
		}
	}
	return false, ctx.Err()
}
