package logs

import (
	"context"

	"github.com/sluice/sluice/handlers/groups"
	"github.com/sluice/sluice/handlers/logs/recordapi"
	"github.com/sluice/sluice/handlers/transactions"
)

// coordination joins an endpoint's partitions and its two coordinators, each of which has one shard. It is both a
// [transactions.Cluster] and a [recordapi.Transactions].
type coordination struct{ e *Endpoint }

func (e *Endpoint) newCoordinators() (err error) {
	e.groups, err = groups.New(groups.Options{
		Topics: e.catalog, Limits: e.opts.Groups, Logger: e.opts.Logger, Settings: e.catalog.configsOfGroup,
		Verify: coordination{e}.Verify,
	})
	if err != nil {
		return err
	}
	e.transactions, err = transactions.New(transactions.Options{
		Cluster: coordination{e}, Limits: e.opts.Transactions, Logger: e.opts.Logger,
	})
	return err
}

func (e *Endpoint) closeCoordinators() {
	if e.transactions != nil {
		e.transactions.Close()
	}
	if e.groups != nil {
		e.groups.Close()
	}
}

func (c coordination) Partitions(topic string) int {
	if topic == groups.OffsetsTopic {
		return 1
	}
	_, partitions := c.e.catalog.Named(topic)
	return partitions
}

func (c coordination) NewProducerID() (int64, bool) {
	const idBits = 40 // for each process that opens the store
	return c.e.catalog.cluster.Opens<<idBits + c.e.producerIDs.Add(1), c.e.writer.life.Err() == nil
}

func (c coordination) WriteMarkers(ctx context.Context, m recordapi.Marker, to []recordapi.TopicPartition) []int16 {
	return recordapi.WriteMarkers(ctx, node{c.e, anyNode}.records(), m, to)
}

func (c coordination) Verify(ctx context.Context, v recordapi.Verification) []error {
	return c.e.transactions.Verify(ctx, v)
}

func (c coordination) MarkOffsets(ctx context.Context, partition int32, m recordapi.Marker) error {
	return c.e.groups.MarkOffsets(ctx, partition, m)
}
