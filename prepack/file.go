package prepack

import (
	"cmp"
	"hash/crc32"
	"maps"
	"math"
	"os"
	"runtime"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/packmul/packmul/internal/backend/packed"
	"github.com/packmul/packmul/internal/engine"
	"github.com/packmul/packmul/internal/files/watch"
	"github.com/packmul/packmul/internal/memory/mem"
	"github.com/packmul/packmul/internal/memory/offheap"
	"github.com/packmul/packmul/internal/threads/crew"
)

// File is an open file of packed layers.
type File struct {
	*contents
	mapping *mapping
	closing sync.Once
	cleanup runtime.Cleanup
}

// A mapping lasts until its file is closed and all its layers are released.
type mapping struct {
	bytes []byte
	file  *watch.File
	users atomic.Int64
}

func (m *mapping) Release() {
	if m.users.Add(-1) == 0 {
		mem.UnmapFile(m.bytes)
		offheap.CountFile(-len(m.bytes))
		_ = m.file.Close() // it was only read
	}
}

// Open maps a file, and checks its header.
func Open(path string) (f *File, err error) {
	info, err := os.Stat(path)
	if err != nil {
		return nil, err
	}
	if !info.Mode().IsRegular() { // opening a pipe would block
		return nil, ErrNotPacked
	}
	opened, err := mem.OpenToMap(path)
	if err != nil {
		return nil, err
	}
	file, err := watch.New(opened)
	if err != nil {
		return nil, err
	}
	defer func() {
		if err != nil {
			_ = file.Close() // it was only read
		}
	}()
	size := file.Stamp().Size
	f = &File{mapping: &mapping{file: file}}
	f.contents, err = readContents(file, size)
	if err != nil {
		return nil, err
	}
	if err := checkByteOrder(); err != nil {
		return nil, err
	}
	f.mapping.bytes, err = mem.MapFile(opened, int(min(size, math.MaxInt)))
	if err != nil {
		return nil, err
	}
	offheap.CountFile(len(f.mapping.bytes))
	file.SettleBy(f.areIn(f.mapping.bytes))
	f.mapping.users.Store(1)
	f.cleanup = runtime.AddCleanup(f, (*mapping).Release, f.mapping)
	return f, nil
}

// areIn returns a test of whether a mapping still has every layer.
func (c *contents) areIn(pages []byte) func() bool {
	return func() bool {
		for _, l := range c.layers {
			var sum summingWriter
			err := mem.Survive(func() error {
				sum.add(pages[l.first:l.end])
				return nil
			})
			if err != nil || sum.checksum() != l.checksum {
				return false
			}
		}
		return true
	}
}

// Watched returns the open file, which lasts as long as its pages.
func (f *File) Watched() *watch.File { return f.mapping.file }

// Names returns the layers' names, sorted.
func (f *File) Names() []string { return slices.Sorted(maps.Keys(f.layers)) }

// Notes returns a copy of the notes.
func (f *File) Notes() map[string]string { return maps.Clone(f.notes) }

// Has reports whether there is a layer of that name.
func (f *File) Has(name string) bool { return f.layers[name] != nil }

// Describe returns a layer that the file has, without its memory and without verifying it.
func (f *File) Describe(name string) *packed.Stored {
	s, _ := f.layers[name].stored() // Open has checked it
	return s
}

// Take verifies a layer that the file has, and returns it on the file's pages, with a claim on them to release.
// The file must not be closed meanwhile.
func (f *File) Take(name string, threads *crew.Crew) (*packed.Stored, packed.Mapping, error) {
	defer runtime.KeepAlive(f)
	l := f.layers[name]
	content := f.mapping.bytes[l.first:l.end]
	s := f.Describe(name)
	err := verify(content, l.checksum, threads)
	if err == nil {
		err = mem.Survive(func() error {
			l.attach(s, content)
			return nil
		})
	}
	if err := cmp.Or(f.mapping.file.Check(), err); err != nil {
		return nil, nil, err
	}
	if err := s.CheckEscapes(); err != nil {
		return nil, nil, damaged("%v", err)
	}
	f.mapping.users.Add(1)
	return s, f.mapping, nil
}

// attach gives a layer its memory. The kernels follow the directories and escapes, so those are copied: were the
// file overwritten, they could lead anywhere. Its other bytes could only give numbers, which nobody would be given.
func (l *storedLayer) attach(s *packed.Stored, content []byte) {
	starts := l.offsets(&s.Layout)
	copied := starts[sidePart]
	if s.HasIntegers() {
		copied = starts[escapesPart]
	}
	own := mem.Aligned(len(content[copied:]) + 1)
	copy(own, content[copied:])
	part := func(which int) mem.Ptr {
		if starts[which] < copied {
			return mem.Start(content[starts[which]:])
		}
		return mem.Start(own[starts[which]-copied:])
	}
	s.Data, s.IsMapped = mem.Start(content), true
	s.Side = part(sidePart)
	s.Escapes = mem.Slice[uint32](part(escapesPart), l.Escapes)
	if l.Bias {
		s.Bias = mem.Slice[float32](part(biasPart), l.Out)
	}
}

func verify(content []byte, want uint32, threads *crew.Crew) error {
	pieces := make([]uint32, engine.CeilDiv(len(content), checksumPiece))
	errs := make([]error, len(pieces))
	err := threads.Compute(len(pieces), func(i, _ int) {
		errs[i] = mem.Survive(func() error {
			pieces[i] = crc32.Checksum(content[i*checksumPiece:min((i+1)*checksumPiece, len(content))], castagnoli)
			return nil
		})
	})
	if err := cmp.Or(err, cmp.Or(errs...)); err != nil {
		return err
	}
	if joinChecksums(pieces) != want {
		return damaged("the layer does not match its checksum")
	}
	return nil
}

// Close gives up the file's own claim on its pages.
func (f *File) Close() {
	f.closing.Do(func() {
		f.cleanup.Stop()
		f.mapping.Release()
	})
}
