package replica

import (
	"cmp"
	"errors"
	"fmt"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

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
	outrun := answer.ErrorCode == kerr.OffsetOutOfRange.Code && answer.LogStartOffset > asked.FetchOffset
	if err := kerr.ErrorForCode(answer.ErrorCode); err != nil && !outrun {
		return err
	}
	p.writeMu.Lock()
	defer p.writeMu.Unlock()
	p.mu.Lock()
	following := p.state.LeaderEpoch == asked.CurrentLeaderEpoch && p.state.Leader != noLeader && p.lead == nil
	p.mu.Unlock()
	switch d := answer.DivergingEpoch; {
	case !following || p.log.Bounds().End != asked.FetchOffset:
		return errOvertaken
	case outrun:
		return p.restartAt(answer.LogStartOffset)
	case d.EndOffset >= 0:
		return p.cutBack(commitlog.EpochEnd{Epoch: d.Epoch, End: d.EndOffset})
	}
	var err error
	if len(answer.RecordBatches) > 0 {
		err = p.log.Replicate(answer.RecordBatches, asked.CurrentLeaderEpoch, answer.HighWatermark)
	}
	p.mu.Lock()
	p.highWatermark = min(max(p.highWatermark, answer.HighWatermark), p.log.Bounds().End)
	start := min(answer.LogStartOffset, p.highWatermark)
	p.mu.Unlock()
	return cmp.Or(err, p.log.DeleteBefore(start))
}

// restartAt gives up a log that ends before the leader's starts.
func (p *Partition) restartAt(start int64) error {
	p.m.opts.Logger.Info("restarting the log where the leader's starts", "partition", p.String(), "end_offset", p.log.Bounds().End, "start_offset", start)
	if err := p.log.RestartAt(start); err != nil {
		return err
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	p.highWatermark = start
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
