package transactions

import (
	"context"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/sluice/sluice/handlers/internal/shards"
	"github.com/sluice/sluice/handlers/journal"
	"github.com/sluice/sluice/handlers/transactions/internal/txn"
)

const (
	// maxParked is how long after a decision its id's requests wait for the markers. Later ones are refused at once,
	// so that a partition with no leader does not hold up the requests that share a connection with them.
	maxParked = time.Second

	// markerTimeout bounds one attempt to write a transaction's markers.
	markerTimeout = 10 * time.Second

	// A step that fails is taken again after a wait that doubles between these.
	minRetryWait, maxRetryWait = 5 * time.Millisecond, 500 * time.Millisecond
)

// A machine is a shard's state, and its [txn.Owner].
type machine struct {
	*txn.Shard
	c    *Coordinator
	host *shards.Shard[*machine]

	// finishing has a context for each id whose markers are being written. Requests wait until it ends.
	finishing map[string]context.Context
}

func (m *machine) Store(records []journal.Record) *kerr.Error { return m.host.Store(records) }

func (m *machine) Finish(e txn.Ending) {
	e.Marker.CoordinatorEpoch = m.host.Epoch
	parked, release := context.WithTimeout(context.Background(), maxParked)
	m.finishing[e.ID] = parked
	m.host.Go(func(ctx context.Context) {
		defer release()
		for _, step := range []func(context.Context, *txn.Ending) bool{m.awaitDecision, m.writeMarkers, m.complete} {
			for wait := minRetryWait; !step(ctx, &e); wait = min(2*wait, maxRetryWait) {
				if !pause(ctx, wait) {
					return // the shard's next leader starts again
				}
			}
		}
	})
}

// awaitDecision keeps a marker from landing for a decision that a failover could undo.
func (m *machine) awaitDecision(ctx context.Context, _ *txn.Ending) (done bool) {
	decided, err := m.host.Run(func(*machine, time.Time) *kerr.Error { return nil })
	return err == nil && decided.Wait(ctx) == nil
}

// writeMarkers leaves in e the partitions that still need one.
func (m *machine) writeMarkers(ctx context.Context, e *txn.Ending) (done bool) {
	ctx, cancel := context.WithTimeout(ctx, markerTimeout)
	defer cancel()
	cluster := m.c.opts.Cluster
	var left []txn.Partition
	for i, code := range cluster.WriteMarkers(ctx, e.Marker, e.Partitions) {
		p := e.Partitions[i]
		switch {
		case code == 0, !m.c.exists(p):
			continue
		case code == kerr.InvalidProducerEpoch.Code: // a marker with a later epoch has ended the transaction there
		default:
			left = append(left, p)
		}
		m.c.markerWarnings.Do(func() {
			m.c.opts.Logger.Warn("a transaction's marker was not written", "transactional_id", clip(e.ID),
				"topic", p.Topic, "partition", p.Partition, "error", kerr.ErrorForCode(code))
		})
	}
	e.Partitions = left
	return len(left) == 0
}

func (m *machine) complete(_ context.Context, e *txn.Ending) (done bool) {
	_, err := m.host.Run(func(m *machine, now time.Time) *kerr.Error {
		err := m.Complete(now, e.ID)
		if err == nil {
			delete(m.finishing, e.ID)
		}
		return err
	})
	return err == nil
}
