package client_test

import (
	"context"
	"fmt"
	"log"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/sluice/sluice/handlers"
	"github.com/sluice/sluice/planes"
	"github.com/sluice/sluice/reactor/client"
)

func ExampleDialer_Dial() {
	ctx := context.Background()
	srv, err := planes.Listen(planes.Config{Data: planes.Plane{
		Mux: handlers.NewMux(), Listeners: []planes.Listener{{Addr: "127.0.0.1:0"}},
	}})
	if err != nil {
		log.Fatal(err)
	}
	go func() { _ = srv.Serve() }()

	conn, err := client.Dialer{ClientID: "probe"}.Dial(ctx, srv.Addr("data").String())
	if err != nil {
		log.Fatal(err)
	}
	resp, err := (&kmsg.ApiVersionsRequest{Version: 2}).RequestWith(ctx, conn)
	if err != nil {
		log.Fatal(err)
	}
	for _, api := range resp.ApiKeys {
		fmt.Println(kmsg.NameForKey(api.ApiKey))
	}
	conn.Close()
	_ = srv.Shutdown(ctx)
	// Output: ApiVersions
}
