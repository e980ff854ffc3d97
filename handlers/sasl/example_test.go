package sasl_test

import (
	"context"
	"crypto/tls"
	"fmt"
	"log"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
	franzscram "github.com/twmb/franz-go/pkg/sasl/scram"

	"github.com/sluice/sluice/handlers"
	"github.com/sluice/sluice/handlers/sasl"
	"github.com/sluice/sluice/planes"
)

func ExampleForPasswords() {
	scram, err := sasl.ForPasswords("SCRAM-SHA-512", map[string]string{"alice": "secret"})
	if err != nil {
		log.Fatal(err)
	}
	listener := planes.Listener{
		Addr: "127.0.0.1:0",
		SASL: &handlers.SASL{Mechanisms: []handlers.Mechanism{scram}, Lifetime: time.Hour},
	}
	greet := func(_ context.Context, c *handlers.Call, _ *kmsg.MetadataRequest, resp *kmsg.MetadataResponse) error {
		resp.ClusterID = new("welcome, " + c.Conn().Principal().Name)
		return nil
	}
	srv, err := planes.Listen(planes.Config{Data: planes.Plane{Mux: handlers.NewMux(handlers.Typed(0, 12, greet)), Listeners: []planes.Listener{listener}}})
	if err != nil {
		log.Fatal(err)
	}
	go func() { _ = srv.Serve() }()

	client, err := kgo.NewClient(kgo.SeedBrokers(srv.Addr("data").String()), kgo.SASL(franzscram.Auth{User: "alice", Pass: "secret"}.AsSha512Mechanism()))
	if err != nil {
		log.Fatal(err)
	}
	defer func() { _ = srv.Shutdown(context.Background()) }()
	defer client.Close()
	if resp, err := kmsg.NewPtrMetadataRequest().RequestWith(context.Background(), client); err == nil {
		fmt.Println(*resp.ClusterID)
	}
	// Output: welcome, alice
}

// Passwords and tokens belong inside TLS.
func Example_overTLS() {
	listener := planes.Listener{Addr: ":9094"}
	cert, err := tls.LoadX509KeyPair("server.crt", "server.key")
	if err != nil {
		log.Fatal(err)
	}
	listener.TLS = &tls.Config{Certificates: []tls.Certificate{cert}}
	_ = listener
}
