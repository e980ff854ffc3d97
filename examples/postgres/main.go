// Postgres is a Kafka server that keeps everything in a PostgreSQL database. See docs/building/guide.md.
package main

import (
	"context"
	"errors"
	"flag"
	"log/slog"
	"net"
	"os"
	"os/signal"
	"syscall"
	"time"

	"github.com/sluice/sluice/handlers"
	"github.com/sluice/sluice/handlers/acl"
	"github.com/sluice/sluice/handlers/logs"
	"github.com/sluice/sluice/handlers/sasl"
	"github.com/sluice/sluice/planes"
)

const (
	startTimeout = time.Minute
	drainTimeout = 15 * time.Second
)

func main() {
	listen := flag.String("listen", "127.0.0.1:9092", "address to listen on")
	database := flag.String("database", "", "PostgreSQL's URL, such as postgres://sluice@127.0.0.1/kafka (required)")
	admin := flag.String("admin", "", "turns on logins and ACLs, with this super user, whose password is in ADMIN_PASSWORD")
	flag.Parse()
	if *database == "" || flag.NArg() > 0 {
		flag.Usage()
		os.Exit(2)
	}
	logger := slog.New(slog.NewTextHandler(os.Stderr, nil))
	if err := serve(*listen, *database, *admin, logger); err != nil {
		logger.Error("stopped", "error", err)
		os.Exit(1)
	}
}

// serve runs until it is told to stop, or another copy takes the database.
func serve(listen, database, admin string, logger *slog.Logger) error {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	starting, started := context.WithTimeout(ctx, startTimeout)
	defer started()
	password := os.Getenv("ADMIN_PASSWORD")
	if admin != "" && password == "" {
		return errors.New("--admin needs a password in ADMIN_PASSWORD")
	}
	// The port comes first, so that a copy which cannot serve does not take the database from one that can.
	socket, err := net.Listen("tcp", listen)
	if err != nil {
		return err
	}
	defer socket.Close()
	db, err := openStore(starting, database)
	if err != nil {
		return err
	}
	defer db.pool.Close()
	options := logs.Options{Logger: logger}
	if admin != "" {
		options.ACLs = &acl.Policy{SuperUsers: []string{"User:" + admin}}
	}
	kafka, err := logs.Open(starting, db, options)
	if err != nil {
		return err
	}
	listener := planes.Listener{Socket: socket}
	if admin != "" { // who makes the other users, which are kept in the database
		scram, err := sasl.ForUsers("SCRAM-SHA-512", map[string]string{admin: password}, kafka.Credential)
		if err != nil {
			return errors.Join(err, kafka.Close(starting))
		}
		listener.SASL = &handlers.SASL{Mechanisms: []handlers.Mechanism{scram}}
	}
	srv, err := planes.Listen(planes.Config{Logger: logger, Data: planes.Plane{
		Mux:       handlers.NewMux(kafka.Routes()...),
		Listeners: []planes.Listener{listener},
	}})
	if err != nil {
		return errors.Join(err, kafka.Close(starting))
	}
	logger.Info("listening", "addr", srv.Addr("data"))
	served := make(chan error, 1)
	go func() { served <- srv.Serve() }()

	select {
	case <-ctx.Done():
	case <-kafka.Done():
		err = kafka.Err()
	case err = <-served:
	}
	draining, drained := context.WithTimeout(context.Background(), drainTimeout)
	defer drained()
	return errors.Join(err, srv.Shutdown(draining), kafka.Close(draining))
}
