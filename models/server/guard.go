package server

import (
	"crypto/sha256"
	"errors"
	"net/http"
	"net/netip"
	"net/url"
	"slices"
	"strconv"
	"strings"
)

// A guard decides who may use the server.
type guard struct {
	// scopes is by a key's hash, so that the time of a lookup tells nothing of the keys.
	scopes         map[[sha256.Size]byte]string
	servesAll      bool
	hosts, origins []string
}

func newGuard(opts Options) (guard, error) {
	g := guard{
		scopes:    map[[sha256.Size]byte]string{},
		servesAll: opts.NoKeys,
		hosts:     append([]string{"localhost"}, opts.Hosts...),
		origins:   slices.Clone(opts.Origins),
	}
	if opts.NoKeys && len(opts.Keys) > 0 {
		return g, errors.New("there are keys, and also the choice to have none; give only one of them")
	}
	for i, key := range opts.Keys {
		if key == "" || strings.ContainsFunc(key, func(r rune) bool { return r <= ' ' || r > '~' }) {
			return g, errors.New("key " + strconv.Itoa(i+1) +
				" is empty, or has a space or a character that is not ASCII")
		}
		// A program may give its own requests to the same models, and must not share these scopes by chance.
		hash := sha256.Sum256([]byte(key))
		g.scopes[hash] = string(hash[:])
	}
	return g, nil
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

// admit returns the scope of a request that may be served.
func (g *guard) admit(r *http.Request) (scope string, err error) {
	if len(g.scopes) > 0 {
		scheme, key, _ := strings.Cut(r.Header.Get("Authorization"), " ")
		scope = g.scopes[sha256.Sum256([]byte(strings.TrimSpace(key)))]
		if scope == "" || !strings.EqualFold(scheme, "Bearer") {
			return "", errBadKey
		}
		return scope, nil
	}
	// A Unix socket has no such address, and is on this machine.
	client, err := netip.ParseAddrPort(r.RemoteAddr)
	if err == nil && !client.Addr().Unmap().IsLoopback() && !g.servesAll {
		return "", forbidden("this server has no API keys, so it serves only its own machine")
	}
	// A web page can point a name of its own at this machine, but it cannot own an address.
	host := (&url.URL{Host: r.Host}).Hostname()
	_, err = netip.ParseAddr(host)
	if err != nil && !slices.ContainsFunc(g.hosts, func(known string) bool { return strings.EqualFold(known, host) }) {
		return "", forbidden("this server has no API keys, and does not know that Host")
	}
	return "server", nil
}
