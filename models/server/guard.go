package server

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"net/http"
	"net/netip"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
)

// A guard decides who may use the server.
type guard struct {
	keys           atomic.Pointer[keySet]
	servesAll      bool
	hosts, origins []string
}

// A keySet has the keys' hashes, so that the time of a lookup tells nothing of them.
type keySet map[[sha256.Size]byte]bool

func newGuard(opts Options) (*guard, error) {
	g := &guard{
		servesAll: opts.NoKeys,
		hosts:     append([]string{"localhost"}, opts.Hosts...),
		origins:   slices.Clone(opts.Origins),
	}
	return g, g.setKeys(opts.Keys)
}

func (g *guard) setKeys(keys []string) error {
	if g.servesAll && len(keys) > 0 {
		return errors.New("there are keys, and also the choice to have none; give only one of them")
	}
	set := keySet{}
	for i, key := range keys {
		if key == "" || strings.ContainsFunc(key, func(r rune) bool { return r <= ' ' || r > '~' }) {
			return errors.New("key " + strconv.Itoa(i+1) + " is empty, or has a space or a character that is not ASCII")
		}
		set[sha256.Sum256([]byte(key))] = true
	}
	g.keys.Store(&set)
	return nil
}

// SetKeys replaces the API keys of a handler that New has returned. Running requests go on.
// There must be at least one, and after an error the old ones stay.
func SetKeys(handler http.Handler, keys []string) error {
	s, isOurs := handler.(*server)
	switch {
	case !isOurs:
		return errors.New("server: this handler was not made by server.New")
	case len(keys) == 0:
		return errors.New("server: there is no key")
	}
	if err := s.guard.setKeys(keys); err != nil {
		return fmt.Errorf("server: %w", err)
	}
	return nil
}

func forbidden(message string) error {
	return &failure{status: http.StatusForbidden, code: "forbidden", message: message}
}

var errBadKey = &failure{
	status: http.StatusUnauthorized, code: "invalid_api_key",
	message: "the API key is missing or wrong; send it in the header Authorization: Bearer KEY",
}

// checkOrigin keeps out web pages, but for those that are allowed.
func (g *guard) checkOrigin(w http.ResponseWriter, r *http.Request) error {
	origin := r.Header.Get("Origin")
	switch {
	case origin == "":
		return nil
	case !slices.Contains(g.origins, origin):
		return forbidden("this server does not allow that web page's Origin")
	}
	w.Header().Set("Access-Control-Allow-Origin", origin)
	w.Header().Set("Access-Control-Allow-Headers", "Authorization, *")
	w.Header().Set("Vary", "Origin")
	return nil
}

// admit names the client of a request that may be served: by its key's hash, or else by its address.
func (g *guard) admit(r *http.Request) (client string, hasKey bool, err error) {
	if keys := *g.keys.Load(); len(keys) > 0 {
		scheme, key, _ := strings.Cut(r.Header.Get("Authorization"), " ")
		hash := sha256.Sum256([]byte(strings.TrimSpace(key)))
		if !keys[hash] || !strings.EqualFold(scheme, "Bearer") {
			return "", false, errBadKey
		}
		return string(hash[:]), true, nil
	}
	// A Unix socket has no such address, and is on this machine.
	from, err := netip.ParseAddrPort(r.RemoteAddr)
	if err == nil && !from.Addr().Unmap().IsLoopback() && !g.servesAll {
		return "", false, forbidden("this server has no API keys, so it serves only its own machine")
	}
	// A web page can point a name of its own at this machine, but it cannot own an address.
	host := (&url.URL{Host: r.Host}).Hostname()
	_, err = netip.ParseAddr(host)
	if err != nil && !slices.ContainsFunc(g.hosts, func(known string) bool { return strings.EqualFold(known, host) }) {
		return "", false, forbidden("this server has no API keys, and does not know that Host")
	}
	return from.Addr().Unmap().String(), false, nil
}

// readScope returns a hash, since a program may give its own requests to the same models, and must not share a scope
// by chance. Without keys, one address may stand for many users.
func (x *exchange) readScope(body *fields) string {
	user, cacheKey := body.text("user"), body.text("prompt_cache_key")
	if x.hasKey {
		return x.client
	}
	hash := sha256.New()
	fmt.Fprint(hash, len(x.client), " ", x.client, " ", len(user), " ", user, cacheKey)
	return string(hash.Sum(nil))
}
