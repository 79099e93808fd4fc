package main

import (
	"bufio"
	"errors"
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"regexp"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/packmul/packmul/internal/testing/cases"
	"github.com/packmul/packmul/internal/testing/testkit"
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

func TestServeReadsItsKeysAgainAndRunsOnItsPackedFile(t *testing.T) {
	cache := newUserCache(t)
	keys := testkit.Write(t, t.TempDir(), "keys", []byte("old"))
	child, log := startMain(t, "serve", "-listen", "127.0.0.1:0", "-keys", keys, "small="+cases.Dir(t, "llama"))
	nextLine := func() string {
		line, err := log.ReadString('\n')
		require.NoError(t, err)
		return line
	}
	url := regexp.MustCompile(`http://\S+`).FindString(nextLine())
	assert.Regexp(t, `model=small context=\d+ kernel=.* packed=`+regexp.QuoteMeta(cache), nextLine())
	if os.Getenv("PACKMUL_BACKEND") != "onednn" { // which repacks the layers
		mapped, err := os.ReadFile(fmt.Sprintf("/proc/%d/maps", child.Process.Pid))
		require.NoError(t, err)
		assert.Contains(t, string(mapped), cache)
	}

	for _, c := range [][2]string{{"new", "have been read again"}, {"", "stay as they were"}} {
		testkit.Write(t, filepath.Dir(keys), "keys", []byte(c[0]))
		require.NoError(t, child.Process.Signal(syscall.SIGHUP))
		assert.Contains(t, nextLine(), c[1])
	}
	for key, want := range map[string]int{"old": http.StatusUnauthorized, "new": http.StatusOK} {
		r, err := http.NewRequestWithContext(t.Context(), http.MethodGet, url+"/models/small", nil)
		require.NoError(t, err)
		r.Header.Set("Authorization", "Bearer "+key)
		answer, err := http.DefaultClient.Do(r)
		require.NoError(t, err)
		require.NoError(t, answer.Body.Close())
		assert.Equal(t, want, answer.StatusCode)
	}
	require.NoError(t, child.Process.Signal(syscall.SIGTERM))
	assert.NoError(t, child.Wait())
}
