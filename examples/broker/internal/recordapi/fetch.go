package recordapi

import (
	"cmp"
	"context"
	"sync/atomic"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/sluice/sluice/examples/broker/internal/commitlog"
	"github.com/sluice/sluice/examples/broker/internal/reject"
	"github.com/sluice/sluice/examples/broker/internal/replica"
	"github.com/sluice/sluice/handlers"
	"github.com/sluice/sluice/protocol"
)

const (
	maxFetchBytes = 55 << 20 // Kafka's fetch.max.bytes
	maxFetchWait  = time.Minute

	// maxFetchSlices caps the files that one reply keeps open. Clients rotate
	// their partitions between fetches, so those left out get their turn.
	maxFetchSlices = 256

	// watermarkLinger lets a new high watermark travel with the next records. Sent at once, it would
	// double a busy follower's fetches, and keep it from waiting when those records arrive.
	watermarkLinger = 10 * time.Millisecond

	// firstWithBrokerEpoch is the version from which a follower says which process it is (KIP-903).
	firstWithBrokerEpoch = 15
)

var (
	errNotBroker       = reject.With(kerr.ClusterAuthorizationFailed, "only a broker may fetch as a replica")
	errOldReplicaFetch = reject.With(kerr.UnsupportedVersion, "a replica needs Fetch v15 or later")
)

// fetch sends records straight from the segment files, waiting first if there
// are fewer than the client wants. A consumer sees only those below the high
// watermark. It declines fetch sessions (KIP-227) by answering with session 0,
// so every fetch is a full one.
func (s *server) fetch(ctx context.Context, c *handlers.Call, req *kmsg.FetchRequest, resp *kmsg.FetchResponse) error {
	if err := checkEntries(req.Topics, func(t *kmsg.FetchRequestTopic) int { return len(t.Partitions) }); err != nil {
		return err
	}
	if req.SessionEpoch > 0 {
		resp.ErrorCode = kerr.FetchSessionIDNotFound.Code
		return nil
	}
	byFollower, refusal := s.checkFollower(c, req)
	resp.ErrorCode = s.errorCode(refusal)
	f := s.planFetch(req, resp, byFollower, refusal)
	if f.news = &s.replicas.Committed.Waitlist; byFollower {
		c.SkipQuota()
		f.news = &s.replicas.Appended
	}
	wait := min(time.Duration(req.MaxWaitMillis)*time.Millisecond, maxFetchWait)
	if f.throttleRate > 0 {
		var retry time.Duration
		f.allowance, retry = s.throttled.Allowance(time.Now(), f.throttleRate)
		wait = min(wait, retry)
	}
	return f.news.Await(ctx, c, f.partitions, wait, func(_ context.Context, last bool) (bool, error) {
		if ready := s.readPartitions(f); !ready && !last {
			f.release() // a waiting fetch keeps no file open
			return false, nil
		}
		if f.linger != nil {
			f.linger.Stop()
		}
		s.attach(c, f)
		return true, nil
	})
}

// checkFollower guards what a follower's fetch can do: commit records, and read uncommitted ones.
func (s *server) checkFollower(c *handlers.Call, req *kmsg.FetchRequest) (byFollower bool, refusal error) {
	switch {
	case req.ReplicaID < 0 && req.ReplicaState.ID < 0:
		return false, nil
	case !s.isBroker(c.Conn()):
		return false, errNotBroker
	case req.Version < firstWithBrokerEpoch:
		return false, errOldReplicaFetch
	}
	return true, nil
}

// A fetchPlan is a Fetch request with its partitions looked up.
type fetchPlan struct {
	byFollower         bool
	minBytes, maxBytes int64
	reads              []partitionRead // in request order, which decides who gets maxBytes
	partitions         []*replica.Partition
	urgent             bool // some partition has an error or has diverged, which the client must hear at once

	news     *handlers.Waitlist[*replica.Partition]
	linger   *time.Timer // set once a follower has a high watermark to hear of
	lingered atomic.Bool

	// The throttled reads share an allowance of bytes. The rate is 0 if there are none.
	throttleRate, allowance int64
}

type partitionRead struct {
	partition        *replica.Partition
	leaderEpoch      int32
	offset, maxBytes int64
	knownWatermark   int64 // a follower is answered soon after there is a higher one (KIP-1166)
	knownStart       int64 // or a higher start, for which DeleteRecords may be waiting
	throttled        bool
	slice            commitlog.Slice
	answer           *kmsg.FetchResponseTopicPartition
}

// planFetch lays out resp, counts a follower's progress, and answers the partitions that cannot be read.
func (s *server) planFetch(req *kmsg.FetchRequest, resp *kmsg.FetchResponse, byFollower bool, refusal error) *fetchPlan {
	f := &fetchPlan{byFollower: byFollower, minBytes: int64(req.MinBytes), maxBytes: min(int64(req.MaxBytes), maxFetchBytes)}
	var entries int
	for i := range req.Topics {
		entries += len(req.Topics[i].Partitions)
	}
	seen := make(partitionSet, entries)
	f.reads, f.partitions = make([]partitionRead, 0, entries), make([]*replica.Partition, 0, entries)
	resp.Topics = make([]kmsg.FetchResponseTopic, 0, len(req.Topics))
	for _, asked := range req.Topics {
		topic := s.topicFor(req.Version, asked.Topic, asked.TopicID)
		answers := make([]kmsg.FetchResponseTopicPartition, len(asked.Partitions))
		for i, part := range asked.Partitions {
			answer := &answers[i]
			answer.Default()
			answer.Partition, answer.HighWatermark = part.Partition, -1
			p, standing, err := seen.claim(topic, part.Partition, part.CurrentLeaderEpoch)
			var diverged *commitlog.EpochEnd
			switch {
			case refusal != nil:
				err = refusal
			case err == nil && byFollower:
				diverged, err = p.Acknowledge(replica.Progress{
					BrokerID: req.ReplicaState.ID, BrokerEpoch: req.ReplicaState.Epoch, LeaderEpoch: part.CurrentLeaderEpoch,
					Start: max(part.LogStartOffset, 0), Tip: commitlog.EpochEnd{Epoch: part.LastFetchedEpoch, End: part.FetchOffset},
				})
			case err == nil && req.Version >= 12 && part.LastFetchedEpoch >= 0:
				// A consumer may ask for the same check. An unknown epoch is left to the check of the offset.
				shared := endOfEpoch(p, standing, part.LastFetchedEpoch)
				if shared.End >= 0 && (shared.Epoch < part.LastFetchedEpoch || shared.End < part.FetchOffset) {
					diverged = new(shared)
				}
			}
			switch {
			case err != nil:
				answer.ErrorCode, f.urgent = s.errorCode(err), true
			case diverged != nil:
				answer.DivergingEpoch.Epoch, answer.DivergingEpoch.EndOffset, f.urgent = diverged.Epoch, diverged.End, true
			default:
				var rate int64
				if byFollower {
					rate = p.LeaderThrottle(req.ReplicaState.ID)
				}
				f.throttleRate = max(f.throttleRate, rate)
				f.partitions = append(f.partitions, p)
				f.reads = append(f.reads, partitionRead{
					partition: p, leaderEpoch: part.CurrentLeaderEpoch, offset: part.FetchOffset, maxBytes: int64(part.PartitionMaxBytes),
					knownWatermark: part.HighWatermark, knownStart: max(part.LogStartOffset, 0), throttled: rate > 0, answer: answer,
				})
			}
		}
		resp.Topics = append(resp.Topics, kmsg.FetchResponseTopic{Topic: asked.Topic, TopicID: asked.TopicID, Partitions: answers})
	}
	return f
}

// readPartitions takes a slice of every log, and reports whether they are worth
// sending: they reach minBytes, or a reader is behind, so that waiting adds nothing.
func (s *server) readPartitions(f *fetchPlan) (ready bool) {
	var bytes int64
	var taken int
	allowance := f.allowance
	for i := range f.reads {
		r := &f.reads[i]
		// The first batch goes out whatever its size, or a consumer could stall on it (KIP-74).
		limit, atLeastOne := min(r.maxBytes, f.maxBytes-bytes), taken == 0
		if taken == maxFetchSlices {
			limit = 0
		}
		if r.throttled {
			limit, atLeastOne = min(limit, allowance), atLeastOne && allowance > 0
		}
		if err := r.read(f.byFollower, limit, atLeastOne); err != nil {
			r.answer.ErrorCode, f.urgent = s.errorCode(err), true
			continue
		}
		if r.slice.Length > 0 {
			bytes += r.slice.Length
			taken++
		}
		if r.throttled {
			if allowance -= r.slice.Length; r.slice.Length == 0 {
				continue // it is behind, but an answer now would only be asked for again
			}
		}
		ready = ready || r.slice.More || f.byFollower && f.hasNews(r)
	}
	return ready || bytes >= f.minBytes || f.urgent || len(f.reads) == 0
}

// hasNews reports whether a follower should be answered without records.
func (f *fetchPlan) hasNews(r *partitionRead) bool {
	if r.answer.HighWatermark > r.knownWatermark {
		if f.linger == nil {
			f.linger = time.AfterFunc(watermarkLinger, func() {
				f.lingered.Store(true)
				f.news.Notify(r.partition)
			})
		}
		if f.lingered.Load() {
			return true
		}
	}
	return min(r.answer.LogStartOffset, r.answer.HighWatermark) > r.knownStart
}

func (r *partitionRead) read(byFollower bool, maxBytes int64, atLeastOne bool) error {
	r.slice = commitlog.Slice{}
	standing, err := r.partition.Leading(r.leaderEpoch)
	if err != nil {
		return err
	}
	var slice commitlog.Slice
	if byFollower {
		slice, err = r.partition.Log().Read(r.offset, maxBytes, atLeastOne)
		r.answer.LogStartOffset = slice.Bounds.Start // if it is out of range, it restarts there
	} else {
		slice, err = r.partition.Log().ReadBelow(standing.HighWatermark, r.offset, maxBytes, atLeastOne)
	}
	// If the leadership ended meanwhile, what was read, or found missing, may be another leader's doing.
	if slice.Length > 0 || err != nil {
		if _, deposed := r.partition.Leading(standing.LeaderEpoch); deposed != nil || err != nil {
			slice.Release()
			return cmp.Or(deposed, err)
		}
	}
	// There are no transactions, so all that is committed is stable.
	r.answer.HighWatermark, r.answer.LastStableOffset = standing.HighWatermark, standing.HighWatermark
	r.slice, r.answer.LogStartOffset = slice, slice.Bounds.Start
	return nil
}

func (f *fetchPlan) release() {
	for i := range f.reads {
		f.reads[i].slice.Release()
	}
}

// attach hands the slices to the reply, which releases each once it is sent.
func (s *server) attach(c *handlers.Call, f *fetchPlan) {
	for i := range f.reads {
		r := &f.reads[i]
		if r.throttled {
			s.throttled.Spend(r.slice.Length)
		}
		if s := r.slice; s.Length > 0 {
			r.answer.RecordBatches = c.Attach(protocol.FileRegion{File: s.File, Offset: s.Position, Length: s.Length, Release: s.Release})
			if !f.byFollower {
				r.partition.CountConsumed(s.Length)
			}
		}
	}
}
