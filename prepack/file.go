package prepack

import (
	"errors"
	"hash/crc32"
	"maps"
	"math"
	"os"
	"runtime"
	"runtime/debug"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/packmul/packmul/internal/backend/packed"
	"github.com/packmul/packmul/internal/engine"
	"github.com/packmul/packmul/internal/memory/mem"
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
	users atomic.Int64
}

func (m *mapping) Release() {
	if m.users.Add(-1) == 0 {
		mem.UnmapFile(m.bytes)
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
	file, err := mem.OpenToMap(path)
	if err != nil {
		return nil, err
	}
	defer func() { _ = file.Close() }() // it was only read
	// The path may have been given another file meanwhile.
	info, err = file.Stat()
	if err != nil {
		return nil, err
	}
	f = &File{mapping: new(mapping)}
	f.contents, err = readContents(file, info.Size())
	if err != nil {
		return nil, err
	}
	if err := checkByteOrder(); err != nil {
		return nil, err
	}
	f.mapping.bytes, err = mem.MapFile(file, int(min(info.Size(), math.MaxInt)))
	if err != nil {
		return nil, err
	}
	f.mapping.users.Store(1)
	f.cleanup = runtime.AddCleanup(f, (*mapping).Release, f.mapping)
	return f, nil
}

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
	if err := verify(content, l.checksum, threads); err != nil {
		return nil, nil, err
	}
	s := f.Describe(name)
	starts := l.offsets(&s.Layout)
	part := func(which int) mem.Ptr { return mem.Start(content[starts[which]:]) }
	s.Data, s.Side, s.Escapes = part(streamsPart), part(sidePart), mem.Slice[uint32](part(escapesPart), l.Escapes)
	if l.Bias {
		s.Bias = mem.Slice[float32](part(biasPart), l.Out)
	}
	if err := s.CheckEscapes(); err != nil {
		return nil, nil, damaged("%v", err)
	}
	f.mapping.users.Add(1)
	return s, f.mapping, nil
}

func verify(content []byte, want uint32, threads *crew.Crew) error {
	pieces := make([]uint32, engine.CeilDiv(len(content), checksumPiece))
	var faulted atomic.Bool
	err := threads.Compute(len(pieces), func(i, _ int) {
		// Pages past the end of a file that has been cut short would end the process.
		defer debug.SetPanicOnFault(debug.SetPanicOnFault(true))
		defer func() { faulted.CompareAndSwap(false, recover() != nil) }()
		pieces[i] = crc32.Checksum(content[i*checksumPiece:min((i+1)*checksumPiece, len(content))], castagnoli)
	})
	switch {
	case err != nil:
		return err
	case faulted.Load():
		return errors.New("the file has been cut short since it was opened, or cannot be read")
	case joinChecksums(pieces) != want:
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
