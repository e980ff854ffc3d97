package recordapi

import (
	"context"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/sluice/sluice/examples/broker/internal/commitlog"
	"github.com/sluice/sluice/examples/broker/internal/reject"
	"github.com/sluice/sluice/examples/broker/internal/replica"
	"github.com/sluice/sluice/handlers"
	"github.com/sluice/sluice/protocol/records"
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

	errUnsettled         = reject.With(kerr.OffsetNotAvailable, "the new leader's high watermark may still trail the old one's")
	errUnsettledBeforeV5 = reject.With(kerr.LeaderNotAvailable, "the new leader's high watermark may still trail the old one's")
)

// listOffsets finds the ends of each partition's committed records, or the first at a time.
// There are no transactions, so both isolation levels see the same end.
func (s *server) listOffsets(_ context.Context, _ *handlers.Call, req *kmsg.ListOffsetsRequest, resp *kmsg.ListOffsetsResponse) error {
	if err := checkEntries(req.Topics, func(t *kmsg.ListOffsetsRequestTopic) int { return len(t.Partitions) }); err != nil {
		return err
	}
	budget, seen := requestBudget, partitionSet{}
	for _, asked := range req.Topics {
		topic := s.replicas.Topic(asked.Topic)
		answers := make([]kmsg.ListOffsetsResponseTopicPartition, len(asked.Partitions))
		for i, p := range asked.Partitions {
			match := commitlog.NoMatch
			partition, standing, err := seen.claim(topic, p.Partition, p.CurrentLeaderEpoch)
			if err == nil {
				match, err = offsetAt(partition.Log(), standing, p.Timestamp, req.Version, &budget)
			}
			answers[i] = kmsg.ListOffsetsResponseTopicPartition{
				Partition: p.Partition, ErrorCode: s.errorCode(err),
				Offset: match.Offset, Timestamp: match.Timestamp, LeaderEpoch: match.LeaderEpoch,
			}
		}
		resp.Topics = append(resp.Topics, kmsg.ListOffsetsResponseTopic{Topic: asked.Topic, Partitions: answers})
	}
	return nil
}

func offsetAt(log *commitlog.Log, standing replica.Standing, timestamp int64, version int16, budget *records.Budget) (commitlog.Match, error) {
	if first, known := firstVersionToAsk[timestamp]; timestamp < 0 && (!known || version < first) {
		return commitlog.NoMatch, errUnknownQuestion
	}
	switch timestamp {
	case latest:
		end := commitlog.Match{Offset: standing.HighWatermark, Timestamp: records.NoTimestamp, LeaderEpoch: standing.LeaderEpoch}
		return ifSettled(end, standing, version)
	case earliest, earliestLocal:
		start := commitlog.Match{Offset: log.Bounds().Start, Timestamp: records.NoTimestamp}
		if start.LeaderEpoch = log.EpochAt(start.Offset); start.LeaderEpoch == commitlog.NoEpoch {
			start.LeaderEpoch = standing.LeaderEpoch
		}
		return start, nil
	case latestTiered, earliestPendingUpload: // nothing is in remote storage
		return commitlog.NoMatch, nil
	}
	if budget.Exhausted() {
		return commitlog.NoMatch, errSearchedEnough
	}
	if timestamp == largestTimestamp {
		largest, err := log.MaxTimestamp(standing.HighWatermark, budget)
		if err != nil {
			return commitlog.NoMatch, err
		}
		timestamp = max(largest, 0)
	}
	match, err := log.FirstAtOrAfter(timestamp, budget)
	if match.Offset >= standing.HighWatermark {
		return ifSettled(commitlog.NoMatch, standing, version)
	}
	return match, err
}

// ifSettled withholds an answer that could make offsets seem to go back after an election (KIP-207).
func ifSettled(match commitlog.Match, standing replica.Standing, version int16) (commitlog.Match, error) {
	switch {
	case standing.Settled:
		return match, nil
	case version < 5:
		return commitlog.NoMatch, errUnsettledBeforeV5
	}
	return commitlog.NoMatch, errUnsettled
}
