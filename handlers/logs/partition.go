package logs

import (
	"context"
	"encoding/hex"
	"fmt"
	"sort"
	"sync"
	"sync/atomic"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/sluice/sluice/handlers/logs/internal/reject"
	"github.com/sluice/sluice/handlers/logs/producers"
	"github.com/sluice/sluice/handlers/logs/recordapi"
	"github.com/sluice/sluice/handlers/logs/topicconfig"
	"github.com/sluice/sluice/protocol/records"
)

var errNotLeader = reject.With(kerr.NotLeaderForPartition, "this node does not lead the partition")

// A partition is one log of records. Its high watermark is the log's durable offset.
type partition struct {
	log
	e        *Endpoint
	replicas []replica    // by node
	start    atomic.Int64 // as the last stored checkpoint has it
	watchers recordapi.Watchers

	mu          sync.Mutex
	config      *topicconfig.Config
	leader      int32
	epochStarts []int64 // the first offset of each leader epoch after epoch 0
	deleted     bool
	history     history // of all that has been accepted, stored or not
	uncovered   int     // the cost of reading what the last checkpoint does not cover
}

func logName(topicID [16]byte, index int) string {
	return fmt.Sprintf("%s-%d", hex.EncodeToString(topicID[:]), index)
}

func (e *Endpoint) newPartition(topicID [16]byte, index int) *partition {
	p := &partition{e: e, replicas: make([]replica, e.opts.Nodes)}
	p.name = logName(topicID, index)
	p.changed = func() {
		p.watchers.Notify() // first, so that a client whose call the change ends finds it in its session
		e.waiting.Notify(p)
	}
	for node := range p.replicas {
		p.replicas[node] = replica{p, int32(node)}
	}
	return p
}

// catchUp reads the batches that follow the checkpoint. It is for start-up.
func (p *partition) catchUp(ctx context.Context) error {
	for chunk, err := range p.e.writer.scan(ctx, p.name, p.history.End) {
		if err != nil {
			return err
		}
		for b := range records.Batches(chunk.Data) {
			if b.BaseOffset() == p.history.End && b.Intact() {
				p.note(b)
			}
		}
		if p.history.End != chunk.End {
			return errMissing(p.name, p.history.End)
		}
	}
	return nil
}

// note needs mu.
func (p *partition) note(b records.Batch) {
	p.history.add(b, p.config, p.durable.Load())
	before := p.uncovered
	p.uncovered += len(b) + chunkOverhead
	if before < checkpointBytes && p.uncovered >= checkpointBytes {
		p.e.checkpoints.request(p)
	}
}

// Bounds implements [recordapi.Partition].
func (p *partition) Bounds() (start, end int64) { return p.start.Load(), p.durable.Load() }

// Watchers implements [recordapi.Partition].
func (p *partition) Watchers() *recordapi.Watchers { return &p.watchers }

// CountConsumed implements [recordapi.Partition].
func (p *partition) CountConsumed(int64) {}

// EpochAt implements [recordapi.Partition].
func (p *partition) EpochAt(offset int64) int32 {
	p.mu.Lock()
	defer p.mu.Unlock()
	return int32(sort.Search(len(p.epochStarts), func(i int) bool { return p.epochStarts[i] > offset }))
}

// EndOfEpoch implements [recordapi.Partition].
func (p *partition) EndOfEpoch(epoch int32) recordapi.EpochEnd {
	p.mu.Lock()
	defer p.mu.Unlock()
	return recordapi.EpochEnd{Epoch: epoch, End: min(p.epochStarts[epoch], p.durable.Load())}
}

// reaches is done once mark, one of the partition's offsets, has risen to target.
func (p *partition) reaches(mark *atomic.Int64, target int64) (done bool, err error) {
	if mark.Load() >= target {
		return true, nil
	}
	if p.e.writer.life.Err() != nil {
		return true, errStopped
	}
	return false, nil
}

// A replica is a partition as one node serves it. All nodes share the one log.
type replica struct {
	*partition
	node int32
}

// anyNode writes to a partition whoever leads it.
const anyNode = -1

// checkLeader needs mu.
func (r *replica) checkLeader(epoch int32) error {
	if err := recordapi.CheckEpoch(epoch, int32(len(r.epochStarts))); err != nil {
		return err
	}
	switch {
	case r.e.writer.life.Err() != nil:
		return errStopped
	case r.deleted:
		return reject.ErrUnknownTopic
	case r.node != r.leader && r.node != anyNode:
		return errNotLeader
	}
	return nil
}

// Leading implements [recordapi.Partition].
func (r *replica) Leading(epoch int32) (recordapi.Standing, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	start, end := r.Bounds()
	return recordapi.Standing{
		LeaderEpoch: int32(len(r.epochStarts)), Config: r.config, Settled: true,
		HighWatermark: end, LastStable: max(r.history.LastStable(end), start),
	}, r.checkLeader(epoch)
}

// Aborted implements [recordapi.Partition].
func (p *partition) Aborted(from, below int64) producers.Aborted {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.history.Aborted.Between(from, below)
}

// Producers implements [recordapi.Partition].
func (p *partition) Producers() []producers.Description {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.history.Describe()
}

// DeleteBefore implements [recordapi.Partition].
func (r *replica) DeleteBefore(offset int64, leaderEpoch int32, lowWatermark *int64) (recordapi.Pending, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if err := r.checkLeader(leaderEpoch); err != nil {
		return nil, err
	}
	if offset > r.history.Start {
		r.history.raiseStart(offset)
		r.e.checkpoints.request(r.partition)
	}
	return func() (bool, error) {
		done, err := r.reaches(&r.start, offset)
		*lowWatermark = r.start.Load()
		return done, err
	}, nil
}
