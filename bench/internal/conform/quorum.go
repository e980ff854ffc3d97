package conform

import (
	"math"
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// Nothing here changes a cluster: each request names another cluster or a node that cannot exist, or only validates.

const metadataLog, noSuchNode = "__cluster_metadata", math.MaxInt32 - 1

func (t *trial) describeQuorum(topic string) kmsg.DescribeQuorumResponseTopicPartition {
	resp := call(t.controller(), &kmsg.DescribeQuorumRequest{Topics: []kmsg.DescribeQuorumRequestTopic{
		{Topic: topic, Partitions: []kmsg.DescribeQuorumRequestTopicPartition{{}}},
	}})
	t.code("DescribeQuorum", resp.ErrorCode, nil)
	return one(t, "partitions", one(t, "topics", resp.Topics).Partitions)
}

// tryFeature needs the version that can validate. The first version can only be given a feature that does not exist.
func (t *trial) tryFeature(name string, level int16) *kmsg.UpdateFeaturesResponse {
	return call(t.controller(), &kmsg.UpdateFeaturesRequest{
		TimeoutMillis: waitMillis, ValidateOnly: true,
		FeatureUpdates: []kmsg.UpdateFeaturesRequestFeatureUpdate{{Feature: name, MaxVersionLevel: level, UpgradeType: 1}},
	})
}

func (tp *topic) moveTo(dir string) int16 {
	resp := call(tp.conn(), &kmsg.AlterReplicaLogDirsRequest{Dirs: []kmsg.AlterReplicaLogDirsRequestDir{
		{Dir: dir, Topics: []kmsg.AlterReplicaLogDirsRequestDirTopic{{Topic: tp.name, Partitions: []int32{0}}}},
	}})
	return one(tp.t, "partitions", one(tp.t, "topics", resp.Topics).Partitions).ErrorCode
}

var quorumUses = map[kmsg.Key]func(*trial){
	kmsg.DescribeQuorum: func(t *trial) {
		state := t.describeQuorum(metadataLog)
		t.code("the metadata's quorum", state.ErrorCode, nil)
		leads := func(v kmsg.DescribeQuorumResponseTopicPartitionReplicaState) bool {
			return v.ReplicaID == state.LeaderID && v.LogEndOffset >= state.HighWatermark
		}
		t.check(state.HighWatermark > 0 && slices.ContainsFunc(state.CurrentVoters, leads),
			"the leader is not a voter that has the whole log: %s", show(state))
	},
	kmsg.AddRaftVoter: func(t *trial) {
		req := &kmsg.AddRaftVoterRequest{ClusterID: new(t.newName()), TimeoutMillis: waitMillis, AckWhenCommitted: true}
		t.code("a voter for another cluster", call(t.controller(), req).ErrorCode, kerr.InconsistentClusterID)
	},
	kmsg.RemoveRaftVoter: func(t *trial) {
		req := &kmsg.RemoveRaftVoterRequest{ClusterID: new(t.newName()), VoterID: noSuchNode}
		t.code("a voter of another cluster", call(t.controller(), req).ErrorCode, kerr.InconsistentClusterID)
	},
	kmsg.UnregisterBroker: func(t *trial) {
		resp := call(t.controller(), &kmsg.UnregisterBrokerRequest{BrokerID: noSuchNode})
		t.code("a broker that never registered", resp.ErrorCode, kerr.BrokerIDNotRegistered)
	},
	kmsg.UpdateFeatures: func(t *trial) {
		t.code("an unknown feature", t.tryFeature(t.newName(), 1).ErrorCode, kerr.InvalidUpdateVersion)
	},
	kmsg.AlterReplicaLogDirs: func(t *trial) {
		tp := t.filledTopic()
		dirs := call(tp.conn(), &kmsg.DescribeLogDirsRequest{
			Topics: []kmsg.DescribeLogDirsRequestTopic{{Topic: tp.name, Partitions: []int32{0}}},
		}).Dirs
		dirs = slices.DeleteFunc(dirs, func(dir kmsg.DescribeLogDirsResponseDir) bool { return len(dir.Topics) == 0 })
		t.code("a move to where the replica is", tp.moveTo(one(t, "directories", dirs).Dir), nil)
		t.code("a move to no directory", tp.moveTo("/"+tp.name), kerr.LogDirNotFound)
	},
}

var quorumRules = []Case{
	rule("DescribeQuorum/other-topic", "only the metadata's log has a quorum", func(t *trial) {
		t.code("the partition", t.describeQuorum(t.newName()).ErrorCode, kerr.UnknownTopicOrPartition)
	}),
	rule("AddRaftVoter/incomplete", "a voter needs a directory id and a listener", func(t *trial) {
		req := &kmsg.AddRaftVoterRequest{TimeoutMillis: waitMillis, VoterID: noSuchNode, AckWhenCommitted: true}
		t.code("no directory", call(t.controller(), req).ErrorCode, kerr.InvalidRequest)
		req.VoterDirectoryID = [16]byte{1}
		t.code("no listener", call(t.controller(), req).ErrorCode, kerr.InvalidRequest)
	}),
	rule("UpdateFeatures/levels", "a feature may be set to the level it has, and not beyond its range", func(t *trial) {
		t.need(kmsg.UpdateFeatures, 1)
		t.use(kmsg.ApiVersions, 4) // the next version must name the node too
		versions := call(t.controller(), &kmsg.ApiVersionsRequest{ClientSoftwareName: "conform", ClientSoftwareVersion: "1"})
		t.check(len(versions.FinalizedFeatures) > 0, "ApiVersions lists no finalized feature")
		for _, f := range versions.FinalizedFeatures {
			t.code(f.Name+" as it is", t.tryFeature(f.Name, f.MaxVersionLevel).ErrorCode, nil)
			t.code(f.Name+" out of range", t.tryFeature(f.Name, math.MaxInt16).ErrorCode, kerr.InvalidUpdateVersion)
		}
	}),
}
