// Package groupapi runs package group's state machine on the partitions of the offsets topic that
// this broker leads, and answers the group requests from it.
package groupapi

import (
	"context"
	"log/slog"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/sluice/sluice/examples/broker/internal/group"
	"github.com/sluice/sluice/examples/broker/internal/metadata"
	"github.com/sluice/sluice/examples/broker/internal/replica"
	"github.com/sluice/sluice/handlers"
)

// Options are what a Coordinator needs.
type Options struct {
	// Groups needs no Topics, which come from Replicas.
	Groups   group.Config
	Replicas *replica.Manager
	Logger   *slog.Logger

	// CommitTimeout is how long an answer waits for the offsets topic's replicas.
	CommitTimeout time.Duration
}

// A Coordinator is safe for concurrent use.
type Coordinator struct {
	opts Options

	mu      sync.RWMutex
	shards  map[int32]*shard // nil once closed
	loaders sync.WaitGroup
}

// New must be called before the replicas are first given an image.
func New(opts Options) *Coordinator {
	opts.Groups.Topics = topics(opts.Replicas.Image)
	c := &Coordinator{opts: opts, shards: map[int32]*shard{}}
	opts.Replicas.OnLeadership(group.OffsetsTopic, c.leadershipChanged)
	return c
}

// Routes returns the routes for the data plane. None may run before the replicas have an image.
func (c *Coordinator) Routes() []handlers.Route {
	return []handlers.Route{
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
	}
}

// Close must come before the replicas' own.
func (c *Coordinator) Close() {
	c.mu.Lock()
	for _, s := range c.shards {
		s.close()
	}
	c.shards = nil
	c.mu.Unlock()
	c.loaders.Wait()
}

func (c *Coordinator) leadershipChanged(p *replica.Partition, index, leaderEpoch int32, leading bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if old := c.shards[index]; old != nil {
		if leading && old.partition == p && old.leaderEpoch == leaderEpoch {
			return
		}
		old.close()
		delete(c.shards, index)
	}
	if leading && c.shards != nil {
		ctx, cancel := context.WithCancel(context.Background())
		s := &shard{partition: p, leaderEpoch: leaderEpoch, logger: c.opts.Logger, stopLoading: cancel, unavailable: kerr.CoordinatorLoadInProgress}
		c.shards[index] = s
		c.loaders.Go(func() { s.load(ctx, c.opts.Groups) })
	}
}

// withGroup runs f on the shard that holds a group, and returns what its answers must wait for.
func (c *Coordinator) withGroup(id string, f func(*group.Shard, time.Time) *kerr.Error) (barrier, *kerr.Error) {
	s := c.shardOf(id)
	if s == nil {
		return barrier{}, kerr.NotCoordinator
	}
	return s.run(f)
}

// withNamedGroup is withGroup for the requests that refuse an empty id.
func (c *Coordinator) withNamedGroup(id string, f func(*group.Shard, time.Time) *kerr.Error) (barrier, *kerr.Error) {
	if id == "" {
		return barrier{}, kerr.InvalidGroupID
	}
	return c.withGroup(id, f)
}

func (c *Coordinator) shardOf(id string) *shard {
	t := c.opts.Replicas.Image().Topic(group.OffsetsTopic)
	if t == nil {
		return nil
	}
	c.mu.RLock()
	defer c.mu.RUnlock()
	return c.shards[group.PartitionFor(id, len(t.Partitions))]
}

func (c *Coordinator) allShards() []*shard {
	c.mu.RLock()
	defer c.mu.RUnlock()
	return slices.Collect(maps.Values(c.shards))
}

type topics func() *metadata.Image

func (image topics) Named(name string) (id [16]byte, partitions int) {
	if t := image().Topic(name); t != nil {
		return t.ID, len(t.Partitions)
	}
	return id, 0
}
