package servers

import (
	"context"
	"errors"

	"github.com/sluice/sluice/handlers"
	"github.com/sluice/sluice/handlers/logs"
	"github.com/sluice/sluice/planes"
)

// listenMemory starts a whole Kafka endpoint over the store in memory, as the guide does.
func listenMemory(addr string, _ Config) (listener, error) {
	kafka, err := logs.Open(context.Background(), new(logs.Memory), logs.Options{})
	if err != nil {
		return listener{}, err
	}
	srv, err := planes.Listen(planes.Config{Data: planes.Plane{
		Mux:       handlers.NewMux(kafka.Routes()...),
		Listeners: []planes.Listener{{Addr: addr}},
	}})
	if err != nil {
		return listener{}, errors.Join(err, kafka.Close(context.Background()))
	}
	served := make(chan error, 1)
	go func() { served <- srv.Serve() }()
	stop := func() error {
		ctx, cancel := context.WithTimeout(context.Background(), drainTimeout)
		defer cancel()
		return errors.Join(srv.Shutdown(ctx), <-served, kafka.Close(ctx))
	}
	return listener{addr: srv.Addr("data").String(), stop: stop}, nil
}
