package replica

import (
	"cmp"
	"errors"
	"fmt"
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/sluice/sluice/examples/broker/internal/storage/commitlog"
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
	p.setHighWatermark(min(max(p.highWatermark, answer.HighWatermark), p.log.Bounds().End))
	start := min(answer.LogStartOffset, p.highWatermark)
	p.flushInTime()
	if p.hasConsumers {
		defer p.m.Committed.Notify(p)
	}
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
	p.setHighWatermark(start)
	return nil
}

// cutBack truncates to where an epoch ends in both logs. If this log lacks that epoch, the next
// fetch names an earlier one, and the leader answers again (KIP-279).
func (p *Partition) cutBack(leaders commitlog.EpochEnd) (err error) {
	before := p.log.Tip()
	cut := min(leaders.End, p.log.EndOfEpoch(leaders.Epoch).End)
	if cut >= before.End {
		return fmt.Errorf("the leader says that the logs part after epoch %d, which ends at %d, but nothing follows that", leaders.Epoch, leaders.End)
	}
	uncommitted, err := p.mayCut(cut)
	if err != nil {
		return err
	}
	var kept string
	if !uncommitted {
		if kept, err = p.log.SetAside(cut); err != nil {
			return err
		}
	}
	if err := p.log.Truncate(cut); err != nil {
		return err
	}
	after := p.log.Tip()
	p.mu.Lock()
	lost := max(p.highWatermark-after.End, 0)
	p.setHighWatermark(p.highWatermark - lost)
	p.mu.Unlock()
	logger := p.m.opts.Logger.With("partition", p.String(), "from", before.End, "to", after.End, "aside", kept)
	if lost > 0 { // as after an unclean election
		logger.Warn("truncated committed records to match the leader", "committed", lost)
	} else {
		logger.Info("truncated to match the leader")
	}
	if after.Epoch < before.Epoch { // a power cut must not bring back an epoch with which this log would seem the fullest
		return p.log.Sync()
	}
	return nil
}

// mayCut refuses to give up committed records, and tells the controller. It also reports whether what
// follows the offset is sure to be uncommitted, as it is for a replica that is in sync with the leader.
func (p *Partition) mayCut(offset int64) (uncommitted bool, _ error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	self := p.m.opts.NodeID
	switch {
	case slices.Contains(p.state.Unheard, self): // the copies will be compared again once this broker is unfenced
		return false, errOvertaken
	case p.state.ComparesCopies() && offset < p.vouched():
		p.objects = true
		p.m.reports.add(p)
		return false, fmt.Errorf("keeping the committed records from %d to %d, which broker %d leads without", offset, p.vouched(), p.state.Leader)
	}
	return slices.Contains(p.state.ISR, self) && offset >= p.highWatermark, nil
}
