package server

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"runtime/debug"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/packmul/packmul/internal/testing/cases"
	"github.com/packmul/packmul/internal/testing/testkit"
	"github.com/packmul/packmul/models/decoder"
)

func TestAKeyThatHoldsAllThatItCanLeavesRoomForAnother(t *testing.T) {
	const bodyBytes = 1 << 12
	s := serveFolder(t, cases.Dir(t, "qwen2-window"), &decoder.Options{Context: 1 << 20, CacheBytes: 1 << 30},
		Options{Keys: []string{"hog", "other"}, MaxBodyBytes: bodyBytes})
	ctx, cancel := context.WithCancel(t.Context())
	var hogs sync.WaitGroup
	defer hogs.Wait()
	defer cancel()
	long := "{" + hello + `, "ignore_eos": true, "max_tokens": 1000000}`
	for range usualRequests {
		hogs.Go(func() { call(ctx, s, chatPath, long, "Authorization", "Bearer hog") })
	}
	require.Eventually(t, func() bool { return s.models["chat"].places.inUse() == usualRequests }, time.Minute,
		time.Millisecond)
	assert.Equal(t, http.StatusTooManyRequests, call(ctx, s, chatPath, long, "Authorization", "Bearer hog").Code)
	for range 3 * bodiesInHand {
		body, upload := io.Pipe()
		r := httptest.NewRequestWithContext(ctx, http.MethodPost, chatPath, body)
		r.Header.Set("Authorization", "Bearer hog")
		hogs.Go(func() { s.ServeHTTP(httptest.NewRecorder(), r) })
		go func() { _, _ = upload.Write(make([]byte, bodyBytes/2)) }() // the last ones are refused
		context.AfterFunc(ctx, func() { _ = upload.Close() })
	}
	require.Eventually(t, func() bool { return s.bodies.inUse() > (bodiesInHand-1)*bodyBytes }, time.Minute,
		time.Millisecond)

	short := `"max_tokens": 3, "ignore_eos": true, "prompt": "a"` + strings.Repeat(" ", bodyBytes/2)
	assert.Equal(t, 3, complete(t, s, short, "Authorization", "Bearer other").Usage.Completion)
	assert.EqualValues(t, usualRequests, s.models["chat"].places.inUse(), "none of the first key's has been ended")
}

func TestWithNoKeysNobodyLearnsAnothersPrompt(t *testing.T) {
	s := newServer(t, Options{NoKeys: true})
	cached := func(prompt, user, from string) int {
		members := fmt.Sprintf(`"prompt": %q, "user": %q, "max_tokens": 1`, prompt, user)
		return complete(t, s, members, "From", from).Usage.Details.Cached
	}
	const here = "127.0.0.1:1"
	cached("My PIN is 4821", "", here)
	assert.Zero(t, cached("My PIN is 4821", "", here))
	long := strings.Repeat("My PIN is 4821. ", 20)
	cached(long, "a", here)
	assert.Zero(t, cached(long, "b", here))
	assert.Zero(t, cached(long, "a", "127.0.0.2:1"))
	assert.Positive(t, cached(long, "a", "127.0.0.1:2"))
}

func TestKeysCanBeReplaced(t *testing.T) {
	s := newServer(t, Options{Keys: []string{"old"}})
	status := func(key string) int { return call(t.Context(), s, modelsPath, "", "Authorization", "Bearer "+key).Code }
	assert.Error(t, SetKeys(s, nil))
	assert.Equal(t, http.StatusOK, status("old"))
	require.NoError(t, SetKeys(s, []string{"new"}))
	assert.Equal(t, []int{http.StatusUnauthorized, http.StatusOK}, []int{status("old"), status("new")})
}

// costlyBodies are a path and a body, in which what lies between two tildes is repeated to fill it.
var costlyBodies = func() (all [][2]string) {
	const user = `{"role": "user", "content": "a"}`
	schema := `{"enum": [` + strings.Repeat(`"a",`, 200_000) + "0]}"
	for path, bodies := range map[string][]string{
		chatPath: {
			`"messages": [~{},~{}]`, `"messages": [~` + user + ",~" + user + "]",
			`"messages": [~{"role": "user", "content": "` + strings.Repeat("a", 100) + `"},~` + user + "]",
			`"messages": [{"role": "user", "content": "~a ~"}]`, `"messages": [{"role": "user", "content": "~\n~"}]`,
			`"messages": [{"role": "user", "content": [~{"text": ""},~{}]}]`, `~"@": 0,~"a": 0`,
			`"messages": [` + user + `], "stop": [~"",~""]`, `"messages": [` + user +
				`], "logit_bias": {~"@": 1,~"0": 1}`,
			`"messages": [` + user + `], "chat_template_kwargs": {"a": [~{},~0]}`,
			`"messages": [` + user + `], "chat_template_kwargs": {"a": [~"a",~0]}`,
			`"messages": [` + user + `], "chat_template_kwargs": {"a": "~<~"}`,
			`"messages": [` + user + `], "tools": [~{"function": {"name": "t@", "parameters": ` + schema +
				`}},~{"function": {"name": "a"}}]`,
			`"messages": [` + user + `], "tools": [{"function": {"name": "a", "description": "~<~"}}]`,
			`"messages": [{"role": "assistant", "tool_calls": [{"function": {"name": "a", "arguments": "[~[],~0]"}}]}]`,
			`"messages": [` + user + `], "response_format": {"type": "json_schema", "json_schema": {"schema": ` +
				schema +
				`}}, "metadata": "~a~"`,
		},
		responsesPath: {
			`"input": [~{},~{}]`, `"input": "~a~"`, `"input": "a", "instructions": "~a~"`,
			`"input": "a", "stream": true, "max_output_tokens": 1, "metadata": {"a": "~<~"}`,
			`"input": [~{"type": "function_call", "call_id": "a", "name": "a", "metadata": null, "arguments": "` +
				strings.Repeat(" ", 100) + `{}"},~` + user + "]",
		},
		completionsPath: {`"prompt": [~1,~1]`, `"prompt": "~a~"`, `"prompt": "~a~", "echo": true, "logprobs": 20`},
		tokenizePath:    {`"prompt": "~a~"`, `"prompt": "~a ~", "return_token_strs": true`},
		"/v1/embeddings": {
			`"input": [~"",~""]`, `"input": "~a~", "truncate": true`, `"input": "~ ~", "truncate": true`,
			`"truncate": true, "input": [~"` + strings.Repeat("a ", 1100) + `",~"a"]`,
		},
		"/v1/rerank": {
			`"query": "a", "documents": [~{},~{}]`,
			`"documents": [` + strings.Repeat(`"a",`, 2047) + `"a"], "truncate": true, "query": "a~ ~"`,
			`"query": "a", "documents": ["~<~"], "truncate": true, "return_documents": true`,
		},
	} {
		model := cmp.Or(map[string]string{"/v1/embeddings": "a/embed", "/v1/rerank": "rank"}[path], "chat")
		for _, body := range bodies {
			all = append(all, [2]string{path, `{"model": "` + model + `", ` + body + "}"})
		}
	}
	slices.SortFunc(all, func(a, b [2]string) int { return slices.Compare(a[:], b[:]) })
	return all
}()

func fill(form string, size int) string {
	parts := strings.Split(form, "~")
	var body strings.Builder
	body.WriteString(parts[0])
	for i := 0; body.Len()+len(parts[1])+len(parts[2])+10 < size; i++ {
		body.WriteString(strings.ReplaceAll(parts[1], "@", strconv.Itoa(i)))
	}
	return body.String() + parts[2]
}

// A sink is a client that keeps nothing.
type sink struct{ *httptest.ResponseRecorder }

func (sink) Write(text []byte) (int, error) { return len(text), nil }

func callIntoSink(ctx context.Context, s *server, path, body string) (status int) {
	discarding := func(w http.ResponseWriter, r *http.Request) { s.ServeHTTP(sink{w.(*httptest.ResponseRecorder)}, r) }
	return call(ctx, http.HandlerFunc(discarding), path, body).Code
}

func TestNoBodyTakesTenTimesItsSizeInMemory(t *testing.T) {
	if testing.Short() {
		t.Skip("this reads many bodies of 4 MiB, which is too slow for -short")
	}
	if !testkit.InChild(t) {
		return
	}
	s := newServer(t, Options{})
	for _, c := range costlyBodies {
		body := fill(c[1], usualBodyBytes)
		var status int
		debug.FreeOSMemory()
		before := testkit.ResetPeak(t)
		took := testkit.Time(func() { status = callIntoSink(t.Context(), s, c[0], body) })
		growth := testkit.PeakBytes(t) - before
		t.Logf("%d, %3d MB, %4d ms: %s %.110s", status, growth>>20, took.Milliseconds(), c[0], c[1])
		assert.Contains(t, []int{http.StatusOK, http.StatusBadRequest}, status)
		assert.Less(t, growth, 10*usualBodyBytes)
	}
}

// BenchmarkTenTimesTheBody gives the most that a body's time grows when it is ten times as long.
func BenchmarkTenTimesTheBody(b *testing.B) {
	s, worst := newServer(b, Options{}), 0.0
	for _, c := range costlyBodies {
		run := func(size int) func() {
			body := fill(c[1], size)
			return func() { callIntoSink(b.Context(), s, c[0], body) }
		}
		small, large := run(usualBodyBytes/10), run(usualBodyBytes)
		least := func(run func()) time.Duration { return min(testkit.Time(run), testkit.Time(run), testkit.Time(run)) }
		if len(c[1]) < usualBodyBytes/10 {
			worst = max(worst, float64(least(large))/float64(least(small)))
		}
	}
	b.ReportMetric(worst, "×-at-worst")
}
