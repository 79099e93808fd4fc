// Package watch tells whether an open file still holds what it held when it was opened.
//
// A writer changes a file's times before it changes its bytes. So whatever was read before a
// check that passes was read from the first content.
package watch

import (
	"errors"
	"fmt"
	"os"
	"sync"
	"sync/atomic"
	"time"

	"github.com/packmul/packmul/internal/files/text"
)

// ErrChanged means that a file was written to while it was open.
var ErrChanged = errors.New("the file has changed since it was opened")

// A Stamp differs whenever a file's content may. A copy can keep its original's Modified, but not its Changed.
type Stamp struct {
	Device, Inode     uint64
	Size              int64
	Modified, Changed int64 // nanoseconds; Changed also moves with the name, the links and the permissions
}

// A status is a stamp, and what else moves its Changed.
type status struct {
	Stamp
	attributes attributes
}

type attributes struct {
	links             uint64
	mode, user, group uint32
}

// A File is open for reading. It is safe for concurrent use.
type File struct {
	*os.File

	descriptor  uintptr
	opened      Stamp
	accepted    atomic.Pointer[status]
	isDelegated atomic.Bool

	mu       sync.Mutex
	isIntact func() bool // or nil
	hasMoved bool
	err      error
}

// New starts to watch a file that has just been opened. If it fails, it closes the file.
func New(file *os.File) (*File, error) {
	f := &File{File: file, descriptor: file.Fd()}
	first, err := f.status()
	if err != nil {
		return nil, errors.Join(err, file.Close())
	}
	awaitTick(first.Changed)
	f.opened = first.Stamp
	f.accepted.Store(&first)
	return f, nil
}

// awaitTick waits for the file system's clock to pass a time, since a write within the same tick would not show.
func awaitTick(nanoseconds int64) {
	tick := 11 * time.Millisecond
	if nanoseconds%int64(time.Second) == 0 {
		tick = 2 * time.Second // as on FAT
	}
	age := time.Since(time.Unix(0, nanoseconds))
	if age > -tick {
		time.Sleep(tick - age)
	}
}

// Stamp returns the stamp that the file had when it was opened.
func (f *File) Stamp() Stamp { return f.opened }

// Check returns an error that names the file if its content may have changed. It takes one system call.
func (f *File) Check() error {
	now, err := f.status()
	if err == nil && now == *f.accepted.Load() {
		return nil
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.err == nil {
		f.err = f.judge()
	}
	return f.err
}

// judge accepts a change that left the content alone.
func (f *File) judge() error {
	now, err := f.status()
	if err != nil {
		return fmt.Errorf("%s: %w", text.Plain(f.Name()), err)
	}
	before := f.accepted.Load()
	if now == *before {
		return nil
	}
	awaitTick(now.Changed)
	wasWritten := now.Size != before.Size || now.Modified != before.Modified
	if wasWritten || !f.explains(now, *before) {
		f.accepted.Store(new(status))
		how := ""
		if now.Size < before.Size {
			how = ", and is now cut short"
		}
		return fmt.Errorf("%s: %w%s; open it again", text.Plain(f.Name()), ErrChanged, how)
	}
	f.accepted.Store(&now)
	return nil
}

// explains reports whether something other than a write, with the old time put back, has moved Changed.
func (f *File) explains(now, before status) bool {
	if f.isIntact != nil {
		return f.isIntact()
	}
	hadMoved := f.hasMoved
	f.hasMoved = !f.isAtItsName()
	return hadMoved || f.hasMoved || now.attributes != before.attributes
}

func (f *File) isAtItsName() bool {
	own, ownErr := f.Stat()
	named, namedErr := os.Stat(f.Name())
	return ownErr == nil && namedErr == nil && os.SameFile(own, named)
}

// SettleBy gives it a test that reads the file, for a change whose cause is unknown. chmod to the same mode is one,
// since it looks just like a write with the old time put back.
func (f *File) SettleBy(isIntact func() bool) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.isIntact = isIntact
}

// Delegate says that the file's owner checks it after each series of reads, so that they need no checks of their own.
func (f *File) Delegate() { f.isDelegated.Store(true) }

// CheckUnlessDelegated is Check for the code that reads.
func (f *File) CheckUnlessDelegated() error {
	if f.isDelegated.Load() {
		return nil
	}
	return f.Check()
}

// Handle lets packmul's models reach the files of a weights.File or a linear.File, which embed it.
type Handle struct {
	files *[]*File // a slice would keep its owner from being compared
}

// Add records one more file of a handle.
func Add(h *Handle, file *File) { h.files = new(append(h.watchedFiles(), file)) }

func (h *Handle) watchedFiles() []*File {
	if h.files == nil {
		return nil
	}
	return *h.files
}

// Of returns the files of a value that embeds a Handle.
func Of(owner interface{ watchedFiles() []*File }) []*File { return owner.watchedFiles() }
