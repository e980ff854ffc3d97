package requestchannel_test

import (
	"context"
	"fmt"
	"log"

	"github.com/sluice/sluice/handlers"
	"github.com/sluice/sluice/planes"
)

// A program sizes the request queue, and watches it fill, through package planes.
func Example() {
	srv, err := planes.Listen(planes.Config{Data: planes.Plane{
		Mux:       handlers.NewMux(),
		Listeners: []planes.Listener{{Addr: "127.0.0.1:0"}},
		Limits:    planes.Limits{QueuedRequests: 100},
	}})
	if err != nil {
		log.Fatal(err)
	}
	stats := srv.Snapshot().Data
	fmt.Printf("%d of %d entries in use\n", stats.QueuedRequests, stats.Limits.QueuedRequests)
	_ = srv.Shutdown(context.Background())
	// Output: 0 of 100 entries in use
}
