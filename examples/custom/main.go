// Custom serves an API of its own over the Kafka protocol, and calls it: mailboxes, from which a
// client can take a message or wait for one. Read api.go, server.go and client.go, in that order.
package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log"
	"log/slog"
	"os"
	"time"

	"github.com/sluice/sluice/planes"
)

func main() {
	if err := run(os.Stdout, slog.Default()); err != nil {
		log.Fatal(err)
	}
}

func run(out io.Writer, logger *slog.Logger) error {
	srv, err := planes.Listen(planes.Config{Logger: logger, Data: planes.Plane{
		Mux:       newMux(logger),
		Listeners: []planes.Listener{{Addr: "127.0.0.1:0"}},
	}})
	if err != nil {
		return err
	}
	served := make(chan error, 1)
	go func() { served <- srv.Serve() }()

	err = demonstrate(out, srv.Addr("data").String())

	ctx, cancel := context.WithTimeout(context.Background(), 5*time.Second)
	defer cancel()
	return errors.Join(err, srv.Shutdown(ctx), <-served)
}

func demonstrate(out io.Writer, addr string) error {
	alice, err := dial(addr, "alice")
	if err != nil {
		return err
	}
	defer alice.close()
	bob, err := dial(addr, "bob")
	if err != nil {
		return err
	}
	defer bob.close()

	take := func(wait time.Duration) error {
		message, found, err := alice.take("inbox", wait)
		switch {
		case err != nil:
			return err
		case found:
			_, err = fmt.Fprintf(out, "alice got %q\n", message)
		default:
			_, err = fmt.Fprintf(out, "alice got nothing in %v\n", wait)
		}
		return err
	}
	if err := take(100 * time.Millisecond); err != nil {
		return err
	}

	// This time Bob writes while Alice's request is parked.
	put := make(chan error, 1)
	time.AfterFunc(200*time.Millisecond, func() { put <- bob.put("inbox", "hello from bob") })
	return errors.Join(take(10*time.Second), <-put)
}
