package transactions

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"time"

	"github.com/sluice/sluice/handlers/logs/recordapi"
)

// Options are what a [Coordinator] needs. Only Cluster is required.
type Options struct {
	Cluster Cluster
	Limits

	// Logger is told of journals that cannot be loaded, markers that do not land and limits that are reached. By
	// default nothing is logged.
	Logger *slog.Logger

	// Enabled is for a cluster that is upgraded a node at a time. It reports whether every node has transactions,
	// and until then no producer is given a transactional id. It must not block. By default they all have.
	Enabled func() bool
}

// A Cluster is the partitions that transactions write to. Its methods are called concurrently.
type Cluster interface {
	// Partitions returns how many a topic has, which is zero if it does not exist. For the groups' offsets topic
	// it is the number of their shards. It must not block.
	Partitions(topic string) int

	// NewProducerID returns an id that no producer has had. It must not block: if it has none at hand it sends for
	// more, and is soon called again.
	NewProducerID() (id int64, ok bool)

	// WriteMarkers makes one attempt to have each partition's leader do [recordapi.WriteMarkers], and returns
	// an error code for each. It may block until its context ends, and must not change the partitions.
	WriteMarkers(ctx context.Context, m recordapi.Marker, partitions []recordapi.TopicPartition) []int16
}

// Limits bound a coordinator's transactions. A zero field takes its default.
type Limits struct {
	// MaxTimeout is the longest that a producer may ask to keep a transaction open. The default is 15 minutes.
	MaxTimeout time.Duration

	// Expiration is how long an unused transactional id is kept, and ExpirationCheck how often that is checked.
	// They default to 7 days and an hour.
	Expiration, ExpirationCheck time.Duration

	// MaxBytes bounds the estimated memory of all transactional ids. The default is 256 MiB.
	MaxBytes int64
}

func (o Options) resolved() (Options, error) {
	o.Logger = cmp.Or(o.Logger, slog.New(slog.DiscardHandler))
	if o.Enabled == nil {
		o.Enabled = func() bool { return true }
	}
	o.MaxTimeout = cmp.Or(o.MaxTimeout, 15*time.Minute)
	o.Expiration = cmp.Or(o.Expiration, 7*24*time.Hour)
	o.ExpirationCheck = cmp.Or(o.ExpirationCheck, time.Hour)
	o.MaxBytes = cmp.Or(o.MaxBytes, 256<<20)
	switch {
	case o.Cluster == nil:
		return o, errors.New("transactions: Options.Cluster is required")
	case o.MaxTimeout < 0 || o.Expiration < 0 || o.ExpirationCheck < 0 || o.MaxBytes < 0:
		return o, errors.New("transactions: MaxTimeout, Expiration, ExpirationCheck and MaxBytes may not be negative")
	}
	return o, nil
}
