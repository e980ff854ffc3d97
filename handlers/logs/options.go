package logs

import (
	"cmp"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"time"

	"github.com/sluice/sluice/handlers"
	"github.com/sluice/sluice/handlers/acl"
	"github.com/sluice/sluice/handlers/groups"
	"github.com/sluice/sluice/handlers/logs/producers"
	"github.com/sluice/sluice/handlers/logs/topicconfig"
	"github.com/sluice/sluice/handlers/transactions"
)

// Options adjust an [Endpoint]. A zero field takes its default.
type Options struct {
	// Partitions is how many a topic has if its creator does not say. The default is 1.
	Partitions int

	// TopicDefaults replaces Kafka's defaults for topic settings, such as "retention.ms", which is 7 days.
	TopicDefaults map[string]string

	// NoAutoCreate stops a client from creating a topic by asking about it.
	NoAutoCreate bool

	// Groups bounds the consumer groups.
	Groups groups.Limits

	// Transactions bounds the transactions and their ids.
	Transactions transactions.Limits

	// ACLs turns on Kafka's access control lists, which are kept in the store. They then hold for every
	// route of a Mux that has the endpoint's. By default every client may do anything.
	ACLs *acl.Policy

	// Authorizer decides in place of ACLs, by rules of your own.
	Authorizer acl.Authorizer

	// OtherAPIs is as in [acl.Options], for the routes that you add beside the endpoint's.
	OtherAPIs func(c *handlers.Call, rights acl.Rights) bool

	// FetchSessions is how many consumers of a node may have a fetch session at once. The others name
	// all their partitions in every fetch. The default is 1,000, and a negative number allows none.
	FetchSessions int

	// Advertised returns where the clients of a listener should connect to reach a node. If it is nil,
	// or a result is zero, they are given the host or port that their connection arrived at.
	Advertised func(node int32, listener string) (host string, port int32)

	// Nodes makes the endpoint appear as so many brokers, numbered from 0, to test how clients follow
	// leaders. Each needs a server with its [Endpoint.NodeRoutes], and Advertised. The default is 1.
	Nodes int

	// StoreTimeout ends the context of each call to the store. The default is 30 seconds.
	StoreTimeout time.Duration

	// MaxPendingBytes is how much may wait for the store before writes are refused. A server stops
	// reading before that, unless its budget is larger or requests time out. The default is 256 MiB.
	MaxPendingBytes int

	// CacheBytes is how much of what was last written is kept in memory, so that consumers who keep
	// up cost the store nothing. The default is 64 MiB.
	CacheBytes int

	// RetentionCheck is how often expired records and producers are looked for. The default is 5 minutes.
	RetentionCheck time.Duration

	// ProducerExpiration is how long a partition remembers an idempotent producer that has stopped
	// writing to it. It is Kafka's producer.id.expiration.ms, and the default is a day.
	ProducerExpiration time.Duration

	// Logger is told of the store's failures, and of topics that are created or deleted. By default
	// nothing is logged.
	Logger *slog.Logger
}

const maxNodes = 100

func (o Options) resolved() (Options, error) {
	o.Partitions = cmp.Or(o.Partitions, 1)
	o.Nodes = cmp.Or(o.Nodes, 1)
	o.StoreTimeout = cmp.Or(o.StoreTimeout, 30*time.Second)
	o.MaxPendingBytes = cmp.Or(o.MaxPendingBytes, 256<<20)
	o.CacheBytes = cmp.Or(o.CacheBytes, 64<<20)
	o.RetentionCheck = cmp.Or(o.RetentionCheck, 5*time.Minute)
	o.ProducerExpiration = cmp.Or(o.ProducerExpiration, producers.DefaultExpiration)
	o.Logger = cmp.Or(o.Logger, slog.New(slog.DiscardHandler))
	o.TopicDefaults = maps.Clone(o.TopicDefaults)
	if err := topicconfig.CheckPartitionCount(o.Partitions); err != nil {
		return o, fmt.Errorf("Options.Partitions: %w", err)
	}
	if err := topicconfig.Validate(o.TopicDefaults, nil); err != nil {
		return o, fmt.Errorf("Options.TopicDefaults: %w", err)
	}
	switch {
	case o.Nodes < 1 || o.Nodes > maxNodes:
		return o, fmt.Errorf("Options.Nodes must be from 1 to %d, not %d", maxNodes, o.Nodes)
	case o.Nodes > 1 && o.Advertised == nil:
		return o, errors.New("Options.Advertised must be set when there are several nodes")
	case o.ACLs != nil && o.Authorizer != nil:
		return o, errors.New("Options.ACLs and Options.Authorizer may not both be set")
	case o.ProducerExpiration < 0:
		return o, errors.New("Options.ProducerExpiration may not be negative")
	case o.StoreTimeout < 0 || o.RetentionCheck < 0 || o.MaxPendingBytes < 0 || o.CacheBytes < 0:
		return o, errors.New("Options.StoreTimeout, RetentionCheck, MaxPendingBytes and CacheBytes may not be negative")
	}
	return o, nil
}
