package recordapi

import (
	"context"
	"time"

	"github.com/sluice/sluice/examples/broker/internal/api/journals"
	"github.com/sluice/sluice/examples/broker/internal/replica"
	"github.com/sluice/sluice/examples/broker/internal/storage/commitlog"
	"github.com/sluice/sluice/handlers"
	"github.com/sluice/sluice/handlers/logs/producers"
	rules "github.com/sluice/sluice/handlers/logs/recordapi"
	"github.com/sluice/sluice/protocol"
	"github.com/sluice/sluice/protocol/records"
)

// backend, topic and partition give the replicas the library's interfaces.
type (
	backend   struct{ *replica.Manager }
	topic     struct{ replica.Topic }
	partition struct{ *replica.Partition }
)

func (b backend) Topic(name string) (rules.Topic, error) { return topic{b.Manager.Topic(name)}, nil }

func (b backend) TopicByID(id [16]byte) (rules.Topic, error) {
	return topic{b.Manager.TopicByID(id)}, nil
}

func (b backend) Await(ctx context.Context, c *handlers.Call, partitions []rules.Partition, timeout time.Duration,
	try rules.Attempt,
) error {
	return b.Committed.Await(ctx, c, replicasOf(partitions), timeout, try)
}

func replicasOf(partitions []rules.Partition) []*replica.Partition {
	replicas := make([]*replica.Partition, len(partitions))
	for i, p := range partitions {
		replicas[i] = p.(partition).Partition
	}
	return replicas
}

func (t topic) Internal() bool { return journals.IsInternal(t.Name()) }

func (t topic) Partition(index int32) (rules.Partition, error) {
	p, err := t.Topic.Partition(index)
	return partition{p}, err
}

func (p partition) Bounds() (start, end int64) {
	bounds := p.Log().Bounds()
	return bounds.Start, bounds.End
}

func (p partition) Watchers() *rules.Watchers { return &p.ConsumerSessions }

func (p partition) Append(b records.Batch, allReplicas bool, v *producers.Verified) (int64, rules.Pending, error) {
	w, err := p.AppendVerified(b, allReplicas, v)
	if err != nil {
		return 0, nil, err
	}
	return w.BaseOffset, w.Done, nil
}

func (p partition) AppendMarker(m rules.Marker) (rules.Pending, error) {
	w, err := p.Partition.AppendMarker(m)
	return w.Done, err
}

func (p partition) Aborted(from, below int64) producers.Aborted { return p.Log().Aborted(from, below) }

func (p partition) Producers() []producers.Description { return p.Log().Producers() }

func (p partition) Read(q rules.Query) (rules.Slice, error) {
	var found commitlog.Slice
	var err error
	if q.Below == rules.Uncommitted {
		found, err = p.Log().Read(q.Offset, q.MaxBytes, q.AtLeastOne)
	} else {
		found, err = p.Log().ReadBelow(q.Below, q.Offset, q.MaxBytes, q.AtLeastOne)
	}
	slice := rules.Slice{Start: found.Bounds.Start, More: found.More}
	if found.Length > 0 {
		slice.FileRegion = protocol.FileRegion{
			File: found.File, Offset: found.Position, Length: found.Length, Release: found.Release,
		}
	}
	return slice, err
}

func (p partition) DeleteBefore(offset int64, leaderEpoch int32, lowWatermark *int64) (rules.Pending, error) {
	deletion, err := p.Partition.DeleteBefore(offset, leaderEpoch)
	return func() (done bool, err error) {
		done, *lowWatermark, err = deletion.Done()
		return done, err
	}, err
}

func (p partition) EpochAt(offset int64) int32 { return p.Log().EpochAt(offset) }

func (p partition) EndOfEpoch(epoch int32) rules.EpochEnd { return p.Log().EndOfEpoch(epoch) }

func (p partition) FirstAtOrAfter(_ context.Context, timestamp int64, budget *records.Budget) (rules.Match, error) {
	return p.Log().FirstAtOrAfter(timestamp, budget)
}

func (p partition) MaxTimestamp(_ context.Context, below int64, budget *records.Budget) (int64, error) {
	return p.Log().MaxTimestamp(below, budget)
}
