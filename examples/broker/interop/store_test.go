package interop

import (
	"context"
	"fmt"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/sluice/sluice/handlers"
	"github.com/sluice/sluice/handlers/logs"
	"github.com/sluice/sluice/internal/pgtest"
	"github.com/sluice/sluice/planes/planestest"
	"github.com/sluice/sluice/protocol/records"
)

func TestTheMemoryStore(t *testing.T) {
	eachClient(t, clients, func(t *testing.T, c client) {
		store := new(logs.Memory)
		kafka, addr := serveStore(t, store)
		s := c.at(t, addr)
		s.create()
		s.roundTrip(c.someCodecs()...)
		s.requireCodecs(c.someCodecs(), func(partition int32) []byte { return readAll(t, kafka, s.topic, partition) })

		_, s.addr = serveStore(t, store)
		s.roundTrip("none") // and sees none of the earlier records
		if full {
			s.rebalance()
		}
	})
}

// serveStore fences any earlier server of the store.
func serveStore(t *testing.T, store logs.Store) (kafka *logs.Endpoint, addr string) {
	kafka, err := logs.Open(t.Context(), store, logs.Options{})
	require.NoError(t, err)
	t.Cleanup(func() { _ = kafka.Close(context.WithoutCancel(t.Context())) }) // which fails once it is fenced
	return kafka, planestest.Start(t, handlers.NewMux(kafka.Routes()...)).Bootstrap()
}

func readAll(t *testing.T, kafka *logs.Endpoint, topic string, partition int32) (run []byte) {
	for next := int64(0); ; {
		batches, err := kafka.Read(t.Context(), topic, partition, next)
		require.NoError(t, err)
		if len(batches) == 0 {
			return run
		}
		for _, b := range batches {
			run, next = append(run, b...), b.LastOffset()+1
		}
	}
}

func TestASink(t *testing.T) {
	eachClient(t, clients, func(t *testing.T, c client) {
		var mu sync.Mutex
		var got []string
		codecs := map[string]bool{}
		var opts logs.SinkOptions
		if c.name == "kafka-go" {
			opts.Topics = []string{c.name}
		}
		mux := handlers.NewMux(logs.Sink(func(_ context.Context, _ string, batch []records.Record) error {
			mu.Lock()
			defer mu.Unlock()
			for _, r := range batch {
				codec, _ := r.Headers.Get("codec")
				if r.Value == nil {
					r.Value = []byte("NULL")
				}
				got = append(got, fmt.Sprintf("%s:%s codec=%s", r.Key, r.Value, codec))
			}
			return nil
		}, opts)...)
		mux.Use(func(next handlers.Handler) handlers.Handler {
			return func(ctx context.Context, call *handlers.Call) error {
				if req, ok := call.Request().(*kmsg.ProduceRequest); ok {
					mu.Lock()
					codecs[records.Batch(req.Topics[0].Partitions[0].Records).Codec().String()] = true
					mu.Unlock()
				}
				return next(ctx, call)
			}
		})
		s := c.at(t, planestest.Start(t, mux).Bootstrap())
		var sent []string
		for _, codec := range c.someCodecs() {
			sent = append(sent, s.produce(codec)...)
		}
		mu.Lock()
		defer mu.Unlock()
		assert.ElementsMatch(t, sent, got)
		for _, codec := range c.someCodecs() {
			assert.Contains(t, codecs, codec, "the client took the server to be too old for it")
		}
	})
}

func TestPostgreSQL(t *testing.T) {
	t.Parallel()
	db := pgtest.Start(t)
	addr := serve(t, "postgres", "--listen", "127.0.0.1:0", "--database", db.URL)
	inParallel(t, named("java", "kcat"), func(t *testing.T, c client) {
		s := c.at(t, addr)
		s.create()
		s.roundTrip(c.someCodecs()...)
	})
}
