package hub

import (
	"cmp"
	"context"
	"crypto/sha1"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"math"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
)

// A remoteFile is what the server says of a file.
type remoteFile struct {
	name, address string
	hash          string // SHA-256 of a large file, or git's SHA-1 of a small one
	size          int64
}

var contentHash = regexp.MustCompile(`^([0-9a-f]{40}|[0-9a-f]{64})$`)

func (f *fetch) describe(ctx context.Context, name string) (remoteFile, error) {
	file := remoteFile{name: name, address: f.client.fileAddress(f.model, f.commit, name)}
	read := func(response *http.Response) (err error) {
		h := response.Header
		file.hash = strings.Trim(strings.TrimPrefix(cmp.Or(h.Get("X-Linked-Etag"), h.Get("Etag")), "W/"), `"`)
		size := h.Get("X-Linked-Size")
		if response.StatusCode == http.StatusOK {
			size = cmp.Or(size, h.Get("Content-Length"))
		}
		file.size, err = strconv.ParseInt(size, 10, 64)
		if err != nil || file.size < 0 || !contentHash.MatchString(file.hash) {
			return errors.New("the server gives no size or hash to check it against; check HF_ENDPOINT")
		}
		return nil
	}
	err := persist(ctx, usualTries, func() (bool, error) { return false, f.client.ask(ctx, http.MethodHead, file.address, 0, read) })
	return file, err
}

// download puts a file in the commit's snapshot, whole or not at all.
func (f *fetch) download(ctx context.Context, name string) (err error) {
	path := filepath.Join(f.cache.snapshot(f.commit), name)
	if isFile(path) {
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
	if isFile(path) {                   // another process has fetched it meanwhile
		return nil
	}
	blob := f.cache.blob(file.hash)
	if !isFile(blob) {
		if err := f.fillBlob(ctx, blob, file); err != nil {
			return err
		}
	}
	return link(blob, path)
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
	return persist(ctx, usualTries, func() (bool, error) {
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
		return transient{error: fmt.Errorf("the server sent %d of its %d bytes; try again, which resumes", t.done, t.size)}
	}
	return err
}

// matchesHash reads the file back, so that it checks what is on the disk.
func (t *transfer) matchesHash(ctx context.Context) (bool, error) {
	const piece = 16 << 20
	sum := sha256.New()
	if len(t.hash) == 2*sha1.Size {
		sum = sha1.New()
		fmt.Fprintf(sum, "blob %d\x00", t.size)
	}
	for content := io.NewSectionReader(t.part, 0, math.MaxInt64); ctx.Err() == nil; {
		_, err := io.CopyN(sum, content, piece)
		if errors.Is(err, io.EOF) {
			return hex.EncodeToString(sum.Sum(nil)) == t.hash, nil
		}
		if err != nil {
			return false, err
		}
	}
	return false, ctx.Err()
}
