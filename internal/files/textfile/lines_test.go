package textfile

import (
	"context"
	"io"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
)

func TestAShortLineIsVisitedWhileTheInputStaysOpen(t *testing.T) {
	in, typed := io.Pipe()
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	go func() { _, _ = io.WriteString(typed, "a\n") }()
	err := EachLine(ctx, in, func(line string) error {
		assert.Equal(t, "a", line)
		cancel()
		return nil
	})
	assert.ErrorIs(t, err, context.Canceled)
	assert.NoError(t, typed.Close())
}

func FuzzLines(f *testing.F) {
	for _, seed := range []string{"", "a\r\n\nb", "\ufeffa", "\xff\xfea\x00\n\x00", "a\rb", "\xff"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, input string) {
		var got strings.Builder
		err := EachLine(t.Context(), strings.NewReader(input), func(line string) error {
			got.WriteString(line)
			return nil
		})
		whole, _ := ReadAll(strings.NewReader(input), int64(len(input)))
		if err == nil {
			assert.Equal(t, strings.NewReplacer("\r", "", "\n", "").Replace(whole), got.String())
		}
	})
}
