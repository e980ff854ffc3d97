package logs

import (
	"cmp"
	"context"
	"hash/maphash"
	"log/slog"
	"math"
	"sync"
	"sync/atomic"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
	"golang.org/x/sync/semaphore"
	"golang.org/x/time/rate"

	"github.com/sluice/sluice/handlers"
	"github.com/sluice/sluice/handlers/logs/internal/reject"
	"github.com/sluice/sluice/handlers/logs/internal/requests"
	"github.com/sluice/sluice/handlers/logs/producers"
	"github.com/sluice/sluice/handlers/logs/topicconfig"
	"github.com/sluice/sluice/protocol"
	"github.com/sluice/sluice/protocol/records"
)

// Sink returns the routes of a server that only takes records. It works with any producer that does
// not use transactions, at its defaults. Every topic exists, with one partition.
//
// Receive is given each batch's records, which have been validated and are on loan until it returns.
// Their offsets count from 0 in each batch. It runs off the workers and may block. Each connection's
// batches come one at a time and in order, and different connections' concurrently.
//
// The producer is answered once receive has returned. If that is with a [records.Error], or an error
// that wraps a *kerr.Error, the producer is shown it. After any other error, which is logged, it is
// told only to try again, and so it does after a panic, which closes its connection. While the process
// lives, an idempotent producer's batches are received in order, and none again once it has succeeded.
//
// A batch may have 1 MiB as it is sent, [records.MaxInflatedBytes] once decompressed, and 200,000 records.
func Sink(receive func(ctx context.Context, topic string, batch []records.Record) error, opts SinkOptions,
) []handlers.Route {
	s := newSink(receive, opts)
	return []handlers.Route{
		handlers.Typed(3, requests.FirstWithTopicIDs-1, s.produce),
		requests.InitProducerID(s.newProducerID, nil),
		handlers.Decoded(protocol.API{Key: int16(kmsg.Metadata), MaxVersion: 13}, s.describe),
		// librdkafka chooses its batch format and codecs by whether these two are offered.
		refusing(protocol.API{Key: int16(kmsg.Fetch), MinVersion: 4, MaxVersion: 12}, kerr.TopicAuthorizationFailed),
		refusing(protocol.API{Key: int16(kmsg.FindCoordinator), MaxVersion: 6}, kerr.GroupAuthorizationFailed),
	}
}

func refusing(api protocol.API, code *kerr.Error) handlers.Route {
	refusal := reject.With(code, "this server only takes records, and has no groups or transactions")
	return handlers.Decoded(api, func(_ context.Context, c *handlers.Call) error { return c.Refuse(refusal) })
}

// SinkOptions adjust a [Sink]. A zero field takes its default.
type SinkOptions struct {
	// Topics are the only ones that exist. By default every topic does, and a sink lists the first 1,000 that it
	// is asked about. That is too late for a client that looks only at the list, as kafka-go does by default.
	Topics []string

	// Advertised returns where the clients of a listener should connect. If it is nil, or a result is zero, they
	// are given the host or port that their connection arrived at.
	Advertised func(listener string) (host string, port int32)

	// Logger is told of the errors that producers are not shown, at most once a second. By default nothing is logged.
	Logger *slog.Logger
}

type sink struct {
	receive     func(context.Context, string, []records.Record) error
	advertised  func(listener string) (host string, port int32)
	logger      *slog.Logger
	failures    rate.Sometimes
	config      topicconfig.Config
	inflaters   inflaters
	memory      *semaphore.Weighted
	seed        maphash.Seed
	fixed       bool // topics does not change
	producerIDs atomic.Int64

	mu        sync.Mutex
	topics    map[string]bool
	producers producers.Table         // by a hash of the producer's id and the topic
	busy      map[int64]chan struct{} // those of them with a batch in hand
	end       int64                   // all topics share one run of offsets
}

func newSink(receive func(context.Context, string, []records.Record) error, opts SinkOptions) *sink {
	s := &sink{
		receive: receive, advertised: opts.Advertised, fixed: len(opts.Topics) > 0,
		logger: cmp.Or(opts.Logger, slog.New(slog.DiscardHandler)), failures: rate.Sometimes{Interval: time.Second},
		inflaters: newInflaters(), memory: semaphore.NewWeighted(sinkBytes), seed: maphash.MakeSeed(),
		busy: map[int64]chan struct{}{}, topics: map[string]bool{},
	}
	for _, name := range opts.Topics {
		s.topics[name] = true
	}
	s.producerIDs.Store(time.Now().UnixMicro()) // past those of an earlier process
	s.config, _ = topicconfig.Parse(nil, nil)   // the defaults are valid
	s.config.TimestampAfterMillis = math.MaxInt64
	return s
}
