// Jsongate is a gateway that lets only JSON into a Kafka cluster. A producer is told which records were at fault.
package main

import (
	"context"
	"encoding/json"
	"errors"
	"flag"
	"log"

	"github.com/sluice/sluice/planes/forward"
	"github.com/sluice/sluice/protocol/records"
)

func requireJSON(_ context.Context, _ forward.Passage, record *records.Record) error {
	if record.Value != nil && !json.Valid(record.Value) { // a null value is a tombstone
		return errors.New("the value is not JSON")
	}
	return nil
}

func newGateway(listen, upstream string) (*forward.Proxy, error) {
	return forward.Open(forward.Options{Listen: listen, Upstream: []string{upstream}, Produced: requireJSON})
}

func main() {
	listen := flag.String("listen", "127.0.0.1:19092", "where clients connect")
	upstream := flag.String("upstream", "127.0.0.1:9092", "a broker of the cluster")
	flag.Parse()
	gateway, err := newGateway(*listen, *upstream)
	if err != nil {
		log.Fatal(err)
	}
	log.Println("listening on", gateway.Addr())
	log.Fatal(gateway.Serve())
}
