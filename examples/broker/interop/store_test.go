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
	eachClient(t, false, func(t *testing.T, c client) {
		store := new(logs.Memory)
		open := func() *session {
			kafka, err := logs.Open(t.Context(), store, logs.Options{})
			require.NoError(t, err)
			t.Cleanup(func() { _ = kafka.Close(context.WithoutCancel(t.Context())) }) // the first has been fenced
			return c.at(t, planestest.Start(t, handlers.NewMux(kafka.Routes()...)).Bootstrap())
		}
		first := open()
		first.create()
		first.roundTrip(c.codecs...)

		second := open()
		second.sent = first.sent
		second.roundTrip("none") // and sees none of the earlier records
	})
}

func TestASink(t *testing.T) {
	eachClient(t, false, func(t *testing.T, c client) {
		var mu sync.Mutex
		var got []string
		codecs := map[string]bool{}
		var options []logs.SinkOption
		if c.name == "kafka-go" {
			options = append(options, logs.SinkTopics(c.name))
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
		}, options...)...)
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
		for _, codec := range c.codecs {
			sent = append(sent, s.produce(codec)...)
		}
		mu.Lock()
		defer mu.Unlock()
		assert.ElementsMatch(t, sent, got)
		for _, codec := range c.codecs {
			assert.Contains(t, codecs, codec, "the client took the server to be too old for it")
		}
	})
}

func TestPostgreSQL(t *testing.T) {
	t.Parallel()
	db := pgtest.Start(t)
	addr := serve(t, "postgres", "--listen", "127.0.0.1:0", "--database", db.URL)
	inParallel(t, false, func(t *testing.T, c client) {
		if c.name != "java" && c.name != "kcat" {
			t.Skip("the store in memory has the same routes")
		}
		s := c.at(t, addr)
		s.create()
		s.roundTrip(c.codecs...)
	})
}
