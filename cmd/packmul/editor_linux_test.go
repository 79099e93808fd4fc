package main

import (
	"bufio"
	"fmt"
	"io"
	"strings"
	"testing"
	"testing/iotest"

	"github.com/creack/pty"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestAPasteOnATerminalIsOneWholeMessage(t *testing.T) {
	keyboard, terminal, err := pty.Open()
	require.NoError(t, err)
	defer func() { assert.NoError(t, keyboard.Close()) }()
	lines := strings.Repeat("A line\twith é and 東京, of which there are many.\n", 400) + "The end."
	long := strings.Repeat("word ", 2000)
	steps := [][2]string{
		{"Read: " + pasteStart + strings.ReplaceAll(lines, "\n", "\r") + pasteEnd + "!\r", "Read: " + lines + "!"},
		{strings.ReplaceAll(lines, "\n", "\r") + "\r", lines},
		{long + "\r", long},
		{"ac\x1b[Db\r", "abc"},
		{"\x1b[A\x1b[A\r", long}, // from the history
	}
	go func() {
		screen := bufio.NewScanner(keyboard)
		screen.Split(bufio.ScanBytes)
		shown := ""
		for next := 0; screen.Scan(); {
			shown = shown[max(0, len(shown)-8):] + screen.Text()
			if strings.HasSuffix(shown, "\x1b[?2004h") && next < len(steps) { // it waits for a message
				go fmt.Fprint(keyboard, steps[next][0])
				next++
			} else if strings.HasSuffix(shown, "\x1b[?2004h") {
				fmt.Fprint(keyboard, "\x04")
			}
		}
	}()
	e := newEditor(t.Context(), terminal, terminal, nil)
	for _, step := range steps {
		got, err := e.readMessage()
		require.NoError(t, err)
		assert.Equal(t, step[1], got)
	}
	_, err = e.readMessage()
	assert.ErrorIs(t, err, io.EOF)
}

func TestALineThatIsTypedKeyByKeyIsNeverCut(t *testing.T) {
	long := strings.Repeat("word ", 1000)
	got, err := newEditor(t.Context(), iotest.OneByteReader(strings.NewReader(long+"\r")),
		io.Discard, nil).readMessage()
	require.NoError(t, err)
	assert.Equal(t, long, got)
}
