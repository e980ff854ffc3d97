package planestest_test

import (
	"context"
	"fmt"
	"log"
	"net"

	"github.com/sluice/sluice/handlers"
	"github.com/sluice/sluice/planes"
	"github.com/sluice/sluice/planes/planestest"
	"github.com/sluice/sluice/protocol"
)

// In a test, planestest.Start(t, mux).Dial() takes the place of all that comes before the request.
func ExampleNewClient() {
	mux := handlers.NewMux(handlers.Raw(protocol.API{Key: 10000}, func(_ context.Context, c *handlers.Call) error {
		c.Append(c.Body())
		return nil
	}))
	srv, err := planes.Listen(planes.Config{Data: planes.Plane{
		Mux: mux, Listeners: []planes.Listener{{Addr: "127.0.0.1:0"}},
	}})
	if err != nil {
		log.Fatal(err)
	}
	go func() { _ = srv.Serve() }()
	socket, err := net.Dial("tcp", srv.Addr("data").String())
	if err != nil {
		log.Fatal(err)
	}
	client := planestest.NewClient(socket)

	reply, err := client.Raw(context.Background(), 10000, 0, []byte("hello"))
	fmt.Println(string(reply), err)
	_, _ = client.Close(), srv.Shutdown(context.Background())
	// Output: hello <nil>
}
