package metrics_test

import (
	"context"
	"fmt"
	"log"
	"strings"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/sluice/sluice/handlers"
	"github.com/sluice/sluice/planes"
	"github.com/sluice/sluice/planes/metrics"
)

func ExampleNewCollector() {
	cfg := planes.Config{Data: planes.Plane{Mux: handlers.NewMux(), Listeners: []planes.Listener{{Addr: "127.0.0.1:0"}}}}
	registry := prometheus.NewRegistry()
	cfg.APIStats, cfg.Data.Limits.Workers = true, 4
	srv, err := planes.Listen(cfg)
	if err != nil {
		log.Fatal(err)
	}
	registry.MustRegister(metrics.NewCollector(srv))

	families, _ := registry.Gather()
	for _, family := range families {
		if strings.HasSuffix(family.GetName(), "_workers") {
			fmt.Println(family.GetName(), family.GetMetric()[0].GetGauge().GetValue())
		}
	}
	_ = srv.Shutdown(context.Background())
	// Output: sluice_workers 4
}
