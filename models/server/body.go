package server

import (
	"errors"
	"fmt"
	"io"
	"net/http"
	"time"
	"unicode/utf8"

	"github.com/packmul/packmul/internal/files/textfile"
)

const (
	maxNesting = 100
	// bodiesInHand is how many bodies of the largest size one client may have in hand.
	bodiesInHand = 32
)

// A meteredBody counts a request's bytes against its client's share.
type meteredBody struct {
	io.Reader
	bodies   *shares
	exchange *exchange
}

func (b meteredBody) Read(into []byte) (int, error) {
	n, err := b.Reader.Read(into)
	if !b.bodies.take(b.exchange.client, int64(n)) {
		return 0, errBusy
	}
	b.exchange.bodyBytes += int64(n)
	return n, err
}

func (s *server) readBody(x *exchange) (*fields, error) {
	limit := s.opts.MaxBodyBytes
	tooLarge := &failure{
		status: http.StatusRequestEntityTooLarge, message: fmt.Sprintf("the body is past the limit of %d bytes", limit),
	}
	if x.request.ContentLength > limit {
		return nil, tooLarge
	}
	metered := meteredBody{http.MaxBytesReader(x.writer, x.request.Body, limit), s.bodies, x}
	text, err := io.ReadAll(textfile.NewReader(metered))
	_, isTooLarge := errors.AsType[*http.MaxBytesError](err)
	switch {
	case isTooLarge:
		return nil, tooLarge
	case errors.Is(err, errBusy):
		return nil, err
	case err != nil:
		return nil, badRequest("", "the body did not arrive whole")
	}
	x.allowReading(time.Time{}) // or the deadline would end a long answer
	return parseBody(text)
}

func parseBody(text []byte) (*fields, error) {
	switch {
	case !utf8.Valid(text):
		return nil, badRequest("", "the body is not UTF-8")
	case nestingOf(text) > maxNesting:
		return nil, badRequest("", "the body nests past the limit of %d levels", maxNesting)
	}
	return newFields(text)
}

func nestingOf(text []byte) (deepest int) {
	depth, isInString := 0, false
	for i := 0; i < len(text); i++ {
		switch c := text[i]; {
		case c == '"':
			isInString = !isInString
		case c == '\\':
			i++
		case isInString:
		case c == '[' || c == '{':
			depth++
			deepest = max(deepest, depth)
		case c == ']' || c == '}':
			depth--
		}
	}
	return deepest
}
