package policy

import (
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// This file inspects the group and transaction APIs that name topics.

func offsetCommit(g grant, req *kmsg.OffsetCommitRequest, resp *kmsg.OffsetCommitResponse) verdict {
	return divide(&req.Topics, &resp.Topics, func(t kmsg.OffsetCommitRequestTopic) (kmsg.OffsetCommitResponseTopic, bool) {
		code := g.refusal(t.Topic, t.TopicID)
		failed := failEach(code, t.Partitions, func(p kmsg.OffsetCommitRequestTopicPartition) kmsg.OffsetCommitResponseTopicPartition {
			answer := kmsg.NewOffsetCommitResponseTopicPartition()
			answer.Partition, answer.ErrorCode = p.Partition, code
			return answer
		})
		return kmsg.OffsetCommitResponseTopic{Topic: t.Topic, TopicID: t.TopicID, Partitions: failed}, code != 0
	})
}

func txnOffsetCommit(g grant, req *kmsg.TxnOffsetCommitRequest, resp *kmsg.TxnOffsetCommitResponse) verdict {
	return divide(&req.Topics, &resp.Topics, func(t kmsg.TxnOffsetCommitRequestTopic) (kmsg.TxnOffsetCommitResponseTopic, bool) {
		code := g.refusal(t.Topic, t.TopicID)
		failed := failEach(code, t.Partitions, func(p kmsg.TxnOffsetCommitRequestTopicPartition) kmsg.TxnOffsetCommitResponseTopicPartition {
			answer := kmsg.NewTxnOffsetCommitResponseTopicPartition()
			answer.Partition, answer.ErrorCode = p.Partition, code
			return answer
		})
		return kmsg.TxnOffsetCommitResponseTopic{Topic: t.Topic, TopicID: t.TopicID, Partitions: failed}, code != 0
	})
}

// addPartitionsToTxn is all or nothing, as in Kafka. It knows v0 to v3; later ones are for brokers.
func addPartitionsToTxn(g grant, req *kmsg.AddPartitionsToTxnRequest, resp *kmsg.AddPartitionsToTxnResponse) verdict {
	if req.Version > 3 {
		resp.ErrorCode = kerr.ClusterAuthorizationFailed.Code
		return verdict{settled: true}
	}
	if !slices.ContainsFunc(req.Topics, func(t kmsg.AddPartitionsToTxnRequestTopic) bool { return !g.allows(t.Topic) }) {
		return verdict{}
	}
	for _, t := range req.Topics {
		code := forbidden
		if g.allows(t.Topic) {
			code = kerr.OperationNotAttempted.Code
		}
		failed := failEach(code, t.Partitions, func(p int32) kmsg.AddPartitionsToTxnResponseTopicPartition {
			return kmsg.AddPartitionsToTxnResponseTopicPartition{Partition: p, ErrorCode: code}
		})
		resp.Topics = append(resp.Topics, kmsg.AddPartitionsToTxnResponseTopic{Topic: t.Topic, Partitions: failed})
	}
	return verdict{settled: true}
}

// offsetFetch always filters the reply, because a null list of topics asks for them all. Up to v7
// the request is about one group, and from v8 about several.
func offsetFetch(g grant, req *kmsg.OffsetFetchRequest, resp *kmsg.OffsetFetchResponse) verdict {
	refusals := takeRefused(&req.Topics, func(t kmsg.OffsetFetchRequestTopic) (kmsg.OffsetFetchResponseTopic, bool) {
		code := g.refusal(t.Topic, noID)
		failed := failEach(code, t.Partitions, func(p int32) kmsg.OffsetFetchResponseTopicPartition {
			return kmsg.OffsetFetchResponseTopicPartition{Partition: p, ErrorCode: code, Offset: -1, LeaderEpoch: -1, Metadata: new("")}
		})
		return kmsg.OffsetFetchResponseTopic{Topic: t.Topic, Partitions: failed}, code != 0
	})
	refuseInGroup := func(t kmsg.OffsetFetchRequestGroupTopic) (kmsg.OffsetFetchResponseGroupTopic, bool) {
		code := g.refusal(t.Topic, t.TopicID)
		failed := failEach(code, t.Partitions, func(p int32) kmsg.OffsetFetchResponseGroupTopicPartition {
			return kmsg.OffsetFetchResponseGroupTopicPartition{Partition: p, ErrorCode: code, Offset: -1, LeaderEpoch: -1, Metadata: new("")}
		})
		return kmsg.OffsetFetchResponseGroupTopic{Topic: t.Topic, TopicID: t.TopicID, Partitions: failed}, code != 0
	}
	groupRefusals := make(map[string][]kmsg.OffsetFetchResponseGroupTopic)
	for i := range req.Groups {
		group := &req.Groups[i]
		groupRefusals[group.Group] = append(groupRefusals[group.Group], takeRefused(&group.Topics, refuseInGroup)...)
	}

	return verdict{amend: func() {
		resp.Topics = slices.DeleteFunc(resp.Topics, func(t kmsg.OffsetFetchResponseTopic) bool { return !g.allows(t.Topic) })
		resp.Topics = append(resp.Topics, refusals...)
		for i := range resp.Groups {
			group := &resp.Groups[i]
			group.Topics = slices.DeleteFunc(group.Topics, func(t kmsg.OffsetFetchResponseGroupTopic) bool {
				return g.refusal(t.Topic, t.TopicID) != 0
			})
			group.Topics = append(group.Topics, groupRefusals[group.Group]...)
			delete(groupRefusals, group.Group) // or a repeated group would multiply the reply's size
		}
	}}
}
