// Mask is a proxy that hides every digit of the values that consumers read. What is stored is unchanged.
package main

import (
	"context"
	"flag"
	"log"
	"regexp"

	"github.com/sluice/sluice/planes/forward"
	"github.com/sluice/sluice/protocol/records"
)

var digit = regexp.MustCompile(`[0-9]`)

func mask(_ context.Context, _ forward.Passage, record *records.Record) error {
	if len(record.Value) > 0 { // a null value is a tombstone, and an empty one must not become one
		record.Value = digit.ReplaceAll(record.Value, []byte("*"))
	}
	return nil
}

func newProxy(listen, upstream string) (*forward.Proxy, error) {
	return forward.Open(forward.Options{Listen: listen, Upstream: []string{upstream}, Fetched: mask})
}

func main() {
	listen := flag.String("listen", "127.0.0.1:19092", "where clients connect")
	upstream := flag.String("upstream", "127.0.0.1:9092", "a broker of the cluster")
	flag.Parse()
	proxy, err := newProxy(*listen, *upstream)
	if err != nil {
		log.Fatal(err)
	}
	log.Println("listening on", proxy.Addr())
	log.Fatal(proxy.Serve())
}
