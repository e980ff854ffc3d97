package recordapi

import (
	"context"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/sluice/sluice/handlers"
	"github.com/sluice/sluice/handlers/logs/internal/reject"
	"github.com/sluice/sluice/handlers/logs/internal/requests"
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

const unsettled = "the new leader's high watermark may still trail the old one's"

var (
	errUnknownQuestion = reject.With(kerr.UnsupportedVersion, "this version gives the negative timestamp no meaning")
	// Clients of every version retry on this code.
	errSearchedEnough = reject.With(kerr.LeaderNotAvailable, "the request has used up its allowance for searching")

	errUnsettled         = reject.With(kerr.OffsetNotAvailable, unsettled)
	errUnsettledBeforeV5 = reject.With(kerr.LeaderNotAvailable, unsettled)
)

// listOffsets finds the ends of each partition's committed records, or the first at a time.
// With read_committed a log ends at its last stable offset.
func (s *server) listOffsets(ctx context.Context, c *handlers.Call,
	req *kmsg.ListOffsetsRequest, resp *kmsg.ListOffsetsResponse,
) error {
	_, err := requests.CountPartitions(req.Topics, func(t *kmsg.ListOffsetsRequestTopic) int {
		return len(t.Partitions)
	})
	if err != nil {
		return err
	}
	if !s.Remote || !searches(req) {
		s.findOffsets(ctx, req, resp)
		return nil
	}
	return handlers.Go(ctx, c, func(ctx context.Context) (struct{}, error) {
		s.findOffsets(ctx, req, resp)
		return struct{}{}, nil
	}, nil)
}

func searches(req *kmsg.ListOffsetsRequest) bool {
	for _, asked := range req.Topics {
		for _, part := range asked.Partitions {
			if part.Timestamp >= 0 || part.Timestamp == largestTimestamp {
				return true
			}
		}
	}
	return false
}

func (s *server) findOffsets(ctx context.Context, req *kmsg.ListOffsetsRequest, resp *kmsg.ListOffsetsResponse) {
	budget, seen := requests.Budget, partitionSet{}
	for _, asked := range req.Topics {
		topic := s.topicNamed(asked.Topic)
		answers := make([]kmsg.ListOffsetsResponseTopicPartition, len(asked.Partitions))
		for i, part := range asked.Partitions {
			match := NoMatch
			p, standing, err := seen.claim(topic, part.Partition, part.CurrentLeaderEpoch)
			if err == nil {
				match, err = offsetAt(ctx, p, standing, part.Timestamp, req, &budget)
			}
			answers[i] = kmsg.ListOffsetsResponseTopicPartition{
				Partition: part.Partition, ErrorCode: s.errorCode(err),
				Offset: match.Offset, Timestamp: match.Timestamp, LeaderEpoch: match.LeaderEpoch,
			}
		}
		resp.Topics = append(resp.Topics, kmsg.ListOffsetsResponseTopic{Topic: asked.Topic, Partitions: answers})
	}
}

func offsetAt(ctx context.Context, p Partition, standing Standing, timestamp int64, req *kmsg.ListOffsetsRequest,
	budget *records.Budget,
) (Match, error) {
	version, end := req.Version, standing.end(req.IsolationLevel)
	if first, known := firstVersionToAsk[timestamp]; timestamp < 0 && (!known || version < first) {
		return NoMatch, errUnknownQuestion
	}
	switch timestamp {
	case latest:
		match := Match{Offset: end, Timestamp: records.NoTimestamp, LeaderEpoch: standing.LeaderEpoch}
		return ifSettled(match, standing, version)
	case earliest, earliestLocal:
		start, _ := p.Bounds()
		epoch := p.EpochAt(start)
		if epoch == NoEpoch {
			epoch = standing.LeaderEpoch
		}
		return Match{Offset: start, Timestamp: records.NoTimestamp, LeaderEpoch: epoch}, nil
	case latestTiered, earliestPendingUpload: // nothing is in tiered storage
		return NoMatch, nil
	}
	if budget.Exhausted() {
		return NoMatch, errSearchedEnough
	}
	if timestamp == largestTimestamp {
		largest, err := p.MaxTimestamp(ctx, end, budget)
		if err != nil {
			return NoMatch, err
		}
		timestamp = max(largest, 0)
	}
	match, err := p.FirstAtOrAfter(ctx, timestamp, budget)
	if match.Offset >= end {
		return ifSettled(NoMatch, standing, version)
	}
	return match, err
}

// ifSettled withholds an answer that could make offsets seem to go back after an election (KIP-207).
func ifSettled(match Match, standing Standing, version int16) (Match, error) {
	switch {
	case standing.Settled:
		return match, nil
	case version < 5:
		return NoMatch, errUnsettledBeforeV5
	}
	return NoMatch, errUnsettled
}
