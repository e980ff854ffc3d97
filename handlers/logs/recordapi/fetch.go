package recordapi

import (
	"context"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/sluice/sluice/handlers"
	"github.com/sluice/sluice/handlers/logs/internal/requests"
)

const (
	maxFetchBytes = 55 << 20 // Kafka's fetch.max.bytes
	maxFetchWait  = time.Minute

	firstFetchWithStorageError = 6
	firstWithLastFetchedEpoch  = 12
)

// fetch sends records, waiting first if there are fewer than the client wants. A consumer sees only
// those below the high watermark or, with read_committed, below the last stable offset.
func (s *server) fetch(ctx context.Context, c *handlers.Call, req *kmsg.FetchRequest, resp *kmsg.FetchResponse) error {
	count, err := requests.CountPartitions(req.Topics, func(t *kmsg.FetchRequestTopic) int { return len(t.Partitions) })
	if err != nil {
		return err
	}
	follower, refusal := s.followerOf(c, req)
	resp.ErrorCode = s.errorCode(refusal)
	f := &fetchPlan{
		server: s, version: req.Version, follower: follower,
		sessions: s.consumerSessions, owner: owner{principal: c.Conn().Principal()},
		minBytes: int64(req.MinBytes), maxBytes: min(int64(req.MaxBytes), maxFetchBytes),
	}
	if follower != nil {
		c.SkipQuota()
		f.sessions = s.followerSessions
		f.owner.brokerID, f.owner.brokerEpoch = follower.state.ID, follower.state.Epoch
	} else {
		f.isolation = req.IsolationLevel
		if s.Racks != nil {
			f.rack = req.Rack
		}
	}
	isFull := req.SessionEpoch == openingEpoch || req.SessionEpoch == sessionlessEpoch
	if isFull || refusal != nil {
		return f.serveFull(ctx, c, req, resp, count, refusal)
	}
	return f.serveIncremental(ctx, c, req, resp)
}

// A fetchPlan is what full and incremental fetches have in common.
type fetchPlan struct {
	*server
	version            int16
	isolation          int8
	rack               string    // a consumer's, if followers may serve it
	follower           *follower // nil for a consumer
	sessions           *sessionCache
	owner              owner
	minBytes, maxBytes int64
	reads              []partitionRead
	urgent             bool // some partition cannot be read here, which the client must hear at once
}

// wait returns how long the fetch may, once its partitions have been examined.
func (f *fetchPlan) wait(req *kmsg.FetchRequest) time.Duration {
	wait := min(time.Duration(req.MaxWaitMillis)*time.Millisecond, maxFetchWait)
	if f.follower != nil {
		return f.follower.ration(wait)
	}
	return wait
}

// A finding is how a partition stood when a fetch arrived.
type finding struct {
	partition Partition
	err       error
	diverged  *EpochEnd
	referral  *referral
	throttled bool
}

func (found finding) readable() bool {
	return found.err == nil && found.diverged == nil && found.referral == nil
}

// examine also counts a follower's progress.
func (f *fetchPlan) examine(p Partition, part *kmsg.FetchRequestTopicPartition) finding {
	standing, err := f.standing(p, part.CurrentLeaderEpoch)
	if err != nil {
		return finding{err: err}
	}
	found := finding{partition: p}
	found.diverged, found.err = f.compareLogs(p, standing, part)
	if found.readable() || standing.Following {
		if to := f.refer(p, standing, part.FetchOffset); to != nil {
			return finding{partition: p, referral: to}
		}
	}
	if standing.Following && !found.readable() {
		return finding{err: errAskLeader}
	}
	found.throttled = found.readable() && f.follower != nil && f.follower.throttles(p)
	return found
}

// prepare starts a partition's answer, and completes it if the partition cannot be read.
func (f *fetchPlan) prepare(found finding, part *kmsg.FetchRequestTopicPartition,
	answer *kmsg.FetchResponseTopicPartition,
) (_ partitionRead, readable bool) {
	*answer = kmsg.NewFetchResponseTopicPartition()
	answer.Partition, answer.HighWatermark = part.Partition, -1
	switch {
	case found.err != nil:
		f.fail(answer, found.err)
	case found.diverged != nil:
		answer.DivergingEpoch.Epoch, answer.DivergingEpoch.EndOffset = found.diverged.Epoch, found.diverged.End
	case found.referral != nil:
		to := found.referral
		answer.PreferredReadReplica, answer.LogStartOffset = to.nodeID, to.start
		answer.HighWatermark, answer.LastStableOffset = to.highWatermark, to.lastStable
	}
	f.urgent = f.urgent || !found.readable()
	return partitionRead{
		partition: found.partition, leaderEpoch: part.CurrentLeaderEpoch, answer: answer,
		offset: part.FetchOffset, maxBytes: int64(part.PartitionMaxBytes),
		knownWatermark: part.HighWatermark, knownStart: max(part.LogStartOffset, 0), throttled: found.throttled,
	}, found.readable()
}

// compareLogs finds where what the client has read leaves the leader's log, if it does.
func (f *fetchPlan) compareLogs(p Partition, standing Standing, part *kmsg.FetchRequestTopicPartition,
) (*EpochEnd, error) {
	if f.follower != nil {
		return f.follower.acknowledge(p, part)
	}
	if f.version >= firstWithLastFetchedEpoch && part.LastFetchedEpoch >= 0 {
		// An unknown epoch is left to the check of the offset.
		shared := endOfEpoch(p, standing, part.LastFetchedEpoch)
		if shared.End >= 0 && (shared.Epoch < part.LastFetchedEpoch || shared.End < part.FetchOffset) {
			return new(shared), nil
		}
	}
	return nil, nil
}

func (f *fetchPlan) fail(answer *kmsg.FetchResponseTopicPartition, err error) {
	answer.ErrorCode = f.errorCode(err)
	if f.version < firstFetchWithStorageError {
		answer.ErrorCode = requests.ForOldClient(answer.ErrorCode)
	}
}
