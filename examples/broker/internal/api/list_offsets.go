package api

import (
	"context"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/sluice/sluice/examples/broker/internal/batch"
	"github.com/sluice/sluice/examples/broker/internal/commitlog"
	"github.com/sluice/sluice/examples/broker/internal/reject"
	"github.com/sluice/sluice/handlers"
)

// Negative timestamps are questions.
const (
	latest                = -1
	earliest              = -2
	largestTimestamp      = -3 // KIP-734
	earliestLocal         = -4 // KIP-405
	latestTiered          = -5 // KIP-1005
	earliestPendingUpload = -6 // KIP-1023
)

var firstVersionToAsk = map[int64]int16{
	latest: 0, earliest: 0, largestTimestamp: 7, earliestLocal: 8, latestTiered: 9, earliestPendingUpload: 11,
}

var (
	errUnknownQuestion = reject.With(kerr.UnsupportedVersion, "this version gives the negative timestamp no meaning")
	// Clients of every version retry on this code.
	errSearchedEnough = reject.With(kerr.LeaderNotAvailable, "the request has used up its allowance for searching")
)

// listOffsets finds each partition's ends, or its first record at a time.
// There are no transactions, so both isolation levels see the same end.
func (b *Broker) listOffsets(_ context.Context, _ *handlers.Call, req *kmsg.ListOffsetsRequest, resp *kmsg.ListOffsetsResponse) error {
	if err := checkEntries(req.Topics, func(t *kmsg.ListOffsetsRequestTopic) int { return len(t.Partitions) }); err != nil {
		return err
	}
	budget, seen := requestBudget, logSet{}
	for _, asked := range req.Topics {
		found := b.topicNamed(asked.Topic)
		answers := make([]kmsg.ListOffsetsResponseTopicPartition, len(asked.Partitions))
		for i, p := range asked.Partitions {
			match := commitlog.NoMatch
			log, err := seen.claim(found, p.Partition, p.CurrentLeaderEpoch)
			if err == nil {
				match, err = offsetAt(log, p.Timestamp, req.Version, &budget)
			}
			answers[i] = kmsg.ListOffsetsResponseTopicPartition{
				Partition: p.Partition, ErrorCode: b.errorCode(err),
				Offset: match.Offset, Timestamp: match.Timestamp, LeaderEpoch: match.LeaderEpoch,
			}
		}
		resp.Topics = append(resp.Topics, kmsg.ListOffsetsResponseTopic{Topic: asked.Topic, Partitions: answers})
	}
	return nil
}

func offsetAt(log *commitlog.Log, timestamp int64, version int16, budget *batch.Budget) (commitlog.Match, error) {
	if first, known := firstVersionToAsk[timestamp]; timestamp < 0 && (!known || version < first) {
		return commitlog.NoMatch, errUnknownQuestion
	}
	switch timestamp {
	case latest:
		return commitlog.Match{Offset: log.Bounds().End, Timestamp: batch.NoTimestamp, LeaderEpoch: leaderEpoch}, nil
	case earliest, earliestLocal:
		return commitlog.Match{Offset: log.Bounds().Start, Timestamp: batch.NoTimestamp, LeaderEpoch: leaderEpoch}, nil
	case latestTiered, earliestPendingUpload: // nothing is in remote storage
		return commitlog.NoMatch, nil
	case largestTimestamp:
		timestamp = max(log.MaxTimestamp(), 0)
	}
	if budget.Exhausted() {
		return commitlog.NoMatch, errSearchedEnough
	}
	return log.FirstAtOrAfter(timestamp, budget)
}
