// Package groupstore runs the library's group coordinator on the partitions of the offsets topic
// that this broker leads.
package groupstore

import (
	"cmp"
	"context"
	"log/slog"

	"github.com/sluice/sluice/examples/broker/internal/api/journals"
	"github.com/sluice/sluice/examples/broker/internal/cluster/metadata"
	"github.com/sluice/sluice/examples/broker/internal/replica"
	"github.com/sluice/sluice/handlers/groups"
	"github.com/sluice/sluice/handlers/journal"
	"github.com/sluice/sluice/handlers/logs/recordapi"
)

// NewCoordinator must be called before the replicas are first given an image, and the coordinator's
// routes may run only after that. Close it before the replicas.
func NewCoordinator(replicas *replica.Manager, logger *slog.Logger, limits groups.Limits,
	verify func(context.Context, recordapi.Verification) []error,
) (*groups.Coordinator, error) {
	coordinator, err := groups.New(groups.Options{
		Topics: topics(replicas.Image), Logger: logger, Limits: limits, Verify: verify,
		Level:    func() int { return cmp.Or(replicas.Image(), new(metadata.Image)).Level() }, // ApiVersions does not wait for an image
		Settings: func(id string) map[string]string { return replicas.Image().GroupConfigs(id) },
	})
	if err != nil {
		return nil, err
	}
	journals.Follow(replicas, groups.OffsetsTopic, logger,
		func(index int32, count int, _ int32, j journal.Journal) { coordinator.Lead(index, count, j) }, coordinator.Resign)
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
