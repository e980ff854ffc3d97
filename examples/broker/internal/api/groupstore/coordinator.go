// Package groupstore runs the library's group coordinator on the partitions of the offsets topic
// that this broker leads.
package groupstore

import (
	"cmp"
	"log/slog"

	"github.com/sluice/sluice/examples/broker/internal/cluster/metadata"
	"github.com/sluice/sluice/examples/broker/internal/replica"
	"github.com/sluice/sluice/handlers/groups"
)

// NewCoordinator must be called before the replicas are first given an image, and the coordinator's
// routes may run only after that. Close it before the replicas.
func NewCoordinator(replicas *replica.Manager, logger *slog.Logger, limits groups.Limits) (*groups.Coordinator, error) {
	coordinator, err := groups.New(groups.Options{
		Topics: topics(replicas.Image), Logger: logger, Limits: limits,
		Level:    func() int { return cmp.Or(replicas.Image(), new(metadata.Image)).Level() }, // ApiVersions does not wait for an image
		Settings: func(id string) map[string]string { return replicas.Image().GroupConfigs(id) },
	})
	if err != nil {
		return nil, err
	}
	led := map[int32]*partitionJournal{}
	replicas.OnLeadership(groups.OffsetsTopic, func(p *replica.Partition, index, leaderEpoch int32, leading bool) {
		if !leading {
			delete(led, index)
			coordinator.Resign(index)
			return
		}
		if old := led[index]; old != nil && old.partition == p && old.leaderEpoch == leaderEpoch {
			return
		}
		led[index] = &partitionJournal{partition: p, leaderEpoch: leaderEpoch, logger: logger}
		coordinator.Lead(index, len(replicas.Image().Topic(groups.OffsetsTopic).Partitions), led[index])
	})
	return coordinator, nil
}

type topics func() *metadata.Image

func (image topics) Named(name string) (id [16]byte, partitions int) {
	if t := image().Topic(name); t != nil {
		return t.ID, len(t.Partitions)
	}
	return id, 0
}

func (image topics) NameOf(id [16]byte) (name string, known bool) {
	if t := image().TopicByID(id); t != nil {
		return t.Name, true
	}
	return "", false
}

func (image topics) Names() (names []string) {
	for t := range image().Topics() {
		names = append(names, t.Name)
	}
	return names
}

func (image topics) Revision() int64 { return image().Version }
