package node

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"net/http/pprof"
	"strings"
	"sync/atomic"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"github.com/sluice/sluice/examples/broker/internal/vitals"
	"github.com/sluice/sluice/planes"
	"github.com/sluice/sluice/planes/metrics"
)

const (
	httpTimeout = 10 * time.Second

	// stopCheckTimeout leaves time to write the answer, and for "broker health" to read it.
	stopCheckTimeout = 8 * time.Second

	// maxScrapes bounds the snapshots being taken at once, since each visits every connection.
	maxScrapes = 4
)

// monitor is the HTTP server behind --metrics-listen.
type monitor struct {
	http.Server
	registry *prometheus.Registry
	vitals   *vitals.Vitals // set before ready
	ready    atomic.Bool    // from joining the cluster until the drain
}

func newMonitor(withPprof bool, logger *slog.Logger) *monitor {
	mux := http.NewServeMux()
	m := &monitor{registry: prometheus.NewRegistry(), Server: http.Server{
		Handler:        mux,
		ReadTimeout:    httpTimeout,
		WriteTimeout:   httpTimeout,
		MaxHeaderBytes: 8 << 10,
		ErrorLog:       slog.NewLogLogger(logger.Handler(), slog.LevelWarn),
	}}
	m.registry.MustRegister(collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	mux.Handle("GET /metrics", promhttp.HandlerFor(m.registry, promhttp.HandlerOpts{ErrorLog: m.ErrorLog, MaxRequestsInFlight: maxScrapes}))
	mux.HandleFunc("GET /healthz", func(w http.ResponseWriter, _ *http.Request) { fmt.Fprintln(w, "ok") })
	mux.HandleFunc("GET /readyz", func(w http.ResponseWriter, _ *http.Request) {
		if !m.ready.Load() {
			http.Error(w, "starting or draining", http.StatusServiceUnavailable)
			return
		}
		fmt.Fprintln(w, "ok")
	})
	mux.HandleFunc("GET /stopz", m.answerWhetherStoppable)
	if withPprof {
		mux.HandleFunc("/debug/pprof/", pprof.Index)
		mux.HandleFunc("/debug/pprof/profile", pprof.Profile)
		mux.HandleFunc("/debug/pprof/symbol", pprof.Symbol)
		mux.HandleFunc("/debug/pprof/trace", pprof.Trace)
	}
	return m
}

func (m *monitor) watch(server *planes.Server, v *vitals.Vitals) {
	m.vitals = v
	m.registry.MustRegister(metrics.NewCollector(server), v)
}

func (m *monitor) answerWhetherStoppable(w http.ResponseWriter, r *http.Request) {
	if !m.ready.Load() {
		http.Error(w, "cannot tell: the node is starting or draining", http.StatusServiceUnavailable)
		return
	}
	ctx, cancel := context.WithTimeout(r.Context(), stopCheckTimeout)
	defer cancel()
	if objections := m.vitals.ObjectionsToStopping(ctx); objections != nil {
		http.Error(w, strings.Join(objections, "\n"), http.StatusServiceUnavailable)
		return
	}
	fmt.Fprintln(w, "ok")
}

// serve returns nil after Close.
func (m *monitor) serve(listener net.Listener) error {
	if err := m.Serve(listener); !errors.Is(err, http.ErrServerClosed) {
		return fmt.Errorf("--metrics-listen: %w", err)
	}
	return nil
}
