package groups_test

import (
	"context"
	"fmt"
	"log"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/sluice/sluice/handlers"
	"github.com/sluice/sluice/handlers/groups"
	"github.com/sluice/sluice/handlers/journal"
	"github.com/sluice/sluice/planes"
	"github.com/sluice/sluice/reactor/client"
)

// oneTopic is a server whose only topic is "orders", with one partition.
type oneTopic struct{}

func (oneTopic) Named(string) ([16]byte, int)   { return [16]byte{1}, 1 }
func (oneTopic) NameOf([16]byte) (string, bool) { return "orders", true }
func (oneTopic) Names() []string                { return []string{"orders"} }
func (oneTopic) Revision() int64                { return 0 }

// forgetful is a journal that keeps nothing. A real one appends to a replicated log.
type forgetful struct{}

func (j forgetful) Open(context.Context, func(journal.Record) error, func()) (journal.Receipt, error) {
	return j.Append(nil)
}

func (forgetful) Append([]journal.Record) (journal.Receipt, error) {
	return func() (safe bool, _ error) { return true, nil }, nil
}

// A node that leads the only shard, and takes a client's commit.
func Example() {
	coordinator, err := groups.New(groups.Options{Topics: oneTopic{}})
	if err != nil {
		log.Fatal(err)
	}
	defer coordinator.Close()
	if err := <-coordinator.Lead(0, 1, forgetful{}); err != nil {
		log.Panic(err)
	}

	ctx := context.Background()
	srv, err := planes.Listen(planes.Config{Data: planes.Plane{
		Mux:       handlers.NewMux(coordinator.Routes()...),
		Listeners: []planes.Listener{{Addr: "127.0.0.1:0"}},
	}})
	if err != nil {
		log.Panic(err)
	}
	go func() { _ = srv.Serve() }()
	defer func() { _ = srv.Shutdown(ctx) }()

	conn, err := new(client.Dialer).Dial(ctx, srv.Addr("data").String())
	if err != nil {
		log.Panic(err)
	}
	defer conn.Close()
	_, err = conn.Request(ctx, &kmsg.OffsetCommitRequest{
		Version: 8, Group: "billing", Generation: -1,
		Topics: []kmsg.OffsetCommitRequestTopic{
			{Topic: "orders", Partitions: []kmsg.OffsetCommitRequestTopicPartition{{Offset: 42}}},
		},
	})
	if err != nil {
		log.Panic(err)
	}
	for committed := range coordinator.Committed() {
		fmt.Printf("%+v\n", committed)
	}
	// Output: {Group:billing Topic:orders Partition:0 Offset:42}
}
