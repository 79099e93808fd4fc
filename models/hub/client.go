package hub

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"time"
)

// A client asks the server, and tries again where that may help.
type client struct {
	environment
	http http.Client
}

// A transient error is one that may be gone at the next try.
type transient struct {
	error
	retryAfter time.Duration
}

func (t transient) Unwrap() error { return t.error }

func newClient(env environment) *client {
	c := &client{environment: env}
	c.http.CheckRedirect = func(next *http.Request, before []*http.Request) error {
		const mostRedirects = 10
		switch {
		case len(before) >= mostRedirects:
			return errors.New("the server keeps redirecting")
		case c.isEndpoint(next.URL):
			return nil
		case next.Method == http.MethodHead && next.Response.Header.Get("X-Linked-Etag") != "":
			return http.ErrUseLastResponse // it has described the file
		}
		next.Header.Del("Authorization") // net/http would keep it for a subdomain, or another port
		return nil
	}
	return c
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
	return c.address(slices.Concat(strings.Split(m.repository, "/"), []string{"resolve", commit}, strings.Split(name, "/"))...)
}

// ask makes one request, from a byte on, and has read take a good answer. It gives up on a server that falls silent.
func (c *client) ask(ctx context.Context, method, address string, from int64, read func(*http.Response) error) error {
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	silence := time.AfterFunc(c.patience, func() { cancel(fmt.Errorf("it sent nothing for %v", c.patience)) })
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
		return c.unreachable(cmp.Or(context.Cause(ctx), errors.Unwrap(err))) // without the address, which may be a signed one
	}
	defer func() { _ = response.Body.Close() }() // it was only read
	if response.StatusCode >= http.StatusBadRequest {
		return c.refusal(response)
	}
	response.Body = &watchedBody{response.Body, c, silence}
	return read(response)
}

func (c *client) unreachable(err error) error {
	return transient{error: fmt.Errorf("the connection to %s failed (%w); check the network, HTTPS_PROXY and HF_ENDPOINT, and try again", c.endpoint.Host, err)}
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

func (c *client) refusal(response *http.Response) error {
	status, code := response.StatusCode, response.Header.Get("X-Error-Code")
	token := "set HF_TOKEN to the token of an account that has access"
	if c.token != "" {
		token = "check that HF_TOKEN is valid, and that its account has access"
	}
	switch {
	case code == "GatedRepo":
		return refusal{"the model is gated; accept its terms on its page at " + c.endpoint.Host + ", and " + token, fs.ErrPermission}
	case code == "RevisionNotFound":
		return refusal{"the model has no such revision; check what follows the @", fs.ErrNotExist}
	case status == http.StatusNotFound || code == "RepoNotFound":
		return refusal{"the server has no such model; check the name, which is owner/model, or if the model is private, " + token, fs.ErrNotExist}
	case status == http.StatusUnauthorized || status == http.StatusForbidden:
		return refusal{fmt.Sprintf("the server refuses access (%d); check the name, or if the model is gated or private, %s", status, token), fs.ErrPermission}
	case status == http.StatusTooManyRequests:
		seconds, _ := strconv.ParseUint(response.Header.Get("Retry-After"), 10, 16)
		return transient{errors.New("the server has had too many requests (429); try again later, or set HF_TOKEN for a higher limit"), time.Duration(seconds) * time.Second}
	case status >= http.StatusInternalServerError:
		return transient{error: fmt.Errorf("the server failed (%d); try again later", status)}
	}
	return fmt.Errorf("the server answered with the status %d; check HF_ENDPOINT", status)
}

// persist tries something until it ends in anything but a transient error. A try that got further does not count.
func persist(ctx context.Context, tries int, try func() (gotFurther bool, err error)) error {
	const firstPause, longestPause = 100 * time.Millisecond, 30 * time.Second
	for failures := 0; ; {
		gotFurther, err := try()
		failures++
		if gotFurther {
			failures = 0
		}
		var passing transient
		if !errors.As(err, &passing) || failures >= tries || passing.retryAfter > longestPause {
			return err
		}
		if err := sleep(ctx, max(passing.retryAfter, firstPause<<failures/2)); err != nil {
			return err
		}
	}
}

const usualTries = 5

func sleep(ctx context.Context, pause time.Duration) error {
	select {
	case <-time.After(pause):
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

// A listing is the files of a commit.
type listing struct {
	commit string
	files  []string
}

// list asks for a revision's files. With a cached model to fall back on, it asks only once.
func (c *client) list(ctx context.Context, m model, hasFallback bool) (l listing, err error) {
	const mostBytes = 64 << 20
	tries := usualTries
	if hasFallback {
		tries = 1
	}
	address := c.address(slices.Concat([]string{"api", "models"}, strings.Split(m.repository, "/"), []string{"revision", m.revision})...)
	var content []byte
	err = persist(ctx, tries, func() (bool, error) {
		return false, c.ask(ctx, http.MethodGet, address, 0, func(response *http.Response) (err error) {
			content, err = io.ReadAll(io.LimitReader(response.Body, mostBytes))
			return err
		})
	})
	if err != nil {
		return l, err
	}
	var answer struct {
		Commit string `json:"sha"`
		Files  []struct {
			Name string `json:"rfilename"`
		} `json:"siblings"`
	}
	if json.Unmarshal(content, &answer) != nil || !commitHash.MatchString(answer.Commit) {
		return l, transient{error: fmt.Errorf("%s did not answer with a list of files; check HF_ENDPOINT, and whether the network wants a login", c.endpoint.Host)}
	}
	l.commit = answer.Commit
	for _, file := range answer.Files {
		if staysInside(file.Name) {
			l.files = append(l.files, file.Name)
		}
	}
	return l, nil
}
