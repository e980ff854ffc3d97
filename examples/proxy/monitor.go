package main

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"github.com/sluice/sluice/planes/metrics"
)

const (
	httpTimeout = 10 * time.Second

	// maxScrapes bounds the snapshots being taken at once, since each visits every connection.
	maxScrapes = 4
)

// newMonitor returns the HTTP server behind --metrics-listen. It is ready until ctx ends.
func (p *proxy) newMonitor(ctx context.Context) *http.Server {
	mux := http.NewServeMux()
	scraping := promhttp.HandlerOpts{MaxRequestsInFlight: maxScrapes}
	mux.Handle("GET /metrics", promhttp.HandlerFor(p.newRegistry(), scraping))
	mux.HandleFunc("GET /healthz", func(w http.ResponseWriter, _ *http.Request) { fmt.Fprintln(w, "ok") })
	mux.HandleFunc("GET /readyz", func(w http.ResponseWriter, _ *http.Request) {
		if ctx.Err() != nil || !p.UpstreamStats().Reachable {
			http.Error(w, "draining, or upstream does not answer", http.StatusServiceUnavailable)
			return
		}
		fmt.Fprintln(w, "ok")
	})
	return &http.Server{
		Handler: mux, ReadTimeout: httpTimeout, WriteTimeout: httpTimeout, MaxHeaderBytes: 8 << 10,
		ErrorLog: slog.NewLogLogger(p.logger.Handler(), slog.LevelWarn),
	}
}

func (p *proxy) newRegistry() *prometheus.Registry {
	registry := prometheus.NewRegistry()
	registry.MustRegister(
		collectors.NewGoCollector(),
		collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}),
		metrics.NewCollector(p.Server()),
	)
	registry.MustRegister(p.upstreamSeries())
	return registry
}

func (p *proxy) upstreamSeries() (connections prometheus.GaugeFunc, failures prometheus.CounterFunc) {
	connections = prometheus.NewGaugeFunc(
		prometheus.GaugeOpts{Name: "sluice_upstream_connections", Help: "Connections to the cluster for clients."},
		func() float64 { return float64(p.UpstreamStats().Connections) })
	failures = prometheus.NewCounterFunc(
		prometheus.CounterOpts{Name: "sluice_upstream_failures_total", Help: "Connections that failed or broke."},
		func() float64 { return float64(p.UpstreamStats().Failures) })
	return connections, failures
}

func serveMonitor(monitor *http.Server, listener net.Listener) error {
	if err := monitor.Serve(listener); !errors.Is(err, http.ErrServerClosed) {
		return fmt.Errorf("--metrics-listen: %w", err)
	}
	return nil
}
