package cpus_test

import (
	"errors"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/packmul/packmul/cpus"
	"github.com/packmul/packmul/internal/threads/sched"
)

func TestParse(t *testing.T) {
	for text, want := range map[string][]int{
		"0-3,8": {0, 1, 2, 3, 8}, " 8, 2 - 3,3\n": {2, 3, 8}, "0xF0": {4, 5, 6, 7}, "0X1": {0},
		"0x1,00000000,00000002": {1, 64}, "8191": {8191},
	} {
		set, err := cpus.Parse(text)
		require.NoError(t, err, text)
		assert.Equal(t, want, set.List(), text)
	}
	for text, want := range map[string]string{
		"": "no CPU", "0x0": "no CPU", "3-1": "backwards", "1,,2": "not a CPU number", "-1": "not a CPU number", "F0": "not a CPU number",
		"0xG": "hexadecimal", "0-99999999999999": "limit", "0x" + strings.Repeat("f", 3000): "limit",
	} {
		_, err := cpus.Parse(text)
		assert.ErrorContains(t, err, want, text)
	}
	assert.Equal(t, cpus.Set{}, cpus.Of())
	assert.Equal(t, "1-3,7", cpus.Of(7, 3, 2, 1, 3).String())
}

func FuzzParse(f *testing.F) {
	f.Add("0-3,8")
	f.Add("0xF0")
	f.Fuzz(func(t *testing.T, text string) {
		if set, err := cpus.Parse(text); err == nil {
			again, err := cpus.Parse(set.String())
			require.NoError(t, err)
			require.Equal(t, set, again)
		}
	})
}

func TestPinThread(t *testing.T) {
	allowed := cpus.Allowed().List()
	last := allowed[len(allowed)-1:]
	restore, err := cpus.PinThread(cpus.Of(last...))
	if !sched.Supported {
		require.ErrorIs(t, err, errors.ErrUnsupported)
		return
	}
	require.NoError(t, err)
	for _, want := range [][]int{last, allowed, allowed} {
		got, err := sched.Affinity(0)
		require.NoError(t, err)
		assert.Equal(t, want, got)
		restore()
	}
	for _, set := range []cpus.Set{{}, cpus.Of(-1, 1<<20)} {
		_, err = cpus.PinThread(set)
		assert.ErrorContains(t, err, "allowed")
	}
}
