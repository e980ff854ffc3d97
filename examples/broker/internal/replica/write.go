package replica

import (
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/sluice/sluice/examples/broker/internal/reject"
	"github.com/sluice/sluice/handlers/logs/producers"
	"github.com/sluice/sluice/protocol/records"
)

var errShrunk = reject.With(kerr.NotEnoughReplicasAfterAppend, "the batch was written, and then the in-sync replicas fell below min.insync.replicas")

// A Write is a batch that the leader has appended, and what must happen before it is acknowledged.
type Write struct {
	Partition  *Partition
	BaseOffset int64

	end                   int64
	leaderEpoch           int32
	awaitsISR, awaitsDisk bool
}

// Append adds a validated batch to the leader's log. With allReplicas, as for acks=all, the write
// is done only once the whole ISR holds it. A repeated batch waits for its original.
func (p *Partition) Append(b records.Batch, allReplicas bool) (Write, error) {
	return p.AppendVerified(b, allReplicas, nil)
}

// AppendVerified is Append for a batch that may open a transaction. Verified may be nil.
func (p *Partition) AppendVerified(b records.Batch, allReplicas bool, verified *producers.Verified) (Write, error) {
	if b.Transactional() && !p.m.hasTransactions() {
		return Write{}, errNoTransactions
	}
	p.writeMu.Lock()
	defer p.writeMu.Unlock()
	epoch, err := p.admit(allReplicas)
	if err != nil {
		return Write{}, err
	}
	offset, err := p.log.AppendVerified(b, epoch, verified)
	if err != nil {
		return Write{}, err
	}
	p.meter.countProduced(b)
	return p.wrote(Write{BaseOffset: offset, end: b.LastOffset() + 1, leaderEpoch: epoch, awaitsISR: allReplicas}), nil
}

// wrote starts what a write must wait for. It needs writeMu.
func (p *Partition) wrote(w Write) Write {
	w.Partition = p
	p.mu.Lock()
	defer p.mu.Unlock()
	if w.awaitsDisk = w.end-p.log.Synced() >= p.config.FlushMessages; w.awaitsDisk {
		p.request(&p.flush)
	}
	p.flushInTime()
	if !p.advance(time.Now()) {
		p.m.Appended.Notify(p)
	}
	return w
}

func (p *Partition) admit(allReplicas bool) (leaderEpoch int32, err error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if err := p.checkLeader(AnyEpoch); err != nil {
		return 0, err
	}
	if allReplicas && p.belowMinISR() {
		return 0, reject.With(kerr.NotEnoughReplicas, "%d replicas are in sync and min.insync.replicas is %d", len(p.state.ISR), p.minISR())
	}
	p.lead.beforeAppend(p.log.Bounds().End, time.Now())
	return p.state.LeaderEpoch, nil
}

// flushedEnd is how much of its own log the leader may count as stored, given flush.messages. It starts
// the sync that is owed, as for records that were written before it led. It needs mu.
func (p *Partition) flushedEnd() int64 {
	end, synced := p.log.Bounds().End, p.log.Synced()
	if end-synced < p.config.FlushMessages {
		return end
	}
	if !p.flush.running {
		p.request(&p.flush)
	}
	return synced
}

// Done reports whether the write can be answered, and with what. [Manager.Committed] is told when
// that may have changed. After an error the batch may or may not survive.
func (w Write) Done() (bool, error) {
	if !w.awaitsISR && !w.awaitsDisk {
		return true, nil
	}
	p := w.Partition
	p.mu.Lock()
	defer p.mu.Unlock()
	switch {
	case p.lead == nil || p.state.LeaderEpoch != w.leaderEpoch: // other records may have these offsets by now
		return true, errNotLeader
	case w.awaitsDisk && p.log.Synced() < w.end:
		return p.flush.err != nil, p.flush.err
	case !w.awaitsISR || p.highWatermark >= w.end:
		return true, nil
	case p.belowMinISR():
		return true, errShrunk
	}
	return false, nil
}
