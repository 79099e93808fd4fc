package hub

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"time"
)

// A client asks the server, and tries again where that may help.
type client struct {
	environment
	http http.Client
}

func newClient(env environment) *client {
	c := &client{environment: env}
	c.http.CheckRedirect = func(next *http.Request, before []*http.Request) error {
		const mostRedirects = 10
		switch {
		case len(before) >= mostRedirects:
			return errors.New("the server keeps redirecting")
		case next.Method == http.MethodHead && linked(next.Response, "Etag") != "" &&
			linked(next.Response, "Size") != "":
			return http.ErrUseLastResponse // it has described the file
		case c.isEndpoint(next.URL):
			return nil
		}
		next.Header.Del("Authorization") // net/http would keep it for a subdomain, or another port
		return nil
	}
	return c
}

// linked returns what an answer, or any redirect on the way to it, says of the file that it leads to.
func linked(response *http.Response, property string) string {
	for ; response != nil; response = response.Request.Response {
		if value := response.Header.Get("X-Linked-" + property); value != "" {
			return value
		}
	}
	return ""
}

func (c *client) isEndpoint(u *url.URL) bool {
	return u.Scheme == c.endpoint.Scheme && u.Host == c.endpoint.Host
}

// address escapes each part of a path.
func (c *client) address(parts ...string) string {
	address := c.endpoint.String()
	for _, part := range parts {
		address += "/" + url.PathEscape(part)
	}
	return address
}

func (c *client) fileAddress(m model, commit, name string) string {
	return c.address(slices.Concat(strings.Split(m.repository, "/"),
		[]string{"resolve", commit}, strings.Split(name, "/"))...)
}

// ask makes one request, from a byte on, and has read take a good answer. It gives up on a server that falls silent.
func (c *client) ask(ctx context.Context, method, address string, from int64, read func(*http.Response) error) error {
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	patience := c.patience
	if method == http.MethodHead {
		patience = c.describingPatience
	}
	silence := time.AfterFunc(patience, func() { cancel(fmt.Errorf("it sent nothing for %v", patience)) })
	defer silence.Stop()
	request, err := http.NewRequestWithContext(ctx, method, address, nil)
	if err != nil {
		return err
	}
	request.Header.Set("User-Agent", "packmul")
	request.Header.Set("Accept-Encoding", "identity")
	if c.token != "" {
		request.Header.Set("Authorization", "Bearer "+c.token)
	}
	if from > 0 {
		request.Header.Set("Range", fmt.Sprintf("bytes=%d-", from))
	}
	response, err := c.http.Do(request)
	if err != nil {
		// Without the address, which may be a signed one.
		return c.unreachable(cmp.Or(context.Cause(ctx), errors.Unwrap(err)))
	}
	defer func() { _ = response.Body.Close() }() // it was only read
	if response.StatusCode >= http.StatusBadRequest {
		return c.refusal(response)
	}
	response.Body = &watchedBody{response.Body, c, silence}
	return read(response)
}

func (c *client) unreachable(err error) error {
	return transient{
		error: fmt.Errorf("the connection to %s failed (%w); check the network, HTTPS_PROXY and HF_ENDPOINT, "+
			"and try again", c.endpoint.Host, err),
	}
}

// A watchedBody puts off a timer whenever bytes come.
type watchedBody struct {
	io.ReadCloser
	client  *client
	silence *time.Timer
}

func (b *watchedBody) Read(p []byte) (int, error) {
	b.silence.Reset(b.client.patience)
	n, err := b.ReadCloser.Read(p)
	if err != nil && !errors.Is(err, io.EOF) {
		err = b.client.unreachable(err)
	}
	return n, err
}

// A refusal is an answer that matches one of package fs's errors.
type refusal struct {
	reason string
	kind   error
}

func (r refusal) Error() string { return r.reason }
func (r refusal) Unwrap() error { return r.kind }

// IsTheHubs lets a test tell this from a fault of packmul's.
func (refusal) IsTheHubs() bool { return true }

func (c *client) refusal(response *http.Response) error {
	status, code := response.StatusCode, response.Header.Get("X-Error-Code")
	token := "set HF_TOKEN to the token of an account that has access"
	if c.token != "" {
		token = "check that HF_TOKEN is valid, and that its account has access"
	}
	switch {
	case code == "GatedRepo":
		return refusal{
			"the model is gated; accept its terms on its page at " + c.endpoint.Host + ", and " + token,
			fs.ErrPermission,
		}
	case code == "RevisionNotFound":
		return refusal{"the model has no such revision; check what follows the @", fs.ErrNotExist}
	case status == http.StatusUnauthorized &&
		strings.HasPrefix(response.Header.Get("X-Error-Message"), "Invalid credentials"):
		return refusal{"the server refuses the token (401); " + token, fs.ErrPermission}
	case status == http.StatusNotFound || status == http.StatusUnauthorized || code == "RepoNotFound":
		return refusal{
			"the server has no such model; check the name, which is owner/model, or if the model is private, " + token,
			fs.ErrNotExist,
		}
	case status == http.StatusForbidden:
		return refusal{
			fmt.Sprintf("the server refuses access (%d); check the name, or if the model is gated or private, %s",
				status, token), fs.ErrPermission,
		}
	case status == http.StatusTooManyRequests:
		err := errors.New("the server has had too many requests (429); try again later, " +
			"or set HF_TOKEN for a higher limit")
		return transient{err, true, retryAfter(response)}
	case status >= http.StatusInternalServerError || status == http.StatusRequestTimeout:
		return transient{fmt.Errorf("the server failed (%d); try again later", status), true, retryAfter(response)}
	}
	return fmt.Errorf("the server answered with the status %d; check HF_ENDPOINT", status)
}
