package isa

import (
	"testing"

	"github.com/stretchr/testify/require"
)

func TestSelected(t *testing.T) {
	selectWith := func(value string) (Level, error) {
		t.Setenv(Variable, value)
		return Selected()
	}
	for value, want := range map[string]Level{"": Native(), " Portable ": Portable, Native().String(): Native()} {
		got, err := selectWith(value)
		require.NoError(t, err)
		require.Equal(t, want, got)
	}
	_, err := selectWith("sse9")
	require.ErrorContains(t, err, "not one of portable, avx2")

	foreign := "neon"
	if Native().String()[0] == 'n' {
		foreign = "avx2"
	}
	_, err = selectWith(foreign)
	require.ErrorContains(t, err, "have only portable")
}
