package servers

import (
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/sluice/sluice/planes"
	"github.com/sluice/sluice/planes/metrics"
)

// scrapeInterval is far shorter than an operator's, so that every turn pays for a scrape.
const scrapeInterval = 100 * time.Millisecond

// scrape gathers the server's Prometheus metrics until stop is called.
func scrape(srv *planes.Server) (stop func() error) {
	registry := prometheus.NewRegistry()
	stopping, stopped := make(chan struct{}), make(chan error, 1)
	go func() {
		ticks := time.Tick(scrapeInterval)
		err := registry.Register(metrics.NewCollector(srv))
		for err == nil {
			select {
			case <-ticks:
				_, err = registry.Gather()
			case <-stopping:
				stopped <- nil
				return
			}
		}
		stopped <- err
	}()
	return func() error {
		close(stopping)
		return <-stopped
	}
}
