package policy

import (
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// This file inspects the APIs that write, read and find records.

// consumerReplicaID replaces whatever a client claims. Upstream trusts the proxy, and would let a
// client that posed as a follower read unreplicated records and move the high watermark.
const consumerReplicaID = -1

func produce(g grant, req *kmsg.ProduceRequest, resp *kmsg.ProduceResponse) verdict {
	return divide(&req.Topics, &resp.Topics, func(t kmsg.ProduceRequestTopic) (kmsg.ProduceResponseTopic, bool) {
		code := g.refusal(t.Topic, t.TopicID)
		failed := failEach(code, t.Partitions, func(p kmsg.ProduceRequestTopicPartition) kmsg.ProduceResponseTopicPartition {
			answer := kmsg.NewProduceResponseTopicPartition()
			answer.Partition, answer.ErrorCode, answer.BaseOffset = p.Partition, code, -1
			return answer
		})
		return kmsg.ProduceResponseTopic{Topic: t.Topic, TopicID: t.TopicID, Partitions: failed}, code != 0
	})
}

func fetch(g grant, req *kmsg.FetchRequest, resp *kmsg.FetchResponse) verdict {
	// An incremental fetch (KIP-227) reads topics that it does not name, from a session that may be
	// anyone's. A broker may decline to open sessions, so decline.
	if req.SessionEpoch != 0 && req.SessionEpoch != -1 {
		resp.ErrorCode = kerr.FetchSessionIDNotFound.Code
		return verdict{settled: true}
	}
	req.SessionID, req.SessionEpoch, req.ForgottenTopics = 0, -1, nil
	req.ReplicaID, req.ReplicaState = consumerReplicaID, kmsg.NewFetchRequestReplicaState()

	return divide(&req.Topics, &resp.Topics, func(t kmsg.FetchRequestTopic) (kmsg.FetchResponseTopic, bool) {
		code := g.refusal(t.Topic, t.TopicID)
		failed := failEach(code, t.Partitions, func(p kmsg.FetchRequestTopicPartition) kmsg.FetchResponseTopicPartition {
			answer := kmsg.NewFetchResponseTopicPartition()
			answer.Partition, answer.ErrorCode, answer.HighWatermark = p.Partition, code, -1
			return answer
		})
		return kmsg.FetchResponseTopic{Topic: t.Topic, TopicID: t.TopicID, Partitions: failed}, code != 0
	})
}

func listOffsets(g grant, req *kmsg.ListOffsetsRequest, resp *kmsg.ListOffsetsResponse) verdict {
	req.ReplicaID = consumerReplicaID
	return divide(&req.Topics, &resp.Topics, func(t kmsg.ListOffsetsRequestTopic) (kmsg.ListOffsetsResponseTopic, bool) {
		code := g.refusal(t.Topic, noID)
		failed := failEach(code, t.Partitions, func(p kmsg.ListOffsetsRequestTopicPartition) kmsg.ListOffsetsResponseTopicPartition {
			answer := kmsg.NewListOffsetsResponseTopicPartition()
			answer.Partition, answer.ErrorCode = p.Partition, code
			return answer
		})
		return kmsg.ListOffsetsResponseTopic{Topic: t.Topic, Partitions: failed}, code != 0
	})
}

func offsetForLeaderEpoch(g grant, req *kmsg.OffsetForLeaderEpochRequest, resp *kmsg.OffsetForLeaderEpochResponse) verdict {
	req.ReplicaID = consumerReplicaID
	return divide(&req.Topics, &resp.Topics, func(t kmsg.OffsetForLeaderEpochRequestTopic) (kmsg.OffsetForLeaderEpochResponseTopic, bool) {
		code := g.refusal(t.Topic, noID)
		failed := failEach(code, t.Partitions, func(p kmsg.OffsetForLeaderEpochRequestTopicPartition) kmsg.OffsetForLeaderEpochResponseTopicPartition {
			answer := kmsg.NewOffsetForLeaderEpochResponseTopicPartition()
			answer.Partition, answer.ErrorCode = p.Partition, code
			return answer
		})
		return kmsg.OffsetForLeaderEpochResponseTopic{Topic: t.Topic, Partitions: failed}, code != 0
	})
}

func deleteRecords(g grant, req *kmsg.DeleteRecordsRequest, resp *kmsg.DeleteRecordsResponse) verdict {
	return divide(&req.Topics, &resp.Topics, func(t kmsg.DeleteRecordsRequestTopic) (kmsg.DeleteRecordsResponseTopic, bool) {
		code := g.refusal(t.Topic, noID)
		failed := failEach(code, t.Partitions, func(p kmsg.DeleteRecordsRequestTopicPartition) kmsg.DeleteRecordsResponseTopicPartition {
			answer := kmsg.NewDeleteRecordsResponseTopicPartition()
			answer.Partition, answer.ErrorCode, answer.LowWatermark = p.Partition, code, -1
			return answer
		})
		return kmsg.DeleteRecordsResponseTopic{Topic: t.Topic, Partitions: failed}, code != 0
	})
}
