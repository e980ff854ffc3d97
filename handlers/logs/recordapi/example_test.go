package recordapi_test

import (
	"context"
	"fmt"
	"log"
	"net"
	"sync/atomic"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/sluice/sluice/handlers"
	"github.com/sluice/sluice/handlers/logs/producers"
	"github.com/sluice/sluice/handlers/logs/recordapi"
	"github.com/sluice/sluice/handlers/logs/topicconfig"
	"github.com/sluice/sluice/planes"
	"github.com/sluice/sluice/planes/planestest"
	"github.com/sluice/sluice/protocol/records"
)

// A counter is a backend, its one topic and that topic's one partition. It has only the methods that Produce needs
// when no write waits, and keeps only the number of records.
type counter struct {
	recordapi.Backend
	log counted
}

type counted struct {
	recordapi.Partition
	config topicconfig.Config
	end    atomic.Int64
}

func (c *counter) Topic(string) (recordapi.Topic, error)        { return c, nil }
func (c *counter) Name() string                                 { return "orders" }
func (c *counter) Internal() bool                               { return false }
func (c *counter) Partition(int32) (recordapi.Partition, error) { return &c.log, nil }

func (p *counted) Bounds() (start, end int64) { return 0, p.end.Load() }

func (p *counted) Leading(epoch int32) (recordapi.Standing, error) {
	return recordapi.Standing{Config: &p.config}, recordapi.CheckEpoch(epoch, 0)
}

func (p *counted) Append(b records.Batch, _ bool, _ *producers.Verified) (int64, recordapi.Pending, error) {
	count := int64(b.Count())
	return p.end.Add(count) - count, func() (bool, error) { return true, nil }, nil
}

// The routes deal with versions, validation and the reply, and the backend is given only valid batches.
func ExampleRoutes() {
	ctx := context.Background()
	backend := new(counter)
	backend.log.config, _ = topicconfig.Parse(nil, nil)
	srv, err := planes.Listen(planes.Config{Data: planes.Plane{
		Mux:       handlers.NewMux(recordapi.Routes(recordapi.Options{Backend: backend})...),
		Listeners: []planes.Listener{{Addr: "127.0.0.1:0"}},
	}})
	if err != nil {
		log.Fatal(err)
	}
	go func() { _ = srv.Serve() }()
	defer func() { _ = srv.Shutdown(ctx) }()

	conn, err := net.Dial("tcp", srv.Addr("data").String())
	if err != nil {
		log.Panic(err)
	}
	defer conn.Close()
	client := planestest.NewClient(conn)
	batch, _ := records.Build(records.Gzip, records.Record{Value: []byte("a")}, records.Record{Value: []byte("b")})
	for range 2 {
		resp, err := client.Request(ctx, &kmsg.ProduceRequest{Version: 9, Acks: 1, Topics: []kmsg.ProduceRequestTopic{
			{Topic: "orders", Partitions: []kmsg.ProduceRequestTopicPartition{{Records: batch}}},
		}})
		if err != nil {
			log.Panic(err)
		}
		fmt.Println("written at offset", resp.(*kmsg.ProduceResponse).Topics[0].Partitions[0].BaseOffset)
	}
	// Output:
	// written at offset 0
	// written at offset 2
}
