package server

import (
	"net/http"
	"strconv"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promauto"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"github.com/packmul/packmul/internal/version"
)

// metrics take their labels only from the server's own names, so no request can add one.
type metrics struct {
	handler               http.Handler
	requests, tokens      *prometheus.CounterVec
	seconds, firstSeconds *prometheus.HistogramVec
}

func newMetrics(models map[string]*model) *metrics {
	registry := prometheus.NewRegistry()
	registry.MustRegister(collectors.NewGoCollector(),
		collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	with := promauto.With(registry)
	counter := func(name, help string, labels ...string) *prometheus.CounterVec {
		return with.NewCounterVec(prometheus.CounterOpts{Name: name, Help: help}, labels)
	}
	histogram := func(name, help, label string) *prometheus.HistogramVec {
		buckets := prometheus.ExponentialBuckets(0.001, 2, 19)
		return with.NewHistogramVec(prometheus.HistogramOpts{Name: name, Help: help, Buckets: buckets}, []string{label})
	}
	with.NewGauge(prometheus.GaugeOpts{
		Name: "packmul_build_info", Help: "Always 1.", ConstLabels: prometheus.Labels{"version": version.String()},
	}).Set(1)
	for _, m := range models {
		gauge := func(name, help string, value func() float64) {
			labels := prometheus.Labels{"model": m.name}
			with.NewGaugeFunc(prometheus.GaugeOpts{Name: name, Help: help, ConstLabels: labels}, value)
		}
		gauge("packmul_requests_in_flight", "Requests that run or wait.", func() float64 {
			return float64(m.places.inUse())
		})
		gauge("packmul_off_heap_bytes", "Weights and caches outside the Go heap.", func() float64 {
			return float64(m.describe().OffHeapBytes)
		})
		labels := prometheus.Labels{"model": m.name, "kernel": m.describe().Kernel}
		with.NewGauge(prometheus.GaugeOpts{
			Name: "packmul_context_tokens", Help: "The most tokens of a request.", ConstLabels: labels,
		}).Set(float64(m.describe().Context))
	}
	return &metrics{
		handler:      promhttp.HandlerFor(registry, promhttp.HandlerOpts{}),
		requests:     counter("packmul_requests_total", "Requests that have ended.", "path", "status"),
		tokens:       counter("packmul_tokens_total", "Tokens of prompts and of completions.", "model", "kind"),
		seconds:      histogram("packmul_request_seconds", "How long requests take.", "path"),
		firstSeconds: histogram("packmul_first_token_seconds", "How long a first token takes.", "model"),
	}
}

func (m *metrics) serve(x *exchange) error {
	m.handler.ServeHTTP(x.writer, x.request)
	return nil
}

func (m *metrics) count(x *exchange, status int) {
	m.requests.WithLabelValues(x.path, strconv.Itoa(status)).Inc()
	m.seconds.WithLabelValues(x.path).Observe(time.Since(x.started).Seconds())
	if x.model == nil {
		return
	}
	m.tokens.WithLabelValues(x.model.name, "prompt").Add(float64(x.usage.Prompt))
	m.tokens.WithLabelValues(x.model.name, "completion").Add(float64(x.usage.Completion))
	if x.firstToken > 0 {
		m.firstSeconds.WithLabelValues(x.model.name).Observe(x.firstToken.Seconds())
	}
}
