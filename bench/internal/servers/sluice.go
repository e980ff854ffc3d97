package servers

import (
	"context"
	"errors"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/sluice/sluice/bench/internal/burn"
	"github.com/sluice/sluice/handlers"
	"github.com/sluice/sluice/planes"
	"github.com/sluice/sluice/protocol"
)

// EchoKey is the API key of the raw route on Sluice's data plane.
const EchoKey = 10000

const drainTimeout = 5 * time.Second

// startSluice uses the framework as anyone would: plain routes and default limits.
func startSluice(cfg Config) (Server, error) {
	heartbeat := heartbeatRoute(cfg.Work)
	if cfg.NonBlocking {
		heartbeat = heartbeat.NonBlocking()
	}
	routes := []handlers.Route{heartbeat, handlers.Raw(protocol.API{Key: EchoKey}, echo), handlers.Raw(protocol.API{Key: SinkKey}, sink)}
	config := planes.Config{APIStats: cfg.Metrics, Data: planes.Plane{
		Mux:       handlers.NewMux(append(routes, new(parking).routes()...)...),
		Listeners: []planes.Listener{{Addr: cfg.Listen.Data, TLS: cfg.TLS}},
	}}
	if cfg.NoYield {
		config.Data.Limits.YieldAfter = -1
	}
	if cfg.Listen.Control != "" {
		config.Control = &planes.Plane{
			Mux:       handlers.NewMux(heartbeatRoute(0)),
			Listeners: []planes.Listener{{Addr: cfg.Listen.Control}},
		}
	}
	srv, err := planes.Listen(config)
	if err != nil {
		return Server{}, err
	}

	served := make(chan error, 1)
	go func() { served <- srv.Serve() }()
	stopScraping := func() error { return nil }
	if cfg.Metrics {
		stopScraping = scrape(srv)
	}
	stop := func() error {
		ctx, cancel := context.WithTimeout(context.Background(), drainTimeout)
		defer cancel()
		return errors.Join(stopScraping(), srv.Shutdown(ctx), <-served)
	}
	addrs := Addrs{Data: srv.Addr("data").String()}
	if cfg.Listen.Control != "" {
		addrs.Control = srv.Addr("control").String()
	}
	return Server{Addrs: addrs, Stop: stop}, nil
}

func heartbeatRoute(work burn.Work) handlers.Route {
	return handlers.Typed(0, maxVersion,
		func(context.Context, *handlers.Call, *kmsg.HeartbeatRequest, *kmsg.HeartbeatResponse) error {
			work.Do()
			return nil
		})
}

func sink(_ context.Context, c *handlers.Call) error {
	c.Append(appendReceipt(make([]byte, 0, 8), c.Body()))
	return nil
}

func echo(_ context.Context, c *handlers.Call) error {
	c.Append(c.Body())
	return nil
}
