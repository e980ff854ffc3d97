package replica

import (
	"errors"
	"fmt"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/sluice/sluice/examples/broker/internal/batch"
	"github.com/sluice/sluice/examples/broker/internal/commitlog"
)

var errOvertaken = errors.New("the partition has changed since the fetch was sent")

// needsSync reports whether flush.messages forbids acknowledging the log as it stands.
func (p *Partition) needsSync() bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.log.Bounds().End-p.log.Synced() >= p.config.FlushMessages
}

// nextFetch asks the leader of an epoch for what follows the log, and so acknowledges all of it.
func (p *Partition) nextFetch(leaderEpoch int32) kmsg.FetchRequestTopicPartition {
	tip := p.log.Tip()
	return kmsg.FetchRequestTopicPartition{
		Partition: p.index, CurrentLeaderEpoch: leaderEpoch, FetchOffset: tip.End, LastFetchedEpoch: tip.Epoch,
		LogStartOffset: p.log.Bounds().Start, PartitionMaxBytes: partitionFetchBytes, HighWatermark: p.HighWatermark(),
	}
}

// absorb acts on the leader's answer to a fetch.
func (p *Partition) absorb(asked *kmsg.FetchRequestTopicPartition, answer *kmsg.FetchResponseTopicPartition) error {
	if err := kerr.ErrorForCode(answer.ErrorCode); err != nil {
		return err
	}
	p.writeMu.Lock()
	defer p.writeMu.Unlock()
	p.mu.Lock()
	following := p.state.LeaderEpoch == asked.CurrentLeaderEpoch && p.state.Leader != noLeader && p.lead == nil
	p.mu.Unlock()
	if !following || p.log.Bounds().End != asked.FetchOffset {
		return errOvertaken
	}
	if d := answer.DivergingEpoch; d.EndOffset >= 0 {
		return p.cutBack(commitlog.EpochEnd{Epoch: d.Epoch, End: d.EndOffset})
	}
	err := p.replicate(answer.RecordBatches, asked.CurrentLeaderEpoch)
	p.mu.Lock()
	defer p.mu.Unlock()
	p.highWatermark = max(p.highWatermark, min(answer.HighWatermark, p.log.Bounds().End))
	return err
}

// replicate appends the whole batches in records. The last may have been cut short.
func (p *Partition) replicate(records batch.Batch, leaderEpoch int32) error {
	for len(records) >= batch.HeaderSize && records.Size() <= int64(len(records)) {
		// A deposed leader can rewrite its file while a reply is still being sent from it.
		if records.Size() < batch.HeaderSize || records.LeaderEpoch() > leaderEpoch {
			return fmt.Errorf("the leader of epoch %d sent a batch of %d bytes from epoch %d", leaderEpoch, records.Size(), records.LeaderEpoch())
		}
		if err := p.log.Replicate(records[:records.Size()]); err != nil {
			return err
		}
		records = records[records.Size():]
	}
	return nil
}

// cutBack truncates to where an epoch ends in both logs. If this log lacks that epoch, the next
// fetch names an earlier one, and the leader answers again (KIP-279).
func (p *Partition) cutBack(leaders commitlog.EpochEnd) error {
	before := p.log.Bounds().End
	if err := p.log.Truncate(min(leaders.End, p.log.EndOfEpoch(leaders.Epoch).End)); err != nil {
		return err
	}
	end := p.log.Bounds().End
	if end == before {
		return fmt.Errorf("the leader says that the logs part after epoch %d, which ends at %d, but nothing follows that", leaders.Epoch, leaders.End)
	}
	p.mu.Lock()
	lost := max(p.highWatermark-end, 0)
	p.highWatermark -= lost
	p.mu.Unlock()
	if lost > 0 { // as after an unclean election
		p.m.opts.Logger.Warn("truncated committed records to match the leader", "partition", p.String(), "from", before, "to", end, "committed", lost)
	} else {
		p.m.opts.Logger.Info("truncated to match the leader", "partition", p.String(), "from", before, "to", end)
	}
	return nil
}
