package npy

import (
	"bytes"
	"fmt"
	"os"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/packmul/packmul/internal/testing/testkit"
)

func file(descr, fortran, shape, data string) []byte {
	header := fmt.Sprintf("{'descr': %s, 'fortran_order': %s, 'shape': %s, }\n", descr, fortran, shape)
	return []byte(magic + "\x01\x00" + string([]byte{byte(len(header)), 0}) + header + data)
}

type array struct {
	shape []int
	data  []float32
}

// read takes the rows one at a time.
func read(t *testing.T, content []byte) (array, error) {
	file, err := os.Open(testkit.Write(t, t.TempDir(), "x.npy", content))
	require.NoError(t, err)
	defer func() { require.NoError(t, file.Close()) }()
	r, err := Open(file)
	if err != nil {
		return array{}, err
	}
	a := array{r.Shape(), make([]float32, r.RowsLeft()*r.Width())}
	for row := range slices.Chunk(a.data, max(1, r.Width())) {
		require.NoError(t, r.ReadRows(row))
	}
	return a, r.Close()
}

func TestRead(t *testing.T) {
	for _, c := range []struct {
		content []byte
		want    array
	}{
		{file("'<f4'", "False", "(1,)", "\x00\x00\xc0\x3f"), array{[]int{1}, []float32{1.5}}},
		{file("'>f8'", "False", "()", "\x3f\xf8\x00\x00\x00\x00\x00\x00"), array{nil, []float32{1.5}}},
		{file("'<f2'", "False", "(1L, 1L)", "\x00\xbe"), array{[]int{1, 1}, []float32{-1.5}}},
		{file("'>i2'", "False", "(2,)", "\xff\xfe\x01\x00"), array{[]int{2}, []float32{-2, 256}}},
		{file("'|b1'", "False", "(2,)", "\x00\x01"), array{[]int{2}, []float32{0, 1}}},
		{file("'|u1'", "True", "(2, 1, 3)", "\x01\x04\x02\x05\x03\xff"), array{[]int{2, 1, 3}, []float32{1, 2, 3, 4, 5, 255}}},
		{file("'|u1'", "True", "(2, 3, 1)", "\x01\x04\x02\x05\x03\x06"), array{[]int{2, 3, 1}, []float32{1, 2, 3, 4, 5, 6}}},
		{file("'<f4'", "True", "(0, 5)", ""), array{[]int{0, 5}, []float32{}}},
	} {
		got, err := read(t, c.content)
		require.NoError(t, err)
		assert.Equal(t, c.want, got)
	}
	for want, content := range map[string][]byte{
		"empty": nil, "not a .npy": []byte("1,2,3\n4,5,6\n"), "zip archive": []byte("PK\x03\x04....."),
		"complex": file("'<c8'", "False", "(1,)", ""), "records": file("[('a', '<f4')]", "False", "(1,)", ""),
		"astype": file("'|O'", "False", "(1,)", ""), "damaged": file("'<f4'", "False", "(-1,)", ""),
		"truncated": file("'<f4'", "False", "(1000, 1000)", "abc"), "impossibly": file("'<f4'", "False", "(99999999999, 99999999999)", ""),
	} {
		_, err := read(t, content)
		assert.ErrorContains(t, err, want)
	}
}

func FuzzReadWhatWasWritten(f *testing.F) {
	f.Add(file("'<i2'", "True", "(2, 1)", "abcd"))
	f.Fuzz(func(t *testing.T, content []byte) {
		first, err := read(t, content)
		if err != nil {
			return
		}
		var written bytes.Buffer
		require.NoError(t, WriteHeader(&written, first.shape))
		require.Zero(t, written.Len()%64)
		require.NoError(t, WriteValues(&written, first.data))
		again, err := read(t, written.Bytes())
		require.NoError(t, err)
		require.Equal(t, fmt.Sprint(first), fmt.Sprint(again))
	})
}
