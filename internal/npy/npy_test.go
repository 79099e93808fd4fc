package npy

import (
	"bytes"
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func file(descr, fortran, shape, data string) []byte {
	header := fmt.Sprintf("{'descr': %s, 'fortran_order': %s, 'shape': %s, }\n", descr, fortran, shape)
	return []byte(magic + "\x01\x00" + string([]byte{byte(len(header)), 0}) + header + data)
}

func TestRead(t *testing.T) {
	for _, c := range []struct {
		content []byte
		want    Array
	}{
		{file("'<f4'", "False", "(1,)", "\x00\x00\xc0\x3f"), Array{[]int{1}, []float32{1.5}}},
		{file("'>f8'", "False", "()", "\x3f\xf8\x00\x00\x00\x00\x00\x00"), Array{nil, []float32{1.5}}},
		{file("'<f2'", "False", "(1L, 1L)", "\x00\xbe"), Array{[]int{1, 1}, []float32{-1.5}}},
		{file("'>i2'", "False", "(2,)", "\xff\xfe\x01\x00"), Array{[]int{2}, []float32{-2, 256}}},
		{file("'|b1'", "False", "(2,)", "\x00\x01"), Array{[]int{2}, []float32{0, 1}}},
		{file("'|u1'", "True", "(2, 1, 3)", "\x01\x04\x02\x05\x03\xff"), Array{[]int{2, 1, 3}, []float32{1, 2, 3, 4, 5, 255}}},
		{file("'<f4'", "True", "(0, 5)", ""), Array{[]int{0, 5}, []float32{}}},
	} {
		got, err := Read(bytes.NewReader(c.content))
		require.NoError(t, err)
		assert.Equal(t, c.want, got)
	}
	for want, content := range map[string][]byte{
		"empty": nil, "not a .npy": []byte("1,2,3\n4,5,6\n"), "zip archive": []byte("PK\x03\x04....."),
		"complex": file("'<c8'", "False", "(1,)", ""), "records": file("[('a', '<f4')]", "False", "(1,)", ""),
		"astype": file("'|O'", "False", "(1,)", ""), "damaged": file("'<f4'", "False", "(-1,)", ""),
		"truncated": file("'<f4'", "False", "(1000, 1000)", "abc"), "impossibly": file("'<f4'", "False", "(99999999999, 99999999999)", ""),
	} {
		_, err := Read(bytes.NewReader(content))
		assert.ErrorContains(t, err, want)
	}
}

func FuzzReadWhatWasWritten(f *testing.F) {
	f.Add(file("'<i2'", "True", "(2, 1)", "abcd"))
	f.Fuzz(func(t *testing.T, content []byte) {
		array, err := Read(bytes.NewReader(content))
		if err != nil {
			return
		}
		var written bytes.Buffer
		require.NoError(t, WriteHeader(&written, array.Shape))
		require.Zero(t, written.Len()%64)
		require.NoError(t, WriteValues(&written, array.Data))
		again, err := Read(&written)
		require.NoError(t, err)
		require.Equal(t, fmt.Sprint(array), fmt.Sprint(again))
	})
}
