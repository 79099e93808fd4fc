package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"log/slog"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/packmul/packmul/internal/files/textfile"
	"github.com/packmul/packmul/models/decoder"
	"github.com/packmul/packmul/models/encoder"
	"github.com/packmul/packmul/models/server"
	"github.com/packmul/packmul/pool/poolflags"
)

const keysVariable = "PACKMUL_API_KEYS"

type serveFlags struct {
	server.Options
	decoding        decoder.Options
	listen, keyFile string
	pools           poolflags.Flags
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
	flags.StringVar(&f.keyFile, "keys", "", "a `file` with one API key to a line; "+keysVariable+" may list them too")
	flags.BoolVar(&f.NoKeys, "no-keys", false, "serve other machines with no API key")
	flags.Func("host", "a `name` under which a server with no keys may be reached; it may be repeated",
		appendTo(&f.Hosts))
	flags.Func("origin", "a web page's `origin` that may use the server; it may be repeated", appendTo(&f.Origins))
	flags.IntVar(&f.MaxRequests, "max-requests", 64, "the most requests that run or wait for each model")
	flags.Int64Var(&f.MaxBodyBytes, "max-body", 4<<20, "the most `bytes` of a request")
	flags.IntVar(&f.decoding.Parallel, "parallel", 16, "the most answers that a decoder works on at once")
	flags.IntVar(&f.decoding.Context, "ctx", 0, "tokens of a decoder's context (default the model's)")
	flags.Int64Var(&f.decoding.CacheBytes, "cache-bytes", 0,
		"the most `bytes` of a decoder's caches (default by the memory)")
	flags.BoolVar(&f.decoding.NoSpeculation, "no-speculation", false, "guess no tokens")
	flags.BoolVar(&f.decoding.BF16Math, "bf16-math", false,
		"allow rounding to bfloat16, where the CPU has instructions for it")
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

// readKeys refuses a source that was named and has none, which would leave the server open by mistake.
func (f *serveFlags) readKeys(ctx context.Context) error {
	listed, isSet := os.LookupEnv(keysVariable)
	f.Keys = strings.Fields(strings.ReplaceAll(listed, ",", " "))
	if isSet && len(f.Keys) == 0 {
		return errors.New(keysVariable + " is set, but has no key")
	}
	if f.keyFile == "" {
		return nil
	}
	file, err := os.Open(f.keyFile)
	if err != nil {
		return err
	}
	defer file.Close() //nolint:errcheck // it is only read
	before := len(f.Keys)
	err = textfile.EachLine(ctx, file, func(line string) error {
		if key := strings.TrimSpace(line); key != "" && key[0] != '#' {
			f.Keys = append(f.Keys, key)
		}
		return nil
	})
	if err == nil && len(f.Keys) == before {
		return fmt.Errorf("%s has no key", f.keyFile)
	}
	return err
}

func (f *serveFlags) run(in *invocation) (err error) {
	if err := f.readKeys(in.ctx); err != nil {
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
	for _, name := range slices.Compact(slices.Sorted(slices.Values(in.operands))) {
		model, err := f.add(in, name)
		if err != nil {
			return err
		}
		opened = append(opened, model)
	}
	f.Log = slog.New(slog.NewTextHandler(in.stderr, nil))
	return f.serve(in.ctx, address)
}

func (f *serveFlags) add(in *invocation, name string) (io.Closer, error) {
	path, err := fetch(in, name, f.openEither)
	if err != nil {
		return nil, err
	}
	model, err := f.openEither(path)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", name, err)
	}
	switch model := model.(type) {
	case *decoder.Model:
		f.Decoders[name] = model
	case *encoder.Model:
		f.Encoders[name] = model
	}
	return model, nil
}

// openEither takes a language model as a decoder, unless sentence-transformers has made an embedder of it.
func (f *serveFlags) openEither(path string) (io.Closer, error) {
	if _, err := os.Stat(filepath.Join(path, "modules.json")); err != nil {
		model, err := decoder.Open(path, &f.decoding)
		if !errors.Is(err, decoder.ErrNotADecoder) {
			return model, err
		}
	}
	return encoder.Open(path, &encoder.Options{Pool: f.decoding.BatchPool, BF16Math: f.decoding.BF16Math})
}

// serve lets the running requests finish once ctx has ended.
func (f *serveFlags) serve(ctx context.Context, address *net.TCPAddr) error {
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
	f.Log.Info("listening", "url", "http://"+listener.Addr().String()+"/v1", "keys", len(f.Keys))
	ended := make(chan error, 1)
	go func() { ended <- s.Serve(listener) }()
	select {
	case err := <-ended:
		return err
	case <-ctx.Done():
		f.Log.Info("finishing the running requests; a second signal ends them")
		return s.Shutdown(context.WithoutCancel(ctx))
	}
}
