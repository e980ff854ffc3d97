// Package journals makes a coordinator's journals of the partitions of an internal topic.
package journals

import (
	"log/slog"

	"github.com/sluice/sluice/examples/broker/internal/replica"
	"github.com/sluice/sluice/handlers/groups"
	"github.com/sluice/sluice/handlers/journal"
	"github.com/sluice/sluice/handlers/transactions"
)

// IsInternal reports whether a topic is a coordinator's, which clients may only read.
func IsInternal(topic string) bool {
	return topic == groups.OffsetsTopic || topic == transactions.StateTopic
}

// Follow calls lead for each partition of a topic that this broker begins to lead, and resign when it stops.
// It must be called before the replicas are first given an image.
func Follow(replicas *replica.Manager, topic string, logger *slog.Logger,
	lead func(index int32, count int, leaderEpoch int32, j journal.Journal), resign func(index int32),
) {
	led := map[int32]*partitionJournal{}
	replicas.OnLeadership(topic, func(p *replica.Partition, index, leaderEpoch int32, leading bool) {
		if !leading {
			delete(led, index)
			resign(index)
			return
		}
		if old := led[index]; old != nil && old.partition == p && old.leaderEpoch == leaderEpoch {
			return
		}
		led[index] = &partitionJournal{partition: p, leaderEpoch: leaderEpoch, logger: logger}
		lead(index, len(replicas.Image().Topic(topic).Partitions), leaderEpoch, led[index])
	})
}
