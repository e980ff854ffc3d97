package recordapi

import (
	"context"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"
	"golang.org/x/sync/errgroup"

	"github.com/sluice/sluice/handlers"
	"github.com/sluice/sluice/handlers/logs/internal/requests"
	"github.com/sluice/sluice/protocol/records"
)

const (
	// offsetsTopic has the groups' offsets, which only their coordinator writes.
	offsetsTopic = "__consumer_offsets"

	// markerWait is how long WriteTxnMarkers waits for replicas, as the request names no timeout.
	markerWait = 30 * time.Second

	// parallelMarks is how many of one request's markers are with the groups' coordinator at once.
	parallelMarks = 64
)

// writeTxnMarkers ends transactions, for a coordinator or for an operator who aborts one by hand.
func (s *server) writeTxnMarkers(ctx context.Context, c *handlers.Call,
	req *kmsg.WriteTxnMarkersRequest, resp *kmsg.WriteTxnMarkersResponse,
) error {
	_, err := requests.CountPartitions(req.Markers, func(m *kmsg.WriteTxnMarkersRequestMarker) (entries int) {
		for _, t := range m.Topics {
			entries += max(len(t.Partitions), 1)
		}
		return entries
	})
	if err != nil {
		return err
	}
	all := marking{server: s}
	for _, sent := range req.Markers {
		m := Marker{TransactionVersion: sent.TransactionVersion, Marker: records.Marker{
			ProducerID: sent.ProducerID, ProducerEpoch: sent.ProducerEpoch,
			Commit: sent.Committed, CoordinatorEpoch: sent.CoordinatorEpoch, Serial: SerialIn(sent.UnknownTags),
		}}
		result := kmsg.WriteTxnMarkersResponseMarker{ProducerID: sent.ProducerID}
		for _, t := range sent.Topics {
			answers := make([]kmsg.WriteTxnMarkersResponseMarkerTopicPartition, len(t.Partitions))
			for i, index := range t.Partitions {
				answers[i].Partition = index
				all.begin(m, TopicPartition{t.Topic, index}, &answers[i].ErrorCode)
			}
			result.Topics = append(result.Topics, kmsg.WriteTxnMarkersResponseMarkerTopic{Topic: t.Topic, Partitions: answers})
		}
		resp.Markers = append(resp.Markers, result)
	}
	return handlers.Go(ctx, c, func(ctx context.Context) (struct{}, error) {
		ctx, cancel := context.WithTimeout(ctx, markerWait)
		defer cancel()
		all.finish(ctx)
		return struct{}{}, nil
	}, nil, handlers.Unordered, handlers.Interruptible)
}

// WriteMarkers writes a marker to partitions that this node leads, as WriteTxnMarkers does. It blocks
// until every in-sync replica of each has the marker, or until ctx ends, so call it off the workers.
// It returns the error code for each partition. The options must have Transactions.
func WriteMarkers(ctx context.Context, opts Options, m Marker, partitions []TopicPartition) []int16 {
	all, codes := marking{server: &server{Options: opts}}, make([]int16, len(partitions))
	for i, to := range partitions {
		all.begin(m, to, &codes[i])
	}
	all.finish(ctx)
	return codes
}

// A marking is markers that are written together, so that they wait for replicas together.
type marking struct {
	*server
	changes   []change
	forGroups []func(context.Context)
}

// begin does not block. The code is set by the time that finish returns.
func (all *marking) begin(m Marker, to TopicPartition, code *int16) {
	answer := func(err error) { *code = all.errorCode(err) }
	if to.Topic == offsetsTopic {
		all.forGroups = append(all.forGroups, func(ctx context.Context) {
			answer(all.Transactions.MarkOffsets(ctx, to.Partition, m))
		})
		return
	}
	var written Pending
	p, err := all.topicNamed(to.Topic).forWriting().partition(to.Partition)
	if err == nil {
		written, err = p.AppendMarker(m)
	}
	if err != nil {
		answer(err)
		return
	}
	all.changes = append(all.changes, change{p, written, answer})
}

func (all *marking) finish(ctx context.Context) {
	var marks errgroup.Group
	marks.SetLimit(parallelMarks)
	for _, mark := range all.forGroups {
		marks.Go(func() error {
			mark(ctx)
			return nil
		})
	}
	for _, ch := range all.changes {
		ch.block(ctx)
	}
	_ = marks.Wait() // each has set its own code
}
