package prepack

import (
	"errors"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/packmul/packmul/internal/backend"
	"github.com/packmul/packmul/internal/backend/packed"
	"github.com/packmul/packmul/internal/memory/mem"
	"github.com/packmul/packmul/internal/memory/offheap"
)

type copier struct{ err error }

func (c copier) Repack(dst, src *packed.Weights) error {
	*mem.At[byte](dst.Data) = *mem.At[byte](src.Data)
	return c.err
}

func format(id string) packed.Format { return packed.Format{ID: id, Bytes: 1 << 20} }

func TestStore(t *testing.T) {
	s, err := New(format("a"), func(w *packed.Weights) error {
		*mem.At[byte](w.Data) = 7
		return nil
	})
	require.NoError(t, err)
	use := func(ids ...string) {
		for _, id := range ids {
			w, err := s.Acquire(format(id), copier{})
			require.NoError(t, err)
			require.Equal(t, format(id), w.Format)
			require.EqualValues(t, 7, *mem.At[byte](w.Data))
			s.Release(w)
		}
	}
	expect := func(formats, packs int, why string) {
		bytes, got := s.Usage()
		require.Equal(t, [2]int{formats * 1 << 20, packs}, [2]int{int(bytes), got}, why)
	}

	use("a", "b", "a", "b", "a")
	expect(2, 2, "alternating does not repack")

	inFlight, err := s.Acquire(format("a"), nil)
	require.NoError(t, err)
	use("c", "d", "e")
	expect(maxFormats+1, 5, "a call in flight keeps its buffer")
	require.EqualValues(t, 7, *mem.At[byte](inFlight.Data))
	s.Release(inFlight)
	expect(maxFormats, 5, "until it ends")

	failure := errors.New("no")
	_, err = s.Acquire(format("f"), copier{failure})
	require.ErrorIs(t, err, failure)
	expect(maxFormats, 5, "a failed repack changes nothing")

	s.Close()
	expect(0, 5, "Close frees all")
	require.Zero(t, offheap.Held())
}

func TestFailedPackKeepsNoMemory(t *testing.T) {
	_, err := New(format("a"), func(*packed.Weights) error { return backend.ErrUnsupported })
	require.ErrorIs(t, err, backend.ErrUnsupported)
	require.Zero(t, offheap.Held())
}
