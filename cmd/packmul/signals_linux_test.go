package main

import (
	"bufio"
	"errors"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/packmul/packmul/internal/testing/cases"
)

// startMain runs the command in a process of its own, which TestMain turns into it.
func startMain(t *testing.T, args ...string) (child *exec.Cmd, log *bufio.Reader) {
	child = exec.CommandContext(t.Context(), os.Args[0], args...)
	child.Env = append(os.Environ(), asMainVariable+"=1")
	_, err := child.StdinPipe() // which stays open
	require.NoError(t, err)
	stderr, err := child.StderrPipe()
	require.NoError(t, err)
	signal.Notify(make(chan os.Signal, 1), syscall.SIGHUP) // or the child would inherit nohup's ignoring it
	defer signal.Reset(syscall.SIGHUP)
	err = child.Start()
	if errors.Is(err, syscall.ENOEXEC) {
		t.Skip("an emulated test cannot start itself again")
	}
	require.NoError(t, err)
	return child, bufio.NewReader(stderr)
}

const asMainVariable = "PACKMUL_TEST_MAIN"

func TestMain(m *testing.M) {
	if os.Getenv(asMainVariable) != "" {
		main()
	}
	m.Run()
}

func TestAHangUpLeavesNoPartOfAFile(t *testing.T) {
	dir := t.TempDir()
	child, _ := startMain(t, "embed", cases.Dir(t, "mpnet"), "-output", filepath.Join(dir, "out.jsonl"))
	files := func() int {
		all, _ := os.ReadDir(dir)
		return len(all)
	}
	require.Eventually(t, func() bool { return files() == 1 }, time.Minute, time.Millisecond)
	require.NoError(t, child.Process.Signal(syscall.SIGHUP))
	assert.Error(t, child.Wait())
	assert.Zero(t, files())
}
