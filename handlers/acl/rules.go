package acl

import "github.com/twmb/franz-go/pkg/kmsg"

// A rule is what one API needs. It holds only for the versions that have been read, since a later one
// could name its resources in a new way, as Produce v13 did.
type rule struct {
	maxVersion int16
	check      func(review) error // nil if any client may use the API
}

var rules = map[kmsg.Key]rule{
	kmsg.ApiVersions:               {5, nil},
	kmsg.SASLHandshake:             {1, nil},
	kmsg.SASLAuthenticate:          {2, nil},
	kmsg.GetTelemetrySubscriptions: {0, nil},
	kmsg.PushTelemetry:             {0, nil},

	kmsg.Produce:              {13, typed(produce)},
	kmsg.Fetch:                {18, typed(fetch)},
	kmsg.ListOffsets:          {11, onTopics(describe)},
	kmsg.OffsetForLeaderEpoch: {4, offsetForLeaderEpoch},
	kmsg.DeleteRecords:        {2, onTopics(remove)},

	kmsg.Metadata:                {13, typed(metadata)},
	kmsg.DescribeTopicPartitions: {0, typed(describeTopicPartitions)},
	kmsg.CreateTopics:            {7, typed(createTopics)},
	kmsg.DeleteTopics:            {6, deleteTopics},
	kmsg.CreatePartitions:        {3, onTopics(alter)},

	kmsg.DescribeConfigs:         {4, typed(describeSettings)},
	kmsg.AlterConfigs:            {2, typed(replaceSettings)},
	kmsg.IncrementalAlterConfigs: {1, typed(alterSettings)},
	kmsg.ListConfigResources:     {1, onCluster(describeConfigs)},

	kmsg.FindCoordinator:        {6, typed(findCoordinator)},
	kmsg.JoinGroup:              {9, asMember(func(req *kmsg.JoinGroupRequest) string { return req.Group })},
	kmsg.SyncGroup:              {5, asMember(func(req *kmsg.SyncGroupRequest) string { return req.Group })},
	kmsg.Heartbeat:              {4, asMember(func(req *kmsg.HeartbeatRequest) string { return req.Group })},
	kmsg.LeaveGroup:             {5, asMember(func(req *kmsg.LeaveGroupRequest) string { return req.Group })},
	kmsg.ConsumerGroupHeartbeat: {1, typed(consumerGroupHeartbeat)},
	kmsg.ConsumerGroupDescribe:  {1, typed(consumerGroupDescribe)},
	kmsg.DescribeGroups:         {6, typed(describeGroups)},
	kmsg.ListGroups:             {5, listGroups},
	kmsg.DeleteGroups:           {3, typed(deleteGroups)},
	kmsg.OffsetCommit:           {10, typed(offsetCommit)},
	kmsg.OffsetFetch:            {10, typed(offsetFetch)},
	kmsg.OffsetDelete:           {0, typed(offsetDelete)},

	kmsg.InitProducerID:       {5, typed(initProducerID)},
	kmsg.AddPartitionsToTxn:   {5, typed(addPartitionsToTxn)},
	kmsg.AddOffsetsToTxn:      {4, typed(addOffsetsToTxn)},
	kmsg.TxnOffsetCommit:      {6, typed(txnOffsetCommit)},
	kmsg.EndTxn:               {5, typed(endTxn)},
	kmsg.WriteTxnMarkers:      {2, writeTxnMarkers},
	kmsg.DescribeProducers:    {0, onTopics(read)},
	kmsg.DescribeTransactions: {0, typed(describeTransactions)},
	kmsg.ListTransactions:     {2, listTransactions},

	kmsg.DescribeCluster:              {2, typed(describeCluster)},
	kmsg.DescribeLogDirs:              {5, describeLogDirs},
	kmsg.AlterReplicaLogDirs:          {2, onCluster(alter)},
	kmsg.ElectLeaders:                 {2, onCluster(alter)},
	kmsg.AlterPartitionAssignments:    {1, onCluster(alter)},
	kmsg.ListPartitionReassignments:   {0, onCluster(describe)},
	kmsg.DescribeACLs:                 {3, onCluster(describe)},
	kmsg.CreateACLs:                   {3, onCluster(alter)},
	kmsg.DeleteACLs:                   {3, onCluster(alter)},
	kmsg.DescribeClientQuotas:         {1, onCluster(describeConfigs)},
	kmsg.AlterClientQuotas:            {1, onCluster(alterConfigs)},
	kmsg.DescribeUserSCRAMCredentials: {0, onCluster(describe)},
	kmsg.AlterUserSCRAMCredentials:    {0, onCluster(alter)},
	kmsg.UpdateFeatures:               {2, onClusterAtTop(alter)},
	kmsg.UnregisterBroker:             {0, onCluster(alter)},
	kmsg.DescribeQuorum:               {2, onClusterAtTop(describe)},
	kmsg.AddRaftVoter:                 {1, onCluster(alter)},
	kmsg.RemoveRaftVoter:              {0, onCluster(alter)},
	kmsg.UpdateRaftVoter:              {0, onCluster(clusterAction)},
}

func ruleFor(key, version int16) (_ rule, known bool) {
	r, known := rules[kmsg.Key(key)]
	return r, known && version <= r.maxVersion
}

func typed[Req kmsg.Request](check func(review, Req) error) func(review) error {
	return func(r review) error { return check(r, r.req.(Req)) }
}

func onTopics(operation kmsg.ACLOperation) func(review) error {
	return func(r review) error { return r.needOnTopics(operation) }
}

func onCluster(operation kmsg.ACLOperation) func(review) error {
	return func(r review) error { return r.need(operation, Cluster()) }
}

func onClusterAtTop(operation kmsg.ACLOperation) func(review) error {
	return func(r review) error { return r.needAtTop(operation, Cluster()) }
}

func asMember[Req kmsg.Request](groupOf func(Req) string) func(review) error {
	return typed(func(r review, req Req) error { return r.needAtTop(read, Group(groupOf(req))) })
}
