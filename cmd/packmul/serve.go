package main

import (
	"context"
	"errors"
	"flag"
	"io"
	"log/slog"
	"maps"
	"net"
	"net/http"
	"os"
	"os/signal"
	"slices"
	"syscall"
	"time"

	"github.com/packmul/packmul/cmd/packmul/internal/mathflags"
	"github.com/packmul/packmul/internal/version"
	"github.com/packmul/packmul/models/decoder"
	"github.com/packmul/packmul/models/encoder"
	"github.com/packmul/packmul/models/server"
	"github.com/packmul/packmul/pool/poolflags"
)

type serveFlags struct {
	server.Options
	decoding        decoder.Options
	listen, keyFile string
	pools           poolflags.Flags
	math            mathflags.Flags
	noPacked        bool

	models map[string]served
}

func appendTo(list *[]string) func(string) error {
	return func(value string) error {
		*list = append(*list, value)
		return nil
	}
}

func defineServe(flags *flag.FlagSet) func(*invocation) error {
	var f serveFlags
	flags.StringVar(&f.listen, "listen", "127.0.0.1:8080", "the `address` to listen on; any but loopback needs keys")
	flags.StringVar(&f.keyFile, "keys", "",
		"a `file` with one API key to a line, which SIGHUP reads again; "+keysVariable+" may list them too")
	flags.BoolVar(&f.NoKeys, "no-keys", false, "serve other machines with no API key")
	flags.Func("host", "a `name` under which a server with no keys may be reached; it may be repeated",
		appendTo(&f.Hosts))
	flags.Func("origin", "a web page's `origin` that may use the server; it may be repeated", appendTo(&f.Origins))
	flags.IntVar(&f.MaxRequests, "max-requests", 64,
		"the most requests that one client may have running or waiting for each model")
	flags.Int64Var(&f.MaxBodyBytes, "max-body", 4<<20, "the most `bytes` of a request")
	flags.IntVar(&f.decoding.Parallel, "parallel", 16, "the most answers that a decoder works on at once")
	flags.IntVar(&f.decoding.Context, "ctx", 0, "tokens of a decoder's context (default the model's)")
	flags.Int64Var(&f.decoding.CacheBytes, "cache-bytes", 0,
		"the most `bytes` of a decoder's caches (default by the memory)")
	flags.BoolVar(&f.decoding.NoSpeculation, "no-speculation", false, "guess no tokens")
	f.math.Define(flags)
	flags.BoolVar(&f.noPacked, "no-packed", false, "keep no file of packed layers in the user's cache")
	f.pools.Define(flags)
	return func(in *invocation) error {
		switch {
		case len(in.operands) == 0:
			return usagef("MODEL is missing; give folders, or names such as HuggingFaceTB/SmolLM2-135M-Instruct")
		case f.MaxRequests < 1 || f.MaxBodyBytes < 1 || f.decoding.Parallel < 1:
			return usagef("-max-requests, -max-body and -parallel must be 1 or more")
		}
		return f.run(in)
	}
}

func (f *serveFlags) run(in *invocation) (err error) {
	hangUps := make(chan os.Signal, 1)
	signal.Notify(hangUps, syscall.SIGHUP)
	defer signal.Stop(hangUps)
	f.decoding = f.math.Decoder(f.decoding)
	sources, err := sourcesOf(in.operands)
	if err != nil {
		return err
	}
	f.Keys, err = readKeys(in.ctx, f.keyFile)
	if err != nil {
		return err
	}
	address, err := net.ResolveTCPAddr("tcp", f.listen)
	switch {
	case err != nil:
		return usagef("-listen: %w", err)
	case !address.IP.IsLoopback() && len(f.Keys) == 0 && !f.NoKeys:
		return usagef("other machines can reach %q, so give API keys with -keys or %s, or else -no-keys",
			f.listen, keysVariable)
	}
	f.decoding.Pool, f.decoding.BatchPool, err = f.pools.Open(in.stderr)
	if err != nil {
		return err
	}
	opened := []io.Closer{f.decoding.Pool, f.decoding.BatchPool}
	defer func() {
		for _, one := range slices.Backward(opened) {
			err = errors.Join(err, one.Close())
		}
	}()
	f.Decoders, f.Encoders = map[string]*decoder.Model{}, map[string]*encoder.Model{}
	bySource := map[string]served{}
	f.models = map[string]served{}
	for _, name := range slices.Sorted(maps.Keys(sources)) {
		m, isOpen := bySource[sources[name]]
		if !isOpen {
			m, err = f.open(in, sources[name])
			if err != nil {
				return err
			}
			opened = append(opened, m)
			bySource[sources[name]] = m
		}
		f.add(name, m)
	}
	f.Log = slog.New(slog.NewTextHandler(in.stderr, nil))
	return f.serve(in.ctx, address, hangUps)
}

func (f *serveFlags) add(name string, m served) {
	f.models[name] = m
	switch model := m.Closer.(type) {
	case *decoder.Model:
		f.Decoders[name] = model
	case *encoder.Model:
		f.Encoders[name] = model
	}
}

// serve lets the running requests finish once ctx has ended.
func (f *serveFlags) serve(ctx context.Context, address *net.TCPAddr, hangUps <-chan os.Signal) error {
	handler, err := server.New(f.Options)
	if err != nil {
		return err
	}
	listener, err := net.ListenTCP("tcp", address)
	if err != nil {
		return err
	}
	s := &http.Server{
		Handler:           handler,
		ReadHeaderTimeout: 10 * time.Second,
		IdleTimeout:       2 * time.Minute,
		MaxHeaderBytes:    64 << 10,
		ErrorLog:          slog.NewLogLogger(f.Log.Handler(), slog.LevelWarn),
	}
	url := "http://" + listener.Addr().String() + "/v1"
	f.Log.Info("listening", "url", url, "keys", len(f.Keys), "version", version.String())
	for _, name := range slices.Sorted(maps.Keys(f.models)) {
		f.models[name].describe(f.Log, name)
	}
	ended := make(chan error, 1)
	go func() { ended <- s.Serve(listener) }()
	for {
		select {
		case err := <-ended:
			return err
		case <-hangUps:
			f.renewKeys(ctx, handler)
		case <-ctx.Done():
			f.Log.Info("finishing the running requests; a second signal ends them")
			return s.Shutdown(context.WithoutCancel(ctx))
		}
	}
}
