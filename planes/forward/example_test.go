package forward_test

import (
	"bytes"
	"context"
	"fmt"
	"log"

	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/sluice/sluice/planes/forward"
	"github.com/sluice/sluice/protocol/records"
)

// A proxy that turns what consumers read into upper case.
func Example() {
	cluster := kfake.MustCluster(kfake.NumBrokers(1), kfake.SeedTopics(1, "greetings"))
	defer cluster.Close()

	ctx := context.Background()
	proxy, err := forward.Open(forward.Options{
		Upstream: cluster.ListenAddrs(),
		Fetched: func(_ context.Context, _ forward.Passage, record *records.Record) error {
			if len(record.Value) > 0 { // a null value must stay null
				record.Value = bytes.ToUpper(record.Value)
			}
			return nil
		},
	})
	if err != nil {
		log.Panic(err)
	}
	go func() { _ = proxy.Serve() }()
	defer func() { _ = proxy.Shutdown(ctx) }()

	client, err := kgo.NewClient(kgo.SeedBrokers(proxy.Addr().String()),
		kgo.DefaultProduceTopic("greetings"), kgo.ConsumeTopics("greetings"))
	if err != nil {
		log.Panic(err)
	}
	defer client.Close()
	if err := client.ProduceSync(ctx, kgo.StringRecord("hello")).FirstErr(); err != nil {
		log.Panic(err)
	}
	for _, r := range client.PollFetches(ctx).Records() {
		fmt.Println(string(r.Value))
	}
	// Output: HELLO
}
