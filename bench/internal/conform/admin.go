package conform

import (
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/sluice/sluice/bench/internal/target"
)

const noSuchBroker = 1_999_999_999

var adminUses = map[kmsg.Key]func(*trial){
	kmsg.CreateTopics: func(t *trial) {
		wanted := t.wantedTopic(3)
		made := t.createTopic(wanted)
		t.code("CreateTopics", made.ErrorCode, nil)
		tp, version := t.awaitTopic(wanted.Topic, 3), t.version(kmsg.CreateTopics)
		t.check(version < 5 || made.NumPartitions == 3, "the reply says that it has %d partitions", made.NumPartitions)
		t.check(version < 7 || made.TopicID == tp.id, "the reply's topic id is not the one in Metadata")
	},
	kmsg.DeleteTopics: func(t *trial) {
		tp := t.newTopic()
		t.code("DeleteTopics", t.deleteTopic(tp.name).ErrorCode, nil)
		tp.awaitDeletion()
	},
	kmsg.CreatePartitions: func(t *trial) {
		tp := t.newTopic()
		t.code("CreatePartitions", tp.grow(3), nil)
		t.awaitTopic(tp.name, 3)
	},
	kmsg.DescribeCluster: func(t *trial) {
		resp, metadata := call(t.bootstrap(), kmsg.NewPtrDescribeClusterRequest()), t.latestMetadata()
		t.code("DescribeCluster", resp.ErrorCode, nil)
		equal(t, "the cluster id", resp.ClusterID, text(metadata.ClusterID))
		equal(t, "the number of brokers", len(resp.Brokers), len(metadata.Brokers))
		for _, b := range resp.Brokers {
			equal(t, "a broker's address", address(b.Host, b.Port), brokerAddress(metadata, b.NodeID))
		}
	},
	kmsg.DescribeLogDirs: func(t *trial) {
		tp := t.filledTopic()
		resp := call(tp.conn(), &kmsg.DescribeLogDirsRequest{Topics: []kmsg.DescribeLogDirsRequestTopic{{Topic: tp.name, Partitions: []int32{0}}}})
		t.code("DescribeLogDirs", resp.ErrorCode, nil)
		var topics []kmsg.DescribeLogDirsResponseDirTopic
		for _, dir := range resp.Dirs {
			topics = append(topics, dir.Topics...)
		}
		size := one(t, "partitions", one(t, "topics", topics).Partitions).Size
		equal(t, "the partition's size", size, int64(len(tp.fetch(tp.fetchRequest(0)).RecordBatches)))
	},
	kmsg.ElectLeaders: func(t *trial) {
		t.code("an election that is not needed", t.newTopic().elect(0), kerr.ElectionNotNeeded)
	},
	kmsg.AlterPartitionAssignments: func(t *trial) {
		tp := t.newTopic()
		t.code("a move to where the partition is", tp.reassign(tp.first.Replicas), nil)
	},
	kmsg.ListPartitionReassignments: func(t *trial) {
		req := &kmsg.ListPartitionReassignmentsRequest{TimeoutMillis: waitMillis, Topics: []kmsg.ListPartitionReassignmentsRequestTopic{{
			Topic: t.newTopic().name, Partitions: []int32{0},
		}}}
		resp := call(t.controller(), req)
		t.code("ListPartitionReassignments", resp.ErrorCode, nil)
		equal(t, "topics being moved", len(resp.Topics), 0)
	},
	kmsg.DescribeConfigs:         useDescribeConfigs,
	kmsg.IncrementalAlterConfigs: useIncrementalAlterConfigs,
	kmsg.AlterConfigs:            useAlterConfigs,
}

func (tp *topic) awaitDeletion() {
	tp.t.eventually("the topic to leave the metadata", func() bool {
		return one(tp.t, "topics", tp.t.latestMetadata(tp.name).Topics).ErrorCode == kerr.UnknownTopicOrPartition.Code
	})
}

func (tp *topic) grow(count int32) int16 {
	req := &kmsg.CreatePartitionsRequest{TimeoutMillis: waitMillis, Topics: []kmsg.CreatePartitionsRequestTopic{{Topic: tp.name, Count: count}}}
	return one(tp.t, "topics", call(tp.t.controller(), req).Topics).ErrorCode
}

func (tp *topic) elect(partition int32) int16 {
	req := &kmsg.ElectLeadersRequest{TimeoutMillis: waitMillis, Topics: []kmsg.ElectLeadersRequestTopic{{Topic: tp.name, Partitions: []int32{partition}}}}
	return one(tp.t, "partitions", one(tp.t, "topics", call(tp.t.controller(), req).Topics).Partitions).ErrorCode
}

// reassign cancels a move if replicas is nil.
func (tp *topic) reassign(replicas []int32) int16 {
	req := kmsg.NewPtrAlterPartitionAssignmentsRequest()
	req.Topics = []kmsg.AlterPartitionAssignmentsRequestTopic{{Topic: tp.name, Partitions: []kmsg.AlterPartitionAssignmentsRequestTopicPartition{{Replicas: replicas}}}}
	resp := call(tp.t.controller(), req)
	tp.t.code("AlterPartitionReassignments as a whole", resp.ErrorCode, nil)
	return one(tp.t, "partitions", one(tp.t, "topics", resp.Topics).Partitions).ErrorCode
}

func creationRefusal(name, what string, want *kerr.Error, edit func(*kmsg.CreateTopicsRequestTopic), settings ...string) Case {
	return rule("CreateTopics/"+name, what+" gets "+want.Message, func(t *trial) {
		wanted := t.wantedTopic(1, settings...)
		edit(&wanted)
		code := t.createTopic(wanted).ErrorCode
		if code == 0 { // perhaps under a name that the cleaning up does not know
			t.deleteTopic(wanted.Topic)
		}
		t.code("CreateTopics", code, want)
	})
}

func asIs(*kmsg.CreateTopicsRequestTopic) {}

var adminRules = slices.Concat([]Case{
	creationRefusal("bad-name", "an illegal name", kerr.InvalidTopicException, func(w *kmsg.CreateTopicsRequestTopic) { w.Topic += " !" }),
	creationRefusal("no-partitions", "a count of 0 partitions", kerr.InvalidPartitions, func(w *kmsg.CreateTopicsRequestTopic) { w.NumPartitions = 0 }),
	creationRefusal("too-many-replicas", "more replicas than brokers", kerr.InvalidReplicationFactor, func(w *kmsg.CreateTopicsRequestTopic) { w.ReplicationFactor = 5000 }),
	creationRefusal("unknown-broker", "an assignment to an unknown broker", kerr.InvalidReplicaAssignment, func(w *kmsg.CreateTopicsRequestTopic) {
		w.NumPartitions, w.ReplicationFactor = -1, -1
		w.ReplicaAssignment = []kmsg.CreateTopicsRequestTopicReplicaAssignment{{Replicas: []int32{noSuchBroker}}}
	}),
	creationRefusal("unknown-setting", "an unknown setting", kerr.InvalidConfig, asIs, "no.such.setting=1"),
	creationRefusal("bad-setting", "a setting's bad value", kerr.InvalidConfig, asIs, "retention.ms=soon"),
	rule("CreateTopics/exists", "a name that is taken gets TOPIC_ALREADY_EXISTS", func(t *trial) {
		wanted := t.wantedTopic(1)
		t.code("the first CreateTopics", t.createTopic(wanted).ErrorCode, nil)
		t.code("the second", t.createTopic(wanted).ErrorCode, kerr.TopicAlreadyExists)
	}),
	rule("CreateTopics/validate-only", "validate_only creates nothing", func(t *trial) {
		t.need(kmsg.CreateTopics, 1)
		wanted := t.wantedTopic(1)
		req := &kmsg.CreateTopicsRequest{TimeoutMillis: waitMillis, ValidateOnly: true, Topics: []kmsg.CreateTopicsRequestTopic{wanted}}
		t.code("the validation", one(t, "topics", call(t.controller(), req).Topics).ErrorCode, nil)
		t.code("the creation", t.createTopic(wanted).ErrorCode, nil)
	}),
	rule("CreateTopics/recompression", "a topic may name a codec, with which the broker then stores every batch", func(t *trial) {
		wanted := t.wantedTopic(1, "compression.type=gzip")
		t.code("CreateTopics", t.createTopic(wanted).ErrorCode, nil)
		tp := t.awaitTopic(wanted.Topic, 1)
		tp.append(0, batchOf("a"))
		equal(t, "the stored codec", tp.onlyBatch().Attributes&codecBits, 1)
	}),
	rule("DeleteTopics/unknown-topic", "an unknown topic gets UNKNOWN_TOPIC_OR_PARTITION", func(t *trial) {
		t.code("DeleteTopics", t.deleteTopic(t.topicName()).ErrorCode, kerr.UnknownTopicOrPartition)
	}),
	rule("DeleteTopics/by-id", "a topic can be deleted by its id, which then gets UNKNOWN_TOPIC_ID", func(t *trial) {
		t.need(kmsg.DeleteTopics, 6)
		req := &kmsg.DeleteTopicsRequest{TimeoutMillis: waitMillis, Topics: []kmsg.DeleteTopicsRequestTopic{{TopicID: t.newTopic().id}}}
		t.code("the first DeleteTopics", one(t, "topics", call(t.controller(), req).Topics).ErrorCode, nil)
		t.code("the second", one(t, "topics", call(t.controller(), req).Topics).ErrorCode, kerr.UnknownTopicID)
	}),
	rule("DeleteTopics/made-again", "a topic that is deleted and made again is empty, and has a new id", func(t *trial) {
		t.need(kmsg.Metadata, 10)
		old, wanted := t.filledTopic(), t.wantedTopic(1)
		t.code("DeleteTopics", t.deleteTopic(old.name).ErrorCode, nil)
		old.awaitDeletion()
		wanted.Topic = old.name
		t.code("CreateTopics", t.createTopic(wanted).ErrorCode, nil)
		tp := t.awaitTopic(old.name, 1)
		t.check(tp.id != old.id, "the id is the same")
		t.eventually("the new topic to be empty", func() bool { return tp.listOffsets(latest).Offset == 0 })
	}),
	rule("CreatePartitions/no-more", "a count that is no higher gets INVALID_PARTITIONS", func(t *trial) {
		t.code("CreatePartitions", t.newTopic().grow(1), kerr.InvalidPartitions)
	}),
	rule("CreatePartitions/unknown-topic", "an unknown topic gets UNKNOWN_TOPIC_OR_PARTITION", func(t *trial) {
		t.code("CreatePartitions", t.absentTopic().grow(2), kerr.UnknownTopicOrPartition)
	}),
	rule("ElectLeaders/unknown-partition", "an unknown partition gets UNKNOWN_TOPIC_OR_PARTITION", func(t *trial) {
		t.code("ElectLeaders", t.newTopic().elect(9), kerr.UnknownTopicOrPartition)
	}),
	rule("AlterPartitionReassignments/unknown-broker", "an unknown broker gets INVALID_REPLICA_ASSIGNMENT", func(t *trial) {
		t.code("the move", t.newTopic().reassign([]int32{noSuchBroker}), kerr.InvalidReplicaAssignment)
	}),
	rule("AlterPartitionReassignments/nothing-to-cancel", "cancelling when nothing moves gets NO_REASSIGNMENT_IN_PROGRESS", func(t *trial) {
		t.code("the cancellation", t.newTopic().reassign(nil), kerr.NoReassignmentInProgress)
	}),
}, configRules)

// queryUses is for APIs whose default request only reads. All that is checked is that the reply is well formed.
func queryUses() map[kmsg.Key]func(*trial) {
	all := map[kmsg.Key]func(*trial){}
	for _, key := range []kmsg.Key{
		kmsg.DescribeClientQuotas,
		kmsg.DescribeTopicPartitions, kmsg.ShareGroupDescribe,
		kmsg.DescribeUserSCRAMCredentials, kmsg.DescribeDelegationToken, kmsg.ListConfigResources,
	} {
		all[key] = func(t *trial) {
			c, req := t.bootstrap(), key.Request()
			req.SetVersion(t.version(key))
			c.write(target.Frame(req))
			c.receive(0, req.ResponseKind())
		}
	}
	return all
}
