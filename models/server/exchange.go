package server

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"net/http"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"github.com/packmul/packmul/linear"
	"github.com/packmul/packmul/models/decoder"
)

// stallTime is how long a client may take to send its body, or to take one write.
const stallTime = 30 * time.Second

// An exchange is one request and its response.
type exchange struct {
	writer  http.ResponseWriter
	request *http.Request
	path    string // of its route, or "other"
	// client is who shares the server's limits: a key, or else an address. scope is who shares a model.
	client, scope string
	hasKey        bool
	model         *model

	hasPlace  atomic.Bool
	bodyBytes int64
	isStream  bool // whether events have been sent
	form      form

	started    time.Time
	firstToken time.Duration
	usage      usage
}

// A failure is an error that the client is told in OpenAI's form.
type failure struct {
	status               int
	param, code, message string
	logged               string // if the start of the message may hold a client's text
}

func (f *failure) Error() string { return f.message }

// reason is what the log says of it. A message quotes a client's text, or has it after a colon.
func (f *failure) reason() string {
	text := strings.TrimPrefix(strings.TrimPrefix(f.message, "decoder: "), "encoder: ")
	if f.code == "context_length_exceeded" && f.param == "" { // which has only numbers
		return text
	}
	if end := strings.IndexAny(text, "\":`{"); end >= 0 {
		text = strings.TrimSpace(text[:end])
	}
	return cmp.Or(f.logged, text)
}

func badRequest(param, format string, args ...any) *failure {
	return &failure{status: http.StatusBadRequest, param: param, message: fmt.Sprintf(format, args...)}
}

var errBusy = &failure{
	status: http.StatusTooManyRequests, code: "rate_limit_exceeded",
	message: "the server's queue is full; try again soon",
}

// statusGone is what nginx logs for a client that went away.
const statusGone = 499

// errGone is the error of a write.
var errGone = &failure{status: statusGone, message: "the client went away"}

func failureOf(err error) *failure {
	known, isKnown := errors.AsType[*failure](err)
	switch {
	case isKnown:
		return known
	case errors.Is(err, decoder.ErrTooLong):
		message := strings.ReplaceAll(err.Error(), "CacheBytes", "the server's -cache-bytes")
		return &failure{status: http.StatusBadRequest, code: "context_length_exceeded", message: message}
	case errors.Is(err, decoder.ErrBadRequest):
		return badRequest("", "%v", err)
	case errors.Is(err, context.Canceled):
		return errGone
	case errors.Is(err, linear.ErrClosed), errors.Is(err, context.DeadlineExceeded):
		return &failure{status: http.StatusServiceUnavailable, message: "the server could not finish the request"}
	}
	return &failure{status: http.StatusInternalServerError, message: "the model failed; the server's log says why"}
}

func (f *failure) MarshalJSON() ([]byte, error) {
	type details struct {
		Message string  `json:"message"`
		Type    string  `json:"type"`
		Param   *string `json:"param"`
		Code    *string `json:"code"`
	}
	d := details{Message: f.message, Type: "invalid_request_error", Param: orNull(f.param), Code: orNull(f.code)}
	if f.status == http.StatusTooManyRequests {
		d.Type = "rate_limit_error"
	} else if f.status >= http.StatusInternalServerError {
		d.Type = "server_error"
	}
	return json.Marshal(map[string]details{"error": d})
}

func orNull(text string) *string {
	if text == "" {
		return nil
	}
	return &text
}

func (s *server) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	x := &exchange{writer: w, request: r, path: "other", started: time.Now()}
	defer func() {
		x.leaveQueue()
		s.bodies.giveBack(x.client, x.bodyBytes)
	}()
	w.Header().Set("X-Content-Type-Options", "nosniff")
	if r.ContentLength != 0 { // the body of a refused request is drained too
		x.allowReading(time.Now().Add(stallTime))
	}
	status, level := http.StatusOK, slog.LevelInfo
	var details []slog.Attr
	if err := s.dispatch(x); err != nil {
		told := failureOf(err)
		status = told.status
		x.fail(told)
		if status == http.StatusInternalServerError { // other errors may quote the request
			level = slog.LevelError
			details = append(details, slog.Any("error", err))
		} else {
			details = append(details, slog.String("reason", told.reason()))
		}
	} else if x.model == nil {
		level = slog.LevelDebug
	}
	s.metrics.count(x, status)
	s.opts.Log.LogAttrs(r.Context(), level, "request", append(x.describe(status), details...)...)
}

func (s *server) dispatch(x *exchange) (err error) {
	r, path := x.request, x.request.URL.Path
	if strings.HasPrefix(path, modelsPath+"/") {
		path = modelsPath + "/"
	}
	route, isKnown := s.routes[path]
	if isKnown {
		x.path = path
	}
	if err := s.guard.checkOrigin(x.writer, r); err != nil || r.Method == http.MethodOptions {
		return err
	}
	if path != healthPath {
		x.client, x.hasKey, err = s.guard.admit(r)
	}
	switch {
	case err != nil:
		return err
	case !isKnown:
		known := strings.Join(slices.Sorted(maps.Keys(s.routes)), " ")
		message := "this server has no such path, and only these: " + known
		return &failure{status: http.StatusNotFound, code: "unknown_url", message: message}
	case r.Method != route.method && (r.Method != http.MethodHead || route.method != http.MethodGet):
		x.writer.Header().Set("Allow", route.method)
		return &failure{status: http.StatusMethodNotAllowed, message: "this path takes only " + route.method}
	}
	return route.serve(x)
}

func (x *exchange) describe(status int) []slog.Attr {
	details := []slog.Attr{
		slog.String("path", x.path), slog.Int("status", status), slog.Duration("took", time.Since(x.started)),
	}
	if x.model == nil {
		return details
	}
	return append(details, slog.String("model", x.model.name),
		slog.Int("prompt_tokens", x.usage.Prompt), slog.Int("completion_tokens", x.usage.Completion))
}

// leaveQueue comes as soon as the model is done, so that a client which is slow to read holds up nobody.
func (x *exchange) leaveQueue() {
	if x.hasPlace.Swap(false) {
		x.model.places.giveBack(x.client, 1)
	}
}

func (x *exchange) allowReading(until time.Time) {
	_ = http.NewResponseController(x.writer).SetReadDeadline(until) // not every writer has deadlines
}

func (x *exchange) writeBytes(text []byte) error {
	_ = http.NewResponseController(x.writer).SetWriteDeadline(time.Now().Add(stallTime)) // as above
	if _, err := x.writer.Write(text); err != nil {
		return errGone
	}
	return nil
}

// writeJSON writes one line. It leaves < as it is, since an escape would take six times the bytes.
func writeJSON(text *bytes.Buffer, value any) error {
	encoder := json.NewEncoder(text)
	encoder.SetEscapeHTML(false)
	return encoder.Encode(value)
}

func (x *exchange) replyWith(status int, body any) error {
	x.leaveQueue()
	var text bytes.Buffer
	if err := writeJSON(&text, body); err != nil {
		return err
	}
	x.writer.Header().Set("Content-Type", "application/json")
	x.writer.WriteHeader(status)
	return x.writeBytes(text.Bytes())
}

func (x *exchange) reply(body any) error { return x.replyWith(http.StatusOK, body) }

// send writes one event of a stream. Its name may be empty.
func (x *exchange) send(name string, event any) error {
	var text bytes.Buffer
	if name != "" {
		fmt.Fprintf(&text, "event: %s\n", name)
	}
	text.WriteString("data: ")
	if err := writeJSON(&text, event); err != nil {
		return err
	}
	text.WriteByte('\n')
	if !x.isStream {
		x.isStream = true
		x.writer.Header().Set("Content-Type", "text/event-stream")
		x.writer.Header().Set("Cache-Control", "no-store")
		x.writer.Header().Set("X-Accel-Buffering", "no") // or nginx holds the events back
	}
	return x.writeBytes(text.Bytes())
}

func (x *exchange) flush() {
	if x.isStream {
		_ = http.NewResponseController(x.writer).Flush() // a failure shows in the next write
	}
}

// fail has nobody to tell of its own failure.
func (x *exchange) fail(f *failure) {
	switch {
	case x.isStream:
		x.form.sendFailure(f)
		return
	case f.status == http.StatusTooManyRequests:
		x.writer.Header().Set("Retry-After", "1")
	case f.status == http.StatusUnauthorized:
		x.writer.Header().Set("WWW-Authenticate", "Bearer")
	}
	_ = x.replyWith(f.status, f)
}
