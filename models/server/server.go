// Package server serves encoders and decoders through OpenAI's HTTP API. See docs/server.md.
//
// An answer has the bits of the library's, however busy the server is.
package server

import (
	"cmp"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"math"
	"net/http"
	"slices"
	"time"

	"github.com/packmul/packmul/models/decoder"
	"github.com/packmul/packmul/models/encoder"
	"github.com/packmul/packmul/models/tokenizer"
)

// Options configures a handler. Only some model is needed.
type Options struct {
	// Decoders and Encoders are the models, by the names that requests give. They stay the caller's to close.
	Decoders map[string]*decoder.Model
	Encoders map[string]*encoder.Model

	// Keys are the API keys, of which a request needs one.
	// With none, only this machine is served, unless NoKeys is set.
	Keys   []string
	NoKeys bool
	// Hosts are the names under which a server with no keys may be reached, beside localhost and any IP address.
	Hosts []string
	// Origins are the web pages that may use it, such as "https://example.org".
	Origins []string

	MaxRequests  int   // that one client may have for each model, running or waiting; 0: 64
	MaxBodyBytes int64 // 0: 4 MiB
	// Log gets a line for each request, which never holds a text or a key. nil: slog.Default().
	Log *slog.Logger
}

const usualRequests, usualBodyBytes = 64, 4 << 20

type server struct {
	opts    Options
	guard   *guard
	models  map[string]*model
	routes  map[string]route
	metrics *metrics
	started time.Time
	bodies  *shares // of the bytes of all requests in hand
}

// A model is one of the two kinds.
type model struct {
	name    string
	decoder *decoder.Model
	encoder *encoder.Model
	places  *shares // one for each request that runs or waits
}

type route struct {
	method string
	serve  func(*exchange) error
}

// New returns a handler for the paths in docs/server.md. Use http.StripPrefix to mount it below a path.
func New(opts Options) (http.Handler, error) {
	if opts.MaxRequests < 0 || opts.MaxBodyBytes < 0 {
		return nil, errors.New("server: neither MaxRequests nor MaxBodyBytes may be negative")
	}
	opts.MaxRequests = cmp.Or(opts.MaxRequests, usualRequests)
	opts.MaxBodyBytes = cmp.Or(opts.MaxBodyBytes, usualBodyBytes)
	opts.Log = cmp.Or(opts.Log, slog.Default())
	s := &server{opts: opts, models: map[string]*model{}, started: time.Now()}
	s.bodies = newShares(bodiesInHand * min(opts.MaxBodyBytes, math.MaxInt64/bodiesInHand/overdraft))
	var err error
	s.guard, err = newGuard(opts)
	if err := cmp.Or(err, s.addModels()); err != nil {
		return nil, fmt.Errorf("server: %w", err)
	}
	s.metrics = newMetrics(s.models)
	s.routes = map[string]route{
		healthPath:             {http.MethodGet, s.serveHealth},
		"/metrics":             {http.MethodGet, s.metrics.serve},
		modelsPath:             {http.MethodGet, s.listModels},
		modelsPath + "/":       {http.MethodGet, s.describeModel},
		"/v1/chat/completions": {http.MethodPost, s.withModel(generating(serveChat))},
		"/v1/completions":      {http.MethodPost, s.withModel(generating(serveCompletion))},
		"/v1/embeddings":       {http.MethodPost, s.withModel(serveEmbeddings)},
		"/v1/rerank":           {http.MethodPost, s.withModel(serveRerank)},
		"/v2/rerank":           {http.MethodPost, s.withModel(serveRerank)},
		"/rerank":              {http.MethodPost, s.withModel(serveRerank)},
		"/v1/responses":        {http.MethodPost, s.withModel(generating(serveResponse))},
		tokenizePath:           {http.MethodPost, s.withModel(serveTokenize)},
	}
	return s, nil
}

const healthPath, modelsPath, tokenizePath = "/health", "/v1/models", "/tokenize"

func (s *server) addModels() error {
	for name, m := range s.opts.Decoders {
		s.models[name] = &model{decoder: m}
	}
	for name, m := range s.opts.Encoders {
		if s.models[name] != nil {
			return fmt.Errorf("two models have the name %q", name)
		}
		s.models[name] = &model{encoder: m}
	}
	queues := map[model]*shares{} // a model has one, whatever names it has
	for name, m := range s.models {
		if m.tokenizer() == nil {
			return fmt.Errorf("the model %q has not been opened", name)
		}
		queues[*m] = cmp.Or(queues[*m], newShares(int64(s.opts.MaxRequests)))
		m.name, m.places = name, queues[*m]
	}
	if len(s.models) == 0 {
		return errors.New("there is no model to serve")
	}
	return nil
}

func (m *model) tokenizer() *tokenizer.Tokenizer {
	return cmp.Or(m.decoder.Tokenizer(), m.encoder.Tokenizer())
}

func (m *model) check() error {
	if m.decoder != nil {
		return m.decoder.Check()
	}
	return m.encoder.Check()
}

// serveHealth needs no key, so only the log names the model.
func (s *server) serveHealth(x *exchange) error {
	for _, m := range s.models {
		if err := m.check(); err != nil {
			return &failure{
				status: http.StatusServiceUnavailable, logged: m.name + ": " + err.Error(),
				message: "a model can no longer run, so the server must start again; its log says why",
			}
		}
	}
	return x.reply(map[string]string{"status": "ok"})
}

type modelDescription struct {
	ID      string `json:"id"`
	Object  string `json:"object"`
	Created int64  `json:"created"`
	OwnedBy string `json:"owned_by"`

	Context      int    `json:"max_model_len"`
	Kernel       string `json:"kernel"`
	OffHeapBytes int64  `json:"off_heap_bytes"`
}

func (m *model) describe() modelDescription {
	d := modelDescription{ID: m.name, Object: "model", OwnedBy: "packmul"}
	if m.decoder != nil {
		info := m.decoder.Info()
		d.Context, d.Kernel, d.OffHeapBytes = info.Context, info.Kernel, info.OffHeapBytes
	} else {
		info := m.encoder.Info()
		d.Context, d.Kernel, d.OffHeapBytes = info.MaxTokens, info.Kernel, info.OffHeapBytes
	}
	return d
}

type list[Item any] struct {
	Object string `json:"object"`
	Data   []Item `json:"data"`
	Model  string `json:"model,omitempty"`
	Usage  *usage `json:"usage,omitempty"`
}

func (s *server) descriptionOf(name string) modelDescription {
	d := s.models[name].describe()
	d.Created = s.started.Unix()
	return d
}

func (s *server) listModels(x *exchange) error {
	all := list[modelDescription]{Object: "list"}
	for _, name := range slices.Sorted(maps.Keys(s.models)) {
		all.Data = append(all.Data, s.descriptionOf(name))
	}
	return x.reply(all)
}

func (s *server) describeModel(x *exchange) error {
	m, err := s.find(x.request.URL.Path[len(modelsPath)+1:])
	if err != nil {
		return err
	}
	return x.reply(s.descriptionOf(m.name))
}

// find only looks a name up, so no request can make the server read a file.
func (s *server) find(name string) (*model, error) {
	if s.models[name] == nil {
		message := fmt.Sprintf("there is no model %.200q here; %s lists those that there are", name, modelsPath)
		return nil, &failure{status: http.StatusNotFound, param: "model", code: "model_not_found", message: message}
	}
	return s.models[name], nil
}

// withModel reads a request's body, and takes a place in the queue of the model that it names.
func (s *server) withModel(serve func(*exchange, *fields) error) func(*exchange) error {
	return func(x *exchange) error {
		body, err := s.readBody(x)
		if err != nil {
			return err
		}
		name, err := s.nameIn(body, x.path)
		if err != nil {
			return err
		}
		x.model, err = s.find(name)
		if err != nil {
			return err
		}
		x.scope = x.readScope(body)
		if !x.model.places.take(x.client, 1) {
			return errBusy
		}
		x.hasPlace.Store(true)
		return serve(x, body)
	}
}

// nameIn lets a request for tokens leave out the only model, as llama.cpp's clients do.
func (s *server) nameIn(body *fields, path string) (string, error) {
	if path == tokenizePath && len(s.models) == 1 && !body.has("model") {
		return slices.Collect(maps.Keys(s.models))[0], nil
	}
	name := body.need("model").text("model")
	return name, body.err
}

func generating(serve func(*exchange, *fields) error) func(*exchange, *fields) error {
	return func(x *exchange, body *fields) error {
		if x.model.decoder == nil {
			return badRequest("model", "the model %q is an encoder, and cannot generate", x.model.name)
		}
		return serve(x, body)
	}
}
