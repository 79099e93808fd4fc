package main

import (
	"bufio"
	"context"
	"io"
	"net/http"
	"regexp"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/packmul/packmul/internal/testing/cases"
	"github.com/packmul/packmul/internal/testing/testkit"
)

func TestServeIsNotOpenedToOthersByMistake(t *testing.T) {
	model, empty := cases.Dir(t, "llama"), testkit.Write(t, t.TempDir(), "keys", []byte("# none\n"))
	for _, address := range []string{":0", "0.0.0.0:0", "[::]:0"} {
		_, log, status := piped(t, "", "serve", "-listen", address, model)
		assert.Equal(t, 2, status)
		assert.Contains(t, log, "-no-keys")
	}
	_, log, _ := piped(t, "", "serve", "-keys", empty, model)
	assert.Contains(t, log, "has no key")
}

func TestServeFinishesARunningAnswerWhenItIsStopped(t *testing.T) {
	newUserCache(t)
	keys := testkit.Write(t, t.TempDir(), "keys", []byte("\ufeff# Kari's\r\n first \r\n\r\n"))
	model := cases.Dir(t, "mistral")
	args := []string{"serve", "-listen", "127.0.0.1:0", "-keys", keys, "-ctx", "2000", model, cases.Dir(t, "roberta")}
	ctx, stop := context.WithCancel(t.Context())
	defer stop()
	log, logging := io.Pipe()
	status := make(chan int, 1)
	go func() { status <- dispatch(ctx, args, nil, io.Discard, logging) }()
	line, err := bufio.NewReader(log).ReadString('\n')
	require.NoError(t, err)
	go func() { _, _ = io.Copy(io.Discard, log) }()
	url := regexp.MustCompile(`http://\S+`).FindString(line)
	require.NotEmpty(t, url, line)

	body := `{"model": ` + strconv.Quote(model) +
		`, "prompt": "a", "max_tokens": 300, "ignore_eos": true, "stream": true}`
	r, err := http.NewRequestWithContext(t.Context(), http.MethodPost, url+"/completions", strings.NewReader(body))
	require.NoError(t, err)
	r.Header.Set("Authorization", "Bearer first")
	answer, err := http.DefaultClient.Do(r)
	require.NoError(t, err)
	stop()
	events, err := io.ReadAll(answer.Body)
	require.NoError(t, err)
	require.NoError(t, answer.Body.Close())
	assert.Equal(t, 301, strings.Count(string(events), "data: "))
	assert.Zero(t, <-status)
	assert.NoError(t, logging.Close())
}
