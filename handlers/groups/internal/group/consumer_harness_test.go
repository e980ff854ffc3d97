package group

import (
	"maps"
	"slices"
	"strings"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/sluice/sluice/handlers/groups/internal/assign"
	"github.com/sluice/sluice/handlers/groups/internal/consumer"
)

type partitions map[assign.Partition]bool

// A beater speaks the consumer protocol. It takes partitions as soon as it is given them, and gives
// them up only when told to by release.
type beater struct {
	*world
	kmsg.ConsumerGroupHeartbeatRequest
	owns, assigned partitions
	terse          bool // it has nothing new to say
}

func (w *world) beater(id string, topics ...string) *beater {
	return &beater{world: w, owns: partitions{}, ConsumerGroupHeartbeatRequest: kmsg.ConsumerGroupHeartbeatRequest{
		Version: 1, Group: "g", MemberID: id, SubscribedTopicNames: topics,
		RebalanceTimeoutMillis: int32(rebalanceTimeout.Milliseconds()),
	}}
}

// matching takes a pattern for a prefix.
func (w *world) matching(pattern string) []string {
	return slices.DeleteFunc(slices.Sorted(maps.Keys(w.topicIDs)), func(name string) bool {
		return !strings.HasPrefix(name, pattern)
	})
}

func (w *world) submit(req kmsg.ConsumerGroupHeartbeatRequest,
) (resp kmsg.ConsumerGroupHeartbeatResponse, _ *kerr.Error) {
	hb, refusal := consumer.NewHeartbeat(w.Consumer, Client{ID: "client"}, &req)
	if refusal != nil {
		return resp, refusal.Err
	}
	if pattern := w.PatternDue(w.now, hb); pattern != "" {
		hb.Match = &consumer.Match{Pattern: pattern, Topics: w.matching(pattern), Revision: w.revision}
	}
	if refusal := w.ConsumerHeartbeat(w.now, hb, &resp); refusal != nil {
		return resp, refusal.Err
	}
	return resp, nil
}

func (b *beater) request() kmsg.ConsumerGroupHeartbeatRequest {
	if b.terse {
		return kmsg.ConsumerGroupHeartbeatRequest{
			Version: 1, Group: b.Group, MemberID: b.MemberID, MemberEpoch: b.MemberEpoch, RebalanceTimeoutMillis: -1,
		}
	}
	req := b.ConsumerGroupHeartbeatRequest
	req.Topics = []kmsg.ConsumerGroupHeartbeatRequestTopic{}
	for p := range b.owns {
		req.Topics = append(req.Topics,
			kmsg.ConsumerGroupHeartbeatRequestTopic{TopicID: p.Topic, Partitions: []int32{p.Index}})
	}
	return req
}

func (b *beater) try() *kerr.Error {
	resp, err := b.submit(b.request())
	b.terse = err == nil
	if err != nil {
		return err
	}
	b.MemberEpoch = resp.MemberEpoch
	if resp.Assignment != nil {
		b.assigned, b.terse = partitions{}, false
		for _, t := range resp.Assignment.Topics {
			for _, index := range t.Partitions {
				b.assigned[assign.Partition{Topic: t.TopicID, Index: index}] = true
			}
		}
		b.terse = maps.Equal(b.owns, b.assigned)
		maps.Copy(b.owns, b.assigned)
	}
	return nil
}

func (b *beater) send() *beater {
	require.Nil(b.t, b.try())
	return b
}

// loseReply leaves the beater knowing only that its request failed.
func (b *beater) loseReply() {
	_, _ = b.submit(b.request())
	b.terse = false
}

func (b *beater) release() *beater {
	if !maps.Equal(b.owns, b.assigned) {
		b.owns, b.terse = partitions{}, false
		maps.Copy(b.owns, b.assigned)
	}
	return b
}

func (b *beater) quit(epoch int32) *kerr.Error {
	b.MemberEpoch, b.owns, b.assigned, b.terse = epoch, partitions{}, nil, false
	return b.try()
}

func (b *beater) commitAt(epoch, partition int32) *kerr.Error {
	answers := []kmsg.OffsetCommitResponseTopic{{Partitions: make([]kmsg.OffsetCommitResponseTopicPartition, 1)}}
	return b.Commit(b.now, &kmsg.OffsetCommitRequest{
		Version: 9, Group: b.Group, Generation: epoch, MemberID: b.MemberID, Topics: []kmsg.OffsetCommitRequestTopic{
			{Topic: "orders", Partitions: []kmsg.OffsetCommitRequestTopicPartition{{Partition: partition, Offset: 7}}},
		},
	}, answers)
}

func (w *world) consumerGroup() kmsg.ConsumerGroupDescribeResponseGroup {
	answer := kmsg.ConsumerGroupDescribeResponseGroup{Group: "g"}
	w.DescribeConsumerGroup(&answer)
	return answer
}

func (w *world) converge(beaters ...*beater) {
	for range 4 {
		for _, b := range beaters {
			b.release().send()
		}
	}
	require.Equal(w.t, "Stable", w.consumerGroup().State)
}
