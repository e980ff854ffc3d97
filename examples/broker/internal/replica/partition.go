package replica

import (
	"context"
	"fmt"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"github.com/sluice/sluice/examples/broker/internal/cluster/metadata"
	"github.com/sluice/sluice/examples/broker/internal/storage/commitlog"
	"github.com/sluice/sluice/examples/broker/internal/storage/datadir"
	"github.com/sluice/sluice/handlers/logs/recordapi"
	"github.com/sluice/sluice/handlers/logs/topicconfig"
)

// AnyEpoch is what a client sends to skip the check of the leader's epoch (KIP-320).
const AnyEpoch = recordapi.NoEpoch

const noLeader = -1

// A Partition is this broker's replica of one. It is safe for concurrent use.
type Partition struct {
	// These are notified along with [Manager.Committed] and [Manager.Appended].
	ConsumerSessions, FollowerSessions recordapi.Watchers

	m       *Manager
	topic   string
	topicID [16]byte
	index   int32
	name    datadir.LogName
	meter   *meter

	// One of these is set before the partition is shared.
	log    *commitlog.Log
	broken error
	saved  datadir.Watermark // as it was before the log was opened

	health health

	following atomic.Pointer[followed] // changed under Manager.applyMu
	onCommit  atomic.Pointer[func()]

	consumed        atomic.Int64 // bytes
	compactionRound int          // the first in which to try; only compactLogs uses it

	// These are guarded by Manager.applyMu.
	repair    repair
	announced bool // the topic's watchers were last told that this broker leads

	// writeMu is held to change the log and to change the leader epoch, so no write that was
	// allowed in one epoch lands in the next. It is taken before mu.
	writeMu sync.Mutex

	mu                sync.Mutex // never held across IO
	state             metadata.Partition
	config            *topicconfig.Config // the last that was valid; replaced, never changed
	configErr         error
	highWatermark     int64
	lead              *leadership // nil unless this broker leads
	objects           bool        // the leader has asked it to give up committed records
	hasConsumers      bool        // some have read from it as a follower
	retired           bool
	awaiting, unsaved bool               // it is in the Manager's set of that name
	flush, trim       chore              // sync the log; raise its start
	flushTimer        *time.Timer        // set while flush.ms is running out
	stopCompaction    context.CancelFunc // of the latest pass, if there has been one
}

func newPartition(m *Manager, t *hostedTopic, index int32) *Partition {
	return &Partition{
		m: m, topic: t.Name, topicID: t.ID, index: index, name: datadir.NameLog(t.ID, t.Name, index),
		health: health{keepBelow: keepAll}, meter: t.meter,
		state: metadata.Partition{Leader: noLeader, LeaderEpoch: -1, PartitionEpoch: -1},
		// Unless valid settings arrive, copy the leader's log as cautiously as any could ask.
		config: &topicconfig.Config{SegmentBytes: 1 << 30, SegmentMillis: 1 << 62, MinISR: 1 << 30, FlushMessages: 1},
	}
}

func (p *Partition) String() string { return fmt.Sprintf("%s-%d", p.topic, p.index) }

// Log is for reading only.
func (p *Partition) Log() *commitlog.Log { return p.log }

// HighWatermark is the offset below which this broker knows records to be committed.
func (p *Partition) HighWatermark() int64 {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.highWatermark
}

// A Standing is a leader's view of its partition at one moment.
type Standing = recordapi.Standing

// Leading fails unless this broker leads the partition in the given epoch, or in any for AnyEpoch.
func (p *Partition) Leading(epoch int32) (Standing, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.leading(epoch)
}

func (p *Partition) leading(epoch int32) (Standing, error) {
	if err := p.checkLeader(epoch); err != nil {
		return Standing{}, err
	}
	return p.standing(), nil
}

// standing needs mu.
func (p *Partition) standing() Standing {
	return Standing{
		LeaderEpoch: p.state.LeaderEpoch, Config: p.config, Following: p.lead == nil,
		HighWatermark: p.highWatermark, LastStable: p.log.LastStable(p.highWatermark),
		Settled: p.lead != nil && p.highWatermark >= p.lead.firstOffset,
	}
}

func (p *Partition) checkLeader(epoch int32) error {
	if err := recordapi.CheckEpoch(epoch, p.state.LeaderEpoch); err != nil {
		return err
	}
	if p.lead == nil {
		return errNotLeader
	}
	return p.configErr
}

// update takes the controller's word, and reports whether a new leader epoch has begun.
func (p *Partition) update(state metadata.Partition, config *topicconfig.Config, configErr error) (newEpoch bool) {
	p.mu.Lock()
	newEpoch = state.LeaderEpoch != p.state.LeaderEpoch || state.Leader != p.state.Leader // only Apply changes these
	p.mu.Unlock()
	if newEpoch {
		p.writeMu.Lock()
		defer p.writeMu.Unlock()
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	reconfigured := configErr == nil && config != p.config
	if configErr != nil && p.configErr == nil {
		p.notifyAll()
	}
	if p.configErr = configErr; reconfigured {
		p.config = config
		p.resetFlushTimer()
		if !config.Compact && p.stopCompaction != nil {
			p.stopCompaction()
		}
	}
	p.log.SetLimits(int32(p.config.SegmentBytes), p.config.SegmentMillis)
	switch {
	case newEpoch:
		p.state, p.lead, p.objects = state, nil, false
		if state.Leader == p.m.opts.NodeID {
			p.lead = newLeadership(p.log.Bounds().End)
			if state.Reset.LeaderEpoch == state.LeaderEpoch && state.Reset.From != (metadata.Mark{}) {
				p.m.complain("leading with the fullest copy, as none was known to be whole", slog.String("partition", p.String()))
			}
		}
	case state.PartitionEpoch > p.state.PartitionEpoch: // the answer to a proposal may have come first
		p.state = state
	case !reconfigured:
		return false
	}
	p.stateChanged()
	return newEpoch
}

// observe is update for a replica that has no log.
func (p *Partition) observe(state metadata.Partition) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.state = state
}

// stateChanged needs mu.
func (p *Partition) stateChanged() {
	if p.lead != nil {
		now := time.Now()
		p.lead.adopt(p.state, now)
		p.advance(now)
	}
	p.notifyAll()
}

// resign ends the partition's part in replication, before it is deleted or repaired.
func (p *Partition) resign() {
	p.writeMu.Lock()
	defer p.writeMu.Unlock()
	p.mu.Lock()
	defer p.mu.Unlock()
	p.state.Leader, p.lead, p.retired = noLeader, nil, true
	p.notifyAll()
}

func (p *Partition) notifyAll() {
	p.m.Appended.Notify(p)
	p.m.Committed.Notify(p)
}
