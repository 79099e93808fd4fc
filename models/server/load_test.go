package server

import (
	"context"
	"fmt"
	"io"
	"log/slog"
	"math/rand/v2"
	"net"
	"net/http"
	"net/http/httptest"
	"runtime"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/packmul/packmul/internal/testing/published"
	"github.com/packmul/packmul/internal/testing/testkit"
	"github.com/packmul/packmul/models/decoder"
)

const endless = "{" + hello + `, "ignore_eos": true, "stream": true}`

func post(ctx context.Context, listening *httptest.Server, path, body string) (status int, text string) {
	r, _ := http.NewRequestWithContext(ctx, http.MethodPost, listening.URL+path, strings.NewReader(body))
	answer, err := listening.Client().Do(r)
	if err != nil {
		return 0, err.Error()
	}
	defer func() { _ = answer.Body.Close() }()
	whole, _ := io.ReadAll(answer.Body) // what is missing shows in the text
	return answer.StatusCode, string(whole)
}

// begin sends a request but for its last so many bytes, and reads nothing.
func begin(t *testing.T, listening *httptest.Server, body string, missing int) net.Conn {
	connection, err := new(net.Dialer).DialContext(t.Context(), "tcp", listening.Listener.Addr().String())
	require.NoError(t, err)
	const head = "POST %s HTTP/1.1\r\nHost: localhost\r\nContent-Length: %d\r\n\r\n%s"
	fmt.Fprintf(connection, head, chatPath, len(body)+missing, body)
	return connection
}

func isIdle(s *server) bool { return s.models["chat"].places.inUse() == 0 && s.bodies.inUse() == 0 }

func liveBytes() uint64 {
	var stats runtime.MemStats
	runtime.GC()
	runtime.ReadMemStats(&stats)
	return stats.HeapAlloc
}

func TestMixedClientsLeaveNothingBehind(t *testing.T) {
	const requests, clients = 5000, 20
	s := newServer(t, Options{})
	goroutines, bytes := runtime.NumGoroutine(), liveBytes()
	listening := httptest.NewServer(s)
	short := "{" + hello + `, "max_tokens": 2`
	var all sync.WaitGroup
	for client := range uint64(clients) {
		random := rand.New(rand.NewPCG(client, 0))
		expect := func(want int, path, body string) {
			status, text := post(t.Context(), listening, path, body)
			assert.Equal(t, want, status, text)
		}
		all.Go(func() {
			for range requests / clients {
				switch kind := random.IntN(10); kind {
				case 0, 1: // it stalls in its body or hangs up in its answer
					connection := begin(t, listening, endless, kind)
					time.Sleep(time.Duration(random.IntN(2000)) * time.Microsecond)
					assert.NoError(t, connection.Close())
				case 2:
					expect(http.StatusOK, chatPath, short+[]string{"}", `, "stream": true}`}[random.IntN(2)])
				case 3, 4, 5:
					expect(http.StatusOK, "/v1/embeddings", `{"model": "a/embed", "input": "a"}`)
				case 6:
					expect(http.StatusOK, "/v1/rerank", `{"model": "rank", "query": "a", "documents": ["a"]}`)
				default:
					expect(http.StatusBadRequest, chatPath, short[:1+random.IntN(len(short))])
				}
			}
		})
	}
	all.Wait()
	listening.Close()
	for start := time.Now(); runtime.NumGoroutine() > goroutines+runtime.NumCPU(); time.Sleep(10 * time.Millisecond) {
		require.Less(t, time.Since(start), time.Minute, "goroutines are left")
	}
	assert.True(t, isIdle(s))
	assert.Less(t, liveBytes(), bytes+8<<20)
}

func TestTheExcessOfTenTimesTheLoadIsRefusedAndTheRestFinishes(t *testing.T) {
	const places = 4
	s := newServer(t, Options{MaxRequests: places})
	listening := httptest.NewServer(s)
	defer listening.Close()
	var holders []net.Conn
	for range places {
		holders = append(holders, begin(t, listening, endless, 0))
	}
	require.Eventually(t, func() bool { return s.models["chat"].places.inUse() == places }, time.Minute,
		time.Millisecond)
	body := "{" + hello + `, "max_tokens": 20, "ignore_eos": true}`
	status, text := post(t.Context(), listening, chatPath, body)
	assert.Equal(t, http.StatusTooManyRequests, status, text)
	for _, connection := range holders {
		require.NoError(t, connection.Close())
	}
	require.Eventually(t, func() bool { return isIdle(s) }, time.Minute, time.Millisecond)

	var finished atomic.Int64
	var all sync.WaitGroup
	for range 10 * places {
		all.Go(func() {
			for range 10 {
				status, text := post(t.Context(), listening, chatPath, body)
				if status != http.StatusTooManyRequests && assert.Contains(t, text, `"completion_tokens":20`) {
					finished.Add(1)
				}
				assert.LessOrEqual(t, s.models["chat"].decoder.Info().CacheBytes, int64(32<<20))
			}
		})
	}
	all.Wait()
	assert.GreaterOrEqual(t, finished.Load(), int64(places))
}

// A stalledWriter is a client that reads nothing until it is let go.
type stalledWriter struct {
	*httptest.ResponseRecorder
	isWriting, mayGoOn chan struct{}
	once               sync.Once
}

func (w *stalledWriter) Write(text []byte) (int, error) {
	w.once.Do(func() { close(w.isWriting) })
	<-w.mayGoOn
	return w.ResponseRecorder.Write(text)
}

func TestASlowReaderHoldsNoPlace(t *testing.T) {
	s := newServer(t, Options{MaxRequests: 1})
	body := "{" + hello + `, "max_tokens": 30, "ignore_eos": true, "stream": true}`
	slow := &stalledWriter{
		ResponseRecorder: httptest.NewRecorder(),
		isWriting:        make(chan struct{}),
		mayGoOn:          make(chan struct{}),
	}
	stalling := http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) { s.ServeHTTP(slow, r) })
	var running sync.WaitGroup
	running.Go(func() { call(t.Context(), stalling, chatPath, body) })
	<-slow.isWriting
	assert.Eventually(t, func() bool {
		return call(t.Context(), s, chatPath, body).Code == 200
	}, time.Minute, time.Millisecond)
	close(slow.mayGoOn)
	running.Wait()
	assert.Len(t, eventsOf(t, slow.Body.String()), 30)
}

// BenchmarkOverhead gives what HTTP adds to one request, the client's share included.
func BenchmarkOverhead(b *testing.B) {
	s := newServer(b, Options{})
	listening := httptest.NewServer(s)
	defer listening.Close()
	const repeats = 2000
	seconds := func(run func()) float64 {
		return testkit.Time(func() {
			for range repeats {
				run()
			}
		}).Seconds()
	}
	r := decoder.Request{Messages: []decoder.Message{{Role: "user", Content: "Hello"}}, MaxTokens: 1}
	direct := seconds(func() { _, _ = s.models["chat"].decoder.Generate(b.Context(), r) })
	served := seconds(func() { post(b.Context(), listening, chatPath, "{"+hello+`, "max_tokens": 1}`) })
	b.ReportMetric((served-direct)/repeats*1000, "ms-added")
}

// BenchmarkClients gives the rate of 16 streaming clients, as a share of the library's own.
func BenchmarkClients(b *testing.B) {
	model, err := decoder.Open(published.Fetch(b, "HuggingFaceTB/SmolLM2-135M-Instruct", nil), nil)
	require.NoError(b, err)
	defer func() { assert.NoError(b, model.Close()) }()
	handler, err := New(Options{Decoders: map[string]*decoder.Model{"m": model}, Log: slog.New(slog.DiscardHandler)})
	require.NoError(b, err)
	listening := httptest.NewServer(handler)
	defer listening.Close()
	sixteen := func(ask func(prompt string)) func() {
		return func() {
			var all sync.WaitGroup
			for year := range 16 {
				all.Go(func() { ask(fmt.Sprint(1901+year, " was a")) })
			}
			all.Wait()
		}
	}
	direct := sixteen(func(prompt string) {
		_, _ = model.Generate(b.Context(), decoder.Request{Prompt: prompt, MaxTokens: 32, IgnoreEnd: true})
	})
	served := sixteen(func(prompt string) {
		const body = `{"model": "m", "prompt": %q, "max_tokens": 32, "ignore_eos": true, "stream": true}`
		post(b.Context(), listening, "/v1/completions", fmt.Sprintf(body, prompt))
	})
	b.ReportMetric(100*testkit.TimeRatio(b, direct, served), "%-of-library")
}
