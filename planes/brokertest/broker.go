// Package brokertest runs a Kafka broker inside a test, for any client that can reach a loopback port.
//
//	broker := brokertest.Start(t)
//	broker.Seed("orders", 0, "one", "two")
//	broker.Fail(kmsg.Fetch, 1, kerr.NotLeaderForPartition)
//	runConsumer(broker.Bootstrap())
//
// It is package logs over a store in memory, so it has topics, idempotence, transactions and consumer
// groups, and writes no files. Brokers share nothing, and tests that use them can run in parallel. To test
// handlers of your own, use package planestest.
package brokertest

import (
	"cmp"
	"context"
	"log/slog"
	"net"
	"sync"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/sluice/sluice/handlers"
	"github.com/sluice/sluice/handlers/logs"
	"github.com/sluice/sluice/handlers/sasl"
	"github.com/sluice/sluice/planes"
)

// patience bounds every wait, so that a hung broker fails its test instead of the whole run.
const patience = 20 * time.Second

// A Broker is one node or several, and is stopped when its test ends. It is safe for concurrent use.
// A method that is given a bad argument calls t.Fatal, and so belongs on the test's goroutine.
type Broker struct {
	t        testing.TB
	endpoint *logs.Endpoint
	addrs    []*net.TCPAddr // by node
	faults   faults
	logins   *handlers.SASL // nil unless clients need rights
}

// Start starts a broker of one node, which creates a topic of one partition when a client asks for it.
func Start(t testing.TB) *Broker {
	t.Helper()
	return StartWith(t, logs.Options{})
}

// StartWith is Start with options, such as Nodes, Partitions and NoAutoCreate. Warnings go to the
// test's log unless there is a Logger. There are no fetch sessions unless FetchSessions asks for them, so
// that each Fetch names all the partitions that a fault should reach. Groups under the consumer protocol
// have heartbeats every 100 ms and are assigned at once, unless Groups says otherwise.
//
// With ACLs or an Authorizer, clients must log in by SASL PLAIN, as any user and with any password.
func StartWith(t testing.TB, opts logs.Options) *Broker {
	t.Helper()
	b := &Broker{t: t, faults: faults{counts: map[kmsg.Key]int{}}}
	if opts.FetchSessions == 0 {
		opts.FetchSessions = -1
	}
	consumer := &opts.Groups.Consumer
	consumer.Heartbeat.Default = cmp.Or(consumer.Heartbeat.Default, 100*time.Millisecond)
	consumer.Assignment.Default = cmp.Or(consumer.Assignment.Default, -1)
	if opts.Logger == nil {
		opts.Logger = slog.New(slog.NewTextHandler(t.Output(), &slog.HandlerOptions{Level: slog.LevelWarn}))
	}
	if opts.ACLs != nil || opts.Authorizer != nil {
		anyPassword := func(context.Context, string, string) bool { return true }
		b.logins = &handlers.SASL{Mechanisms: []handlers.Mechanism{sasl.Plain(anyPassword)}}
	}
	if opts.Advertised == nil {
		opts.Advertised = func(node int32, _ string) (string, int32) {
			return b.addrs[node].IP.String(), int32(b.addrs[node].Port)
		}
	}
	b.must("starting", func(ctx context.Context) (err error) {
		b.endpoint, err = logs.Open(ctx, new(logs.Memory), opts)
		return err
	})
	var serving sync.WaitGroup
	t.Cleanup(func() {
		b.stop("the log", b.endpoint.Close)
		serving.Wait()
	})
	servers := make([]*planes.Server, cmp.Or(opts.Nodes, 1))
	for node := range servers {
		servers[node] = b.listen(int32(node), opts.Logger)
	}
	for _, server := range servers { // only now, as each advertises them all
		serving.Go(func() { _ = server.Serve() }) // its error is Shutdown's too
	}
	return b
}

func (b *Broker) listen(node int32, logger *slog.Logger) (server *planes.Server) {
	b.t.Helper()
	mux := handlers.NewMux(b.endpoint.NodeRoutes(node)...)
	mux.Use(b.faults.inject)
	b.must("listening", func(context.Context) (err error) {
		server, err = planes.Listen(planes.Config{Logger: logger, Data: planes.Plane{
			Mux:       mux,
			Listeners: []planes.Listener{{Name: "test", Addr: "127.0.0.1:0", SASL: b.logins}},
			// One processor keeps a broker to a few descriptors, and a client that lingers does not hold up the test.
			Limits: planes.Limits{Processors: 1, CloseGrace: 100 * time.Millisecond},
		}})
		return err
	})
	b.t.Cleanup(func() { b.stop("a node", server.Shutdown) })
	b.addrs = append(b.addrs, server.Addr("test").(*net.TCPAddr))
	return server
}

func (b *Broker) stop(what string, stop func(context.Context) error) {
	ctx, cancel := context.WithTimeout(context.Background(), patience)
	defer cancel()
	if err := stop(ctx); err != nil {
		b.t.Errorf("brokertest: stopping %s: %v", what, err)
	}
}

// must does not use the test's context, so that it also works in a cleanup.
func (b *Broker) must(doing string, do func(context.Context) error) {
	b.t.Helper()
	ctx, cancel := context.WithTimeout(context.Background(), patience)
	defer cancel()
	if err := do(ctx); err != nil {
		b.t.Fatalf("brokertest: %s: %v", doing, err)
	}
}

// Bootstrap returns the address to give to a Kafka client, which is that of node 0.
func (b *Broker) Bootstrap() string { return b.addrs[0].String() }

// Addrs returns every node's address, in the order of their ids, which start at 0.
func (b *Broker) Addrs() []string {
	addrs := make([]string, len(b.addrs))
	for node, addr := range b.addrs {
		addrs[node] = addr.String()
	}
	return addrs
}
