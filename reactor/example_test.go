package reactor_test

import (
	"context"
	"fmt"
	"log"

	"github.com/sluice/sluice/handlers"
	"github.com/sluice/sluice/planes"
)

// A program chooses the number of processors, and counts their connections, through package planes.
func Example() {
	srv, err := planes.Listen(planes.Config{Data: planes.Plane{
		Mux:       handlers.NewMux(),
		Listeners: []planes.Listener{{Addr: "127.0.0.1:0"}},
		Limits:    planes.Limits{Processors: 4},
	}})
	if err != nil {
		log.Fatal(err)
	}
	stats := srv.Snapshot().Data
	fmt.Printf("%d connections on %d processors\n", stats.Connections, stats.Limits.Processors)
	_ = srv.Shutdown(context.Background())
	// Output: 0 connections on 4 processors
}
