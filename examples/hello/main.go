// Hello is a whole Kafka-protocol server: it tells any client that it is a cluster of one.
// Try it with: kcat -b 127.0.0.1:9092 -L
package main

import (
	"context"
	"flag"
	"log"
	"net"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/sluice/sluice/handlers"
	"github.com/sluice/sluice/planes"
)

func metadata(_ context.Context, c *handlers.Call, _ *kmsg.MetadataRequest, resp *kmsg.MetadataResponse) error {
	self := c.Conn().LocalAddr().(*net.TCPAddr)
	resp.Brokers = []kmsg.MetadataResponseBroker{{NodeID: 1, Host: self.IP.String(), Port: int32(self.Port)}}
	resp.ControllerID, resp.ClusterID = 1, new("hello")
	return nil // sends resp; an error would close the connection
}

func main() {
	listen := flag.String("listen", "127.0.0.1:9092", "address to listen on")
	flag.Parse()
	srv, err := planes.Listen(planes.Config{Data: planes.Plane{
		Mux:       handlers.NewMux(handlers.Typed(0, 12, metadata)), // ApiVersions is derived from the routes
		Listeners: []planes.Listener{{Addr: *listen}},
	}})
	if err != nil {
		log.Fatal(err)
	}
	log.Printf("listening on %s", srv.Addr("data"))
	log.Fatal(srv.Serve())
}
