package planes_test

import (
	"context"
	"fmt"
	"log"
	"net"
	"net/netip"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/sluice/sluice/handlers"
	"github.com/sluice/sluice/planes"
	"github.com/sluice/sluice/planes/planestest"
)

func must[T any](value T, err error) T {
	if err != nil {
		log.Fatal(err)
	}
	return value
}

func ExampleListen() {
	data, control := handlers.NewMux(), handlers.NewMux() // each answers only ApiVersions
	cfg := planes.Config{
		Data:    planes.Plane{Mux: data, Listeners: []planes.Listener{{Addr: "127.0.0.1:0"}}},
		Control: &planes.Plane{Mux: control, Listeners: []planes.Listener{{Addr: "127.0.0.1:0"}}},
	}
	cfg.Observers = append(cfg.Observers, func(o handlers.Outcome) {
		fmt.Println(o.Plane, o.API, o.Result)
	})
	srv, err := planes.Listen(cfg)
	if err != nil {
		log.Fatal(err)
	}
	go func() {
		client := planestest.NewClient(must(net.Dial("tcp", srv.Addr("control").String())))
		must(client.Request(context.Background(), &kmsg.ApiVersionsRequest{}))
		_, _ = client.Close(), srv.Shutdown(context.Background())
	}()
	fmt.Println(srv.Serve())
	// Output:
	// control ApiVersions replied
	// <nil>
}

func ExampleServer_Reconfigure() {
	cfg := planes.Config{Data: planes.Plane{Mux: handlers.NewMux(), Listeners: []planes.Listener{{Addr: "127.0.0.1:0"}}}}
	srv := must(planes.Listen(cfg))
	defer func() { _ = srv.Shutdown(context.Background()) }()

	cfg.Data.Limits.Workers = 16
	cfg.Data.Quotas = []handlers.Quota{
		{User: handlers.Each, BytesIn: 10 << 20, BytesOut: 20 << 20}, // every user, separately
		{User: "batch", ClientID: "loader", RequestTime: 0.5},        // half of one worker
	}
	listener := &cfg.Data.Listeners[0]
	listener.TrustedProxies = []netip.Prefix{netip.MustParsePrefix("10.0.1.0/24")}
	fmt.Println(srv.Reconfigure(cfg), srv.Snapshot().Data.Limits.Workers)
	// Output: <nil> 16
}
