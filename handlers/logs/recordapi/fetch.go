package recordapi

import (
	"cmp"
	"context"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/sluice/sluice/handlers"
)

const (
	maxFetchBytes = 55 << 20 // Kafka's fetch.max.bytes
	maxFetchWait  = time.Minute

	// maxFetchSlices caps the files that one reply keeps open, and the slow reads that it makes.
	// Clients rotate their partitions between fetches, so those left out get their turn.
	maxFetchSlices = 256

	firstFetchWithStorageError = 6
	firstWithLastFetchedEpoch  = 12
)

// fetch sends records, waiting first if there are fewer than the client wants. A consumer sees only
// those below the high watermark. It declines fetch sessions (KIP-227) by answering with session 0,
// so every fetch is a full one.
func (s *server) fetch(ctx context.Context, c *handlers.Call, req *kmsg.FetchRequest, resp *kmsg.FetchResponse) error {
	count, err := countPartitions(req.Topics, func(t *kmsg.FetchRequestTopic) int { return len(t.Partitions) })
	if err != nil {
		return err
	}
	if req.SessionEpoch > 0 {
		resp.ErrorCode = kerr.FetchSessionIDNotFound.Code
		return nil
	}
	follower, refusal := s.followerOf(c, req)
	resp.ErrorCode = s.errorCode(refusal)
	f := &fetchPlan{
		server: s, version: req.Version, follower: follower,
		minBytes: int64(req.MinBytes), maxBytes: min(int64(req.MaxBytes), maxFetchBytes),
		reads: make([]partitionRead, 0, count), partitions: make([]Partition, 0, count),
	}
	f.plan(req, resp, refusal)

	wait := min(time.Duration(req.MaxWaitMillis)*time.Millisecond, maxFetchWait)
	try := func(ctx context.Context, last bool) (bool, error) {
		ready := f.readPartitions()
		if !ready && !last {
			f.release() // a waiting fetch keeps no file open
			return false, nil
		}
		return true, f.send(ctx, c)
	}
	if follower == nil {
		return s.Backend.Await(ctx, c, f.partitions, wait, try)
	}
	c.SkipQuota()
	return follower.Await(ctx, c, f.partitions, follower.ration(wait), try)
}

// A fetchPlan is a Fetch request with its partitions looked up.
type fetchPlan struct {
	*server
	version            int16
	follower           *follower // nil for a consumer
	minBytes, maxBytes int64
	reads              []partitionRead // in request order, which decides who gets maxBytes
	partitions         []Partition
	urgent             bool // some partition has an error or has diverged, which the client must hear at once
}

type partitionRead struct {
	partition        Partition
	leaderEpoch      int32
	offset, maxBytes int64
	knownWatermark   int64 // a follower is answered soon after there is a higher one (KIP-1166)
	knownStart       int64 // or a higher start, for which DeleteRecords may be waiting
	throttled        bool
	slice            Slice
	answer           *kmsg.FetchResponseTopicPartition
}

// plan lays out resp, counts a follower's progress, and answers the partitions that cannot be read.
func (f *fetchPlan) plan(req *kmsg.FetchRequest, resp *kmsg.FetchResponse, refusal error) {
	seen := make(partitionSet, cap(f.reads))
	resp.Topics = make([]kmsg.FetchResponseTopic, 0, len(req.Topics))
	for _, asked := range req.Topics {
		topic := f.topicFor(req.Version, asked.Topic, asked.TopicID)
		topic.err = cmp.Or(refusal, topic.err)
		answers := make([]kmsg.FetchResponseTopicPartition, len(asked.Partitions))
		for i := range asked.Partitions {
			part, answer := &asked.Partitions[i], &answers[i]
			answer.Default()
			answer.Partition, answer.HighWatermark = part.Partition, -1
			var diverged *EpochEnd
			p, standing, err := seen.claim(topic, part.Partition, part.CurrentLeaderEpoch)
			if err == nil {
				diverged, err = f.compareLogs(p, standing, part)
			}
			switch {
			case err != nil:
				f.fail(answer, err)
				f.urgent = true
			case diverged != nil:
				answer.DivergingEpoch.Epoch, answer.DivergingEpoch.EndOffset = diverged.Epoch, diverged.End
				f.urgent = true
			default:
				f.partitions = append(f.partitions, p)
				f.reads = append(f.reads, partitionRead{
					partition: p, leaderEpoch: part.CurrentLeaderEpoch, answer: answer,
					offset: part.FetchOffset, maxBytes: int64(part.PartitionMaxBytes),
					knownWatermark: part.HighWatermark, knownStart: max(part.LogStartOffset, 0),
					throttled: f.follower != nil && f.follower.throttles(p),
				})
			}
		}
		resp.Topics = append(resp.Topics,
			kmsg.FetchResponseTopic{Topic: asked.Topic, TopicID: asked.TopicID, Partitions: answers})
	}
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
		answer.ErrorCode = forOldClient(answer.ErrorCode)
	}
}

// readPartitions takes a slice of every log, and reports whether they are worth sending: they reach
// minBytes, or a reader is behind, so that waiting adds nothing.
func (f *fetchPlan) readPartitions() (ready bool) {
	var bytes, allowance int64
	var costly int
	if f.follower != nil {
		allowance = f.follower.allowance
	}
	for i := range f.reads {
		r := &f.reads[i]
		// The first batch goes out whatever its size, or a consumer could stall on it (KIP-74).
		q := Query{Offset: r.offset, MaxBytes: min(r.maxBytes, f.maxBytes-bytes), AtLeastOne: bytes == 0}
		if costly == maxFetchSlices {
			q.MaxBytes = 0
		}
		if r.throttled {
			q.MaxBytes, q.AtLeastOne = min(q.MaxBytes, allowance), q.AtLeastOne && allowance > 0
		}
		if err := r.read(q, f.follower != nil); err != nil {
			f.fail(r.answer, err)
			f.urgent = true
			continue
		}
		bytes += r.slice.Length
		if r.slice.File != nil || r.slice.Slow {
			costly++
		}
		if r.throttled {
			allowance -= r.slice.Length
			if r.slice.Length == 0 {
				continue // it is behind, but an answer now would only be asked for again
			}
		}
		ready = ready || r.slice.More || f.follower != nil && f.follower.hasNews(r)
	}
	return ready || bytes >= f.minBytes || f.urgent || len(f.reads) == 0
}

func (r *partitionRead) read(q Query, byFollower bool) error {
	standing, err := r.partition.Leading(r.leaderEpoch)
	if err != nil {
		return err
	}
	q.Below = standing.HighWatermark
	if byFollower {
		q.Below = Uncommitted
	}
	r.slice, err = r.partition.Read(q)
	if byFollower {
		r.answer.LogStartOffset = r.slice.Start // if it is out of range, it restarts there
	}
	// If the leadership ended meanwhile, what was read, or found missing, may be another leader's doing.
	if r.slice.Length > 0 || err != nil {
		if _, deposed := r.partition.Leading(standing.LeaderEpoch); deposed != nil || err != nil {
			r.slice.release()
			return cmp.Or(deposed, err)
		}
	}
	// There are no transactions, so all that is committed is stable.
	r.answer.HighWatermark, r.answer.LastStableOffset = standing.HighWatermark, standing.HighWatermark
	r.answer.LogStartOffset = r.slice.Start
	return nil
}

func (f *fetchPlan) release() {
	for i := range f.reads {
		if slice := &f.reads[i].slice; slice.Length > 0 {
			slice.release()
		}
	}
}
