package api

import (
	"context"
	"maps"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/sluice/sluice/examples/broker/internal/commitlog"
	"github.com/sluice/sluice/handlers"
	"github.com/sluice/sluice/protocol"
)

const (
	maxFetchBytes = 55 << 20 // Kafka's fetch.max.bytes
	maxFetchWait  = time.Minute

	// maxFetchSlices caps the files that one reply keeps open. Clients rotate
	// their partitions between fetches, so those left out get their turn.
	maxFetchSlices = 256
)

// fetch sends records straight from the segment files, waiting first if there
// are fewer than the client wants. It declines fetch sessions (KIP-227) by
// answering with session 0, so every fetch is a full one.
func (b *Broker) fetch(ctx context.Context, c *handlers.Call, req *kmsg.FetchRequest, resp *kmsg.FetchResponse) error {
	if err := checkEntries(req.Topics, func(t *kmsg.FetchRequestTopic) int { return len(t.Partitions) }); err != nil {
		return err
	}
	if req.SessionEpoch > 0 {
		resp.ErrorCode = kerr.FetchSessionIDNotFound.Code
		return nil
	}
	f := b.planFetch(req, resp)
	wait := min(time.Duration(req.MaxWaitMillis)*time.Millisecond, maxFetchWait)
	return b.appends.Await(ctx, c, f.logs, wait, func(_ context.Context, last bool) (bool, error) {
		if ready := b.readPartitions(f); !ready && !last {
			f.release() // a waiting fetch keeps no file open
			return false, nil
		}
		f.attach(c)
		return true, nil
	})
}

// A fetchPlan is a Fetch request with its partitions looked up.
type fetchPlan struct {
	minBytes, maxBytes int64
	reads              []partitionRead // in request order, which decides who gets maxBytes
	logs               []*commitlog.Log
	failed             bool // some partition has an error, which the client must hear at once
}

type partitionRead struct {
	log              *commitlog.Log
	offset, maxBytes int64
	slice            commitlog.Slice
	answer           *kmsg.FetchResponseTopicPartition
}

// planFetch lays out resp, and answers the partitions that cannot be read.
func (b *Broker) planFetch(req *kmsg.FetchRequest, resp *kmsg.FetchResponse) *fetchPlan {
	f := &fetchPlan{minBytes: int64(req.MinBytes), maxBytes: min(int64(req.MaxBytes), maxFetchBytes)}
	seen := logSet{}
	for _, asked := range req.Topics {
		found := b.topicFor(req.Version, asked.Topic, asked.TopicID)
		answers := make([]kmsg.FetchResponseTopicPartition, len(asked.Partitions))
		for i, p := range asked.Partitions {
			answer := &answers[i]
			answer.Default()
			answer.Partition, answer.HighWatermark = p.Partition, -1
			log, err := seen.claim(found, p.Partition, p.CurrentLeaderEpoch)
			if err != nil {
				answer.ErrorCode, f.failed = b.errorCode(err), true
				continue
			}
			f.reads = append(f.reads, partitionRead{log: log, offset: p.FetchOffset, maxBytes: int64(p.PartitionMaxBytes), answer: answer})
		}
		resp.Topics = append(resp.Topics, kmsg.FetchResponseTopic{Topic: asked.Topic, TopicID: asked.TopicID, Partitions: answers})
	}
	f.logs = slices.Collect(maps.Keys(seen))
	return f
}

// readPartitions takes a slice of every log, and reports whether they are worth
// sending: they reach minBytes, or a reader is behind, so that waiting adds nothing.
func (b *Broker) readPartitions(f *fetchPlan) (ready bool) {
	var bytes int64
	var taken int
	for i := range f.reads {
		r := &f.reads[i]
		limit := min(r.maxBytes, f.maxBytes-bytes)
		if taken == maxFetchSlices {
			limit = 0
		}
		// The first batch goes out whatever its size, or a consumer could stall on it (KIP-74).
		slice, err := r.log.Read(r.offset, limit, taken == 0)
		r.slice = slice
		if err != nil {
			r.answer.ErrorCode, f.failed = b.errorCode(err), true
			continue
		}
		// With one replica and no transactions, all that is written is committed and stable.
		r.answer.HighWatermark, r.answer.LastStableOffset = slice.Bounds.End, slice.Bounds.End
		r.answer.LogStartOffset = slice.Bounds.Start
		if slice.Length > 0 {
			bytes += slice.Length
			taken++
		}
		ready = ready || slice.More
	}
	return ready || bytes >= f.minBytes || f.failed || len(f.reads) == 0
}

func (f *fetchPlan) release() {
	for i := range f.reads {
		f.reads[i].slice.Release()
	}
}

// attach hands the slices to the reply, which releases each once it is sent.
func (f *fetchPlan) attach(c *handlers.Call) {
	for _, r := range f.reads {
		if s := r.slice; s.Length > 0 {
			r.answer.RecordBatches = c.Attach(protocol.FileRegion{File: s.File, Offset: s.Position, Length: s.Length, Release: s.Release})
		}
	}
}
