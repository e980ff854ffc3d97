package recordapi

import (
	"context"
	"sync/atomic"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/sluice/sluice/handlers"
	"github.com/sluice/sluice/handlers/logs/internal/reject"
)

// Followers is the leader's side of replication by Fetch.
type Followers interface {
	// Admits reports whether a connection is a broker's. A follower's fetch can commit records, and
	// read uncommitted ones.
	Admits(*handlers.Conn) bool

	// Acknowledge counts a fetch as proof that a follower holds the log up to there. If its log has
	// left the leader's, nothing is counted, and the result says where to cut it (KIP-595).
	Acknowledge(p Partition, from Progress) (diverged *EpochEnd, err error)

	// InSync reports whether a follower is among the in-sync replicas. If so, its session acknowledges
	// the partition again only after a change, so one that holds the whole log must count as caught
	// up however long it is silent. Otherwise every fetch acknowledges it.
	InSync(p Partition, followerID int32) bool

	// Watchers is as in [Partition], but is also notified after an append, and when InSync changes.
	Watchers(p Partition) *Watchers

	// Await is as in [Backend], but also tries again after an append, or after Wake.
	Await(ctx context.Context, c *handlers.Call, partitions []Partition, timeout time.Duration, try Attempt) error
	Wake(p Partition)

	// Throttle returns the bytes a second that may be sent to a follower of p, or 0 for any. The
	// throttled share one Allowance of bytes, which is worth asking for again after retry, and Spend it.
	Throttle(p Partition, followerID int32) (rate int64)
	Allowance(rate int64) (bytes int64, retry time.Duration)
	Spend(bytes int64)
}

// A Progress is what a follower's fetch says about its log.
type Progress struct {
	BrokerID    int32
	BrokerEpoch int64
	LeaderEpoch int32 // in which it is following
	Start       int64
	Tip         EpochEnd
}

const (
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

// A follower is the part of a fetch that a consumer's lacks.
type follower struct {
	Followers
	state kmsg.FetchRequestReplicaState

	wake     func(Partition) // has the fetch look again
	linger   *time.Timer     // set once it has a high watermark to hear of
	lingered atomic.Bool

	// The throttled reads share an allowance of bytes. The rate is 0 if there are none.
	throttleRate, allowance int64
}

// followerOf returns nil for a consumer.
func (s *server) followerOf(c *handlers.Call, req *kmsg.FetchRequest) (*follower, error) {
	switch {
	case req.ReplicaID < 0 && req.ReplicaState.ID < 0:
		return nil, nil
	case s.Followers == nil || !s.Followers.Admits(c.Conn()):
		return nil, errNotBroker
	case req.Version < firstWithBrokerEpoch:
		return nil, errOldReplicaFetch
	}
	return &follower{Followers: s.Followers, state: req.ReplicaState, wake: s.Followers.Wake}, nil
}

func (f *follower) acknowledge(p Partition, part *kmsg.FetchRequestTopicPartition) (diverged *EpochEnd, err error) {
	return f.Acknowledge(p, Progress{
		BrokerID: f.state.ID, BrokerEpoch: f.state.Epoch, LeaderEpoch: part.CurrentLeaderEpoch,
		Start: max(part.LogStartOffset, 0), Tip: EpochEnd{Epoch: part.LastFetchedEpoch, End: part.FetchOffset},
	})
}

func (f *follower) throttles(p Partition) bool {
	rate := f.Throttle(p, f.state.ID)
	f.throttleRate = max(f.throttleRate, rate)
	return rate > 0
}

// ration takes the fetch's allowance, and returns how long it may wait.
func (f *follower) ration(wait time.Duration) time.Duration {
	if f.throttleRate == 0 {
		return wait
	}
	var retry time.Duration
	f.allowance, retry = f.Allowance(f.throttleRate)
	return min(wait, retry)
}

// hasNews reports whether the follower should be answered without records.
func (f *follower) hasNews(r *partitionRead) bool {
	if r.answer.HighWatermark > r.knownWatermark {
		if f.linger == nil {
			p := r.partition
			f.linger = time.AfterFunc(watermarkLinger, func() {
				f.lingered.Store(true)
				f.wake(p)
			})
		}
		if f.lingered.Load() {
			return true
		}
	}
	return r.startHasRisen()
}

func (r *partitionRead) startHasRisen() bool {
	return min(r.answer.LogStartOffset, r.answer.HighWatermark) > r.knownStart
}

// followerLags goes by what the follower says that it knows, so that it loses nothing with a reply.
func (r *partitionRead) followerLags() bool {
	return r.answer.HighWatermark > r.knownWatermark || r.startHasRisen()
}

// finish accounts for what is about to be sent.
func (f *follower) finish(reads []partitionRead) {
	if f.linger != nil {
		f.linger.Stop()
	}
	for i := range reads {
		if reads[i].throttled {
			f.Spend(reads[i].slice.Length)
		}
	}
}
