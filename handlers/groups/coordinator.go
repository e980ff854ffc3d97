// Package groups is Kafka's group coordinator: the classic and consumer protocols, committed offsets
// and the APIs that administer them. Groups are divided among shards, each of which is stored in a
// [journal.Journal] and led by one node at a time.
//
// Package logs runs a coordinator over any store. Use this package directly in a server that
// replicates its own logs.
package groups

import (
	"context"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/sluice/sluice/handlers"
	"github.com/sluice/sluice/handlers/groups/internal/consumer"
	"github.com/sluice/sluice/handlers/groups/internal/group"
	"github.com/sluice/sluice/handlers/internal/pattern"
	"github.com/sluice/sluice/handlers/internal/shards"
	"github.com/sluice/sluice/handlers/journal"
)

// A Coordinator answers for the shards that it leads. It is safe for concurrent use.
type Coordinator struct {
	opts     Options
	shards   *shards.Set[*group.Shard]
	consumer *consumer.Config
	matcher  pattern.Matcher
}

type (
	shard   = shards.Shard[*group.Shard]
	barrier = shards.Barrier[*group.Shard]
	outcome = shards.Outcome[*group.Shard]
)

// New returns a coordinator that leads no shard yet. It fails if an option is out of range.
func New(opts Options) (*Coordinator, error) {
	opts = opts.withDefaults()
	if err := opts.check(); err != nil {
		return nil, err
	}
	config := opts.config()
	c := &Coordinator{opts: opts, consumer: config.Consumer, matcher: pattern.NewMatcher()}
	c.shards = shards.NewSet(shards.Config[*group.Shard]{
		New:   func(s *shard, now time.Time) *group.Shard { return group.NewShard(config, s.Store, now) },
		Holds: "groups", Logger: opts.Logger, CommitTimeout: opts.CommitTimeout, TooLarge: kerr.InvalidCommitOffsetSize,
	})
	return c, nil
}

// Routes returns a route for every group API but FindCoordinator, for which there is [Find].
func (c *Coordinator) Routes() []handlers.Route {
	routes := []handlers.Route{
		handlers.Typed(0, 9, c.join),
		handlers.Typed(0, 5, c.sync),
		handlers.Typed(0, 4, c.heartbeat),
		handlers.Typed(0, 5, c.leave),
		handlers.Typed(2, 10, c.commit).Overlapping(),
		handlers.Typed(1, 10, c.fetch),
		handlers.Typed(0, 0, c.deleteOffsets),
		handlers.Typed(0, 5, c.list),
		handlers.Typed(0, 6, c.describe),
		handlers.Typed(0, 2, c.deleteGroups),
		handlers.Typed(0, 1, c.consumerHeartbeat).Features(c.groupVersion()),
		handlers.Typed(0, 1, c.describeConsumerGroups),
	}
	if c.opts.Verify != nil {
		routes = append(routes, handlers.Typed(0, 6, c.commitInTransaction))
	}
	return routes
}

// Close resigns every shard. Once it returns, no journal is being opened or appended to.
func (c *Coordinator) Close() { c.shards.Close() }

// Lead loads one of shardCount shards from its journal in the background, and then answers for its
// groups. It replaces any journal that the shard had. Every call must give the same shardCount.
//
// The channel, which need not be read, gets the result of the first attempt to load. After a failure
// the coordinator logs the cause and keeps trying.
func (c *Coordinator) Lead(index int32, shardCount int, j journal.Journal) <-chan error {
	return c.shards.Lead(index, shardCount, 0, j)
}

// Resign forgets a shard's groups, if it is led here. Their requests get NOT_COORDINATOR, parked ones too.
func (c *Coordinator) Resign(index int32) { c.shards.Resign(index) }

// withGroup runs f on the shard that holds a group, and returns what its answers must wait for.
func (c *Coordinator) withGroup(id string, f func(*group.Shard, time.Time) *kerr.Error) (barrier, *kerr.Error) {
	return c.shards.With(id, f)
}

// withNamedGroup is withGroup for the requests that refuse an empty id.
func (c *Coordinator) withNamedGroup(id string, f func(*group.Shard, time.Time) *kerr.Error) (barrier, *kerr.Error) {
	if id == "" {
		return barrier{}, kerr.InvalidGroupID
	}
	return c.withGroup(id, f)
}

// reply sends the response once every outcome has passed its barrier, or been refused.
func (c *Coordinator) reply(ctx context.Context, call *handlers.Call, outcomes ...outcome) error {
	return c.shards.Reply(ctx, call, outcomes...)
}
