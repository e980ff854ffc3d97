package logs_test

import (
	"context"
	"encoding/json"
	"fmt"
	"log"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/sluice/sluice/handlers"
	"github.com/sluice/sluice/handlers/logs"
	"github.com/sluice/sluice/planes"
	"github.com/sluice/sluice/protocol/records"
)

// A server that real clients can write to, and read from in a group. Put your own store in place of Memory.
func ExampleOpen() {
	ctx := context.Background()
	kafka, err := logs.Open(ctx, new(logs.Memory), logs.Options{})
	if err != nil {
		log.Fatal(err)
	}
	defer kafka.Close(ctx)
	srv, err := planes.Listen(planes.Config{Data: planes.Plane{
		Mux:       handlers.NewMux(kafka.Routes()...),
		Listeners: []planes.Listener{{Addr: "127.0.0.1:0"}},
	}})
	if err != nil {
		log.Panic(err)
	}
	go func() { _ = srv.Serve() }()
	defer func() { _ = srv.Shutdown(ctx) }()

	client, err := kgo.NewClient(kgo.SeedBrokers(srv.Addr("data").String()), kgo.AllowAutoTopicCreation(),
		kgo.DefaultProduceTopic("greetings"), kgo.ConsumeTopics("greetings"), kgo.ConsumerGroup("readers"))
	if err != nil {
		log.Panic(err)
	}
	defer client.Close()
	if err := client.ProduceSync(ctx, kgo.StringRecord("hello")).FirstErr(); err != nil {
		log.Panic(err)
	}
	for _, r := range client.PollFetches(ctx).Records() {
		fmt.Println(r.Offset, string(r.Value))
	}
	// Output: 0 hello
}

// A sink that takes only JSON.
func ExampleSink() {
	ctx := context.Background()
	routes := logs.Sink(func(_ context.Context, topic string, batch []records.Record) error {
		for i, r := range batch {
			if !json.Valid(r.Value) {
				return fmt.Errorf("record %d is not JSON: %w", i, kerr.InvalidRecord)
			}
		}
		for _, r := range batch {
			fmt.Println(topic, string(r.Value))
		}
		return nil
	}, logs.SinkOptions{})
	srv, err := planes.Listen(planes.Config{Data: planes.Plane{
		Mux:       handlers.NewMux(routes...),
		Listeners: []planes.Listener{{Addr: "127.0.0.1:0"}},
	}})
	if err != nil {
		log.Fatal(err)
	}
	go func() { _ = srv.Serve() }()
	defer func() { _ = srv.Shutdown(ctx) }()

	client, err := kgo.NewClient(kgo.SeedBrokers(srv.Addr("data").String()), kgo.DefaultProduceTopic("clicks"))
	if err != nil {
		log.Panic(err)
	}
	defer client.Close()
	for _, value := range []string{`{"x": 1}`, `{"x":`} {
		err := client.ProduceSync(ctx, kgo.StringRecord(value)).FirstErr()
		fmt.Println("refused:", err != nil)
	}
	// Output:
	// clicks {"x": 1}
	// refused: false
	// refused: true
}
