package main

import (
	"math"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/sluice/sluice/internal/batchtest"
)

// A right is an operation on the one resource of its type that a row's request names.
type right struct {
	on        kmsg.ACLResourceType
	operation kmsg.ACLOperation
}

const (
	onTopic, onGroup, onCluster = kmsg.ACLResourceTypeTopic, kmsg.ACLResourceTypeGroup, kmsg.ACLResourceTypeCluster
	onTransaction               = kmsg.ACLResourceTypeTransactionalId

	toRead, toWrite     = kmsg.ACLOperationRead, kmsg.ACLOperationWrite
	toCreate, toDelete  = kmsg.ACLOperationCreate, kmsg.ACLOperationDelete
	toAlter, toDescribe = kmsg.ACLOperationAlter, kmsg.ACLOperationDescribe
	toAlterConfigs      = kmsg.ACLOperationAlterConfigs
	toDescribeConfigs   = kmsg.ACLOperationDescribeConfigs
	toActAsNode         = kmsg.ACLOperationClusterAction
)

var deniedOn = map[kmsg.ACLResourceType]*kerr.Error{
	onTopic: kerr.TopicAuthorizationFailed, onGroup: kerr.GroupAuthorizationFailed,
	onCluster: kerr.ClusterAuthorizationFailed, onTransaction: kerr.TransactionalIDAuthorizationFailed,
}

// Where a reply has its error codes. Several places are joined by a space.
const (
	atTop, atTopics, atPartitions = ".", ".Topics", ".Topics.Partitions"
	atGroups, atResources         = ".Groups", ".Resources"
	atResults                     = ".Results"

	unlisted = "unlisted" // there is no code, and the resource is left out of a list
	nowhere  = ""
)

// A need is a right, and how Kafka refuses a user who has all of the row's other rights.
type need struct {
	right
	at string
}

func needs(on kmsg.ACLResourceType, operation kmsg.ACLOperation, at string) []need {
	return []need{{right{on, operation}, at}}
}

// A rightsRow is one use of an API, in some of its versions.
type rightsRow struct {
	key      kmsg.Key
	from, to int16
	needs    []need
	tweak    func(*testing.T, kmsg.Request) // of what sampleRequest made
	code     *kerr.Error                    // if it is not that of the right's resource
	changes  bool                           // the request must not name a resource that exists
}

const newest = math.MaxInt16

func row(key kmsg.Key, from, to int16, all ...[]need) rightsRow {
	r := rightsRow{key: key, from: from, to: to}
	for _, some := range all {
		r.needs = append(r.needs, some...)
	}
	return r
}

func always(key kmsg.Key, all ...[]need) rightsRow { return row(key, 0, newest, all...) }

func (r rightsRow) changing() rightsRow {
	r.changes = true
	return r
}

func (r rightsRow) refusedWith(code *kerr.Error) rightsRow {
	r.code = code
	return r
}

func with[Req kmsg.Request](r rightsRow, tweak func(*testing.T, Req)) rightsRow {
	r.tweak = func(t *testing.T, req kmsg.Request) { tweak(t, req.(Req)) }
	return r
}

func rightsTable() []rightsRow {
	var all []rightsRow
	for _, rows := range [][]rightsRow{recordRights, topicRights(), groupRights, transactionRights, clusterRights} {
		all = append(all, rows...)
	}
	return all
}

func plainWrite(t *testing.T, req *kmsg.ProduceRequest) {
	req.Acks, req.Topics[0].Partitions[0].Records = 1, batchtest.Plain(t, time.Now().UnixMilli(), "value")
}

func transactionalWrite(t *testing.T, req *kmsg.ProduceRequest) {
	batch := batchtest.Plain(t, time.Now().UnixMilli(), "value")
	batch.SetTransaction(1<<50, 0, 0)
	req.Acks, req.TransactionID, req.Topics[0].Partitions[0].Records = -1, new(knownTransaction), batch
}

func asFollower(_ *testing.T, req *kmsg.FetchRequest) {
	req.ReplicaID = 7
	if req.Version >= 15 {
		req.ReplicaState.ID = 7
	}
}

var recordRights = []rightsRow{
	with(row(kmsg.Produce, 3, newest, needs(onTopic, toWrite, atPartitions)), plainWrite),
	with(row(kmsg.Produce, 3, newest, needs(onTopic, toWrite, atPartitions), needs(onTransaction, toWrite, atPartitions)),
		transactionalWrite),
	always(kmsg.Fetch, needs(onTopic, toRead, atPartitions)),
	with(always(kmsg.Fetch, needs(onCluster, toActAsNode, atPartitions)).refusedWith(kerr.TopicAuthorizationFailed),
		asFollower),
	always(kmsg.ListOffsets, needs(onTopic, toDescribe, atPartitions)),
	always(kmsg.OffsetForLeaderEpoch, needs(onTopic, toDescribe, atPartitions)),
	always(kmsg.OffsetForLeaderEpoch, needs(onCluster, toActAsNode, atPartitions)).
		refusedWith(kerr.TopicAuthorizationFailed),
	always(kmsg.DeleteRecords, needs(onTopic, toDelete, atPartitions)),
}

func topicRights() []rightsRow {
	rows := []rightsRow{
		with(always(kmsg.Metadata, needs(onTopic, toDescribe, atTopics)),
			func(_ *testing.T, req *kmsg.MetadataRequest) { req.Topics[0].TopicID = [16]byte{} }),
		with(row(kmsg.Metadata, 12, newest, needs(onTopic, toDescribe, atTopics)),
			func(_ *testing.T, req *kmsg.MetadataRequest) { req.Topics[0].Topic = nil }),
		with(always(kmsg.Metadata, needs(onTopic, toDescribe, unlisted)),
			func(_ *testing.T, req *kmsg.MetadataRequest) { req.Topics = nil }),
		always(kmsg.DescribeTopicPartitions, needs(onTopic, toDescribe, atTopics)),
		with(always(kmsg.DescribeTopicPartitions, needs(onTopic, toDescribe, unlisted)),
			func(_ *testing.T, req *kmsg.DescribeTopicPartitionsRequest) { req.Topics = nil }),
		always(kmsg.CreateTopics, needs(onTopic, toCreate, atTopics)), // of no partitions
		always(kmsg.CreateTopics, needs(onCluster, toCreate, atTopics)).refusedWith(kerr.TopicAuthorizationFailed),
		always(kmsg.DeleteTopics, needs(onTopic, toDelete, atTopics)).changing(),
		always(kmsg.CreatePartitions, needs(onTopic, toAlter, atTopics)),
	}
	for on, kind := range map[kmsg.ACLResourceType]kmsg.ConfigResourceType{
		onTopic: kmsg.ConfigResourceTypeTopic, onGroup: kmsg.ConfigResourceTypeGroupConfig,
		onCluster: kmsg.ConfigResourceTypeBroker,
	} {
		name := func(topic string) string {
			return map[kmsg.ACLResourceType]string{onTopic: topic, onGroup: knownGroup, onCluster: "1"}[on]
		}
		rows = append(rows,
			with(always(kmsg.DescribeConfigs, needs(on, toDescribeConfigs, atResources)),
				func(_ *testing.T, req *kmsg.DescribeConfigsRequest) {
					req.Resources[0].ResourceType, req.Resources[0].ResourceName = kind,
						name(req.Resources[0].ResourceName)
				}),
			with(always(kmsg.AlterConfigs, needs(on, toAlterConfigs, atResources)),
				func(_ *testing.T, req *kmsg.AlterConfigsRequest) {
					req.Resources[0].ResourceType, req.Resources[0].ResourceName = kind,
						name(req.Resources[0].ResourceName)
				}),
			with(always(kmsg.IncrementalAlterConfigs, needs(on, toAlterConfigs, atResources)),
				func(_ *testing.T, req *kmsg.IncrementalAlterConfigsRequest) {
					req.Resources[0].ResourceType, req.Resources[0].ResourceName = kind,
						name(req.Resources[0].ResourceName)
				}))
	}
	return rows
}

func findTransactions(_ *testing.T, req *kmsg.FindCoordinatorRequest) {
	req.CoordinatorType, req.CoordinatorKey, req.CoordinatorKeys = 1, knownTransaction, []string{knownTransaction}
}

func allOffsets(_ *testing.T, req *kmsg.OffsetFetchRequest) {
	req.Topics, req.Groups[0].Topics = nil, nil
}

var groupRights = []rightsRow{
	row(kmsg.FindCoordinator, 0, 3, needs(onGroup, toDescribe, atTop)),
	row(kmsg.FindCoordinator, 4, newest, needs(onGroup, toDescribe, ".Coordinators")),
	with(row(kmsg.FindCoordinator, 1, 3, needs(onTransaction, toDescribe, atTop)), findTransactions),
	with(row(kmsg.FindCoordinator, 4, newest, needs(onTransaction, toDescribe, ".Coordinators")), findTransactions),
	always(kmsg.JoinGroup, needs(onGroup, toRead, atTop)),
	always(kmsg.SyncGroup, needs(onGroup, toRead, atTop)),
	always(kmsg.Heartbeat, needs(onGroup, toRead, atTop)),
	always(kmsg.LeaveGroup, needs(onGroup, toRead, atTop)),
	always(kmsg.ConsumerGroupHeartbeat, needs(onGroup, toRead, atTop), needs(onTopic, toDescribe, atTop)),
	always(kmsg.ConsumerGroupDescribe, needs(onGroup, toDescribe, atGroups)),
	always(kmsg.DescribeGroups, needs(onGroup, toDescribe, atGroups)),
	always(kmsg.ListGroups, needs(onGroup, toDescribe, unlisted)),
	always(kmsg.DeleteGroups, needs(onGroup, toDelete, atGroups)).changing(),
	always(kmsg.OffsetCommit, needs(onGroup, toRead, atPartitions), needs(onTopic, toRead, atPartitions)),
	row(kmsg.OffsetFetch, 0, 1, needs(onGroup, toDescribe, atPartitions), needs(onTopic, toDescribe, atPartitions)),
	row(kmsg.OffsetFetch, 2, 7, needs(onGroup, toDescribe, atTop), needs(onTopic, toDescribe, atPartitions)),
	row(kmsg.OffsetFetch, 8, newest, needs(onGroup, toDescribe, atGroups),
		needs(onTopic, toDescribe, atGroups+atPartitions)),
	with(row(kmsg.OffsetFetch, 2, 7, needs(onGroup, toDescribe, atTop), needs(onTopic, toDescribe, unlisted)),
		allOffsets),
	with(row(kmsg.OffsetFetch, 8, newest, needs(onGroup, toDescribe, atGroups), needs(onTopic, toDescribe, unlisted)),
		allOffsets),
	with(always(kmsg.OffsetDelete, needs(onGroup, toDelete, atTop), needs(onTopic, toRead, atPartitions)),
		func(_ *testing.T, req *kmsg.OffsetDeleteRequest) { req.Topics[0].Partitions[0].Partition = 9 }),
}

func idempotent(_ *testing.T, req *kmsg.InitProducerIDRequest) { req.TransactionalID = nil }

var transactionRights = []rightsRow{
	always(kmsg.InitProducerID, needs(onTransaction, toWrite, atTop)), // with no timeout, so it fences nobody
	with(always(kmsg.InitProducerID, needs(onCluster, kmsg.ACLOperationIdempotentWrite, atTop)), idempotent),
	with(always(kmsg.InitProducerID, needs(onTopic, toWrite, atTop)).refusedWith(kerr.ClusterAuthorizationFailed),
		idempotent),
	row(kmsg.AddPartitionsToTxn, 0, 3, needs(onTransaction, toWrite, atPartitions),
		needs(onTopic, toWrite, atPartitions)),
	row(kmsg.AddPartitionsToTxn, 4, newest, needs(onCluster, toActAsNode, atTop)),
	always(kmsg.AddOffsetsToTxn, needs(onTransaction, toWrite, atTop), needs(onGroup, toRead, atTop)),
	always(kmsg.TxnOffsetCommit, needs(onTransaction, toWrite, atPartitions), needs(onGroup, toRead, atPartitions),
		needs(onTopic, toRead, atPartitions)),
	always(kmsg.EndTxn, needs(onTransaction, toWrite, atTop)),
	always(kmsg.WriteTxnMarkers, needs(onCluster, toActAsNode, ".Markers"+atPartitions)).changing(),
	always(kmsg.WriteTxnMarkers, needs(onCluster, toAlter, ".Markers"+atPartitions)).changing(),
	always(kmsg.DescribeProducers, needs(onTopic, toRead, atPartitions)),
	always(kmsg.DescribeTransactions, needs(onTransaction, toDescribe, ".TransactionStates")),
	always(kmsg.ListTransactions, needs(onTransaction, toDescribe, unlisted)),
}

func anyACL(_ *testing.T, req *kmsg.DescribeACLsRequest) {
	req.ResourceType, req.ResourcePatternType = onTopic, kmsg.ACLResourcePatternTypeAny
	req.Operation, req.PermissionType = kmsg.ACLOperationAny, kmsg.ACLPermissionTypeAny
}

var clusterRights = []rightsRow{
	always(kmsg.ApiVersions),
	always(kmsg.DescribeCluster),
	row(kmsg.DescribeLogDirs, 0, 2, needs(onCluster, toDescribe, nowhere)),
	row(kmsg.DescribeLogDirs, 3, newest, needs(onCluster, toDescribe, atTop)),
	always(kmsg.AlterReplicaLogDirs, needs(onCluster, toAlter, atPartitions)).changing(),
	row(kmsg.ElectLeaders, 0, 0, needs(onCluster, toAlter, atPartitions)),
	row(kmsg.ElectLeaders, 1, newest, needs(onCluster, toAlter, atTop+" "+atPartitions)),
	always(kmsg.AlterPartitionAssignments, needs(onCluster, toAlter, atTop+" "+atPartitions)),
	always(kmsg.ListPartitionReassignments, needs(onCluster, toDescribe, atTop)),
	always(kmsg.ListConfigResources, needs(onCluster, toDescribeConfigs, atTop)),
	with(always(kmsg.DescribeACLs, needs(onCluster, toDescribe, atTop)), anyACL),
	with(always(kmsg.CreateACLs, needs(onCluster, toAlter, atResults)), func(_ *testing.T, req *kmsg.CreateACLsRequest) {
		req.Creations = []kmsg.CreateACLsRequestCreation{allowed("unused", right{onTopic, toRead}, knownTopic)}
	}),
	with(always(kmsg.DeleteACLs, needs(onCluster, toAlter, atResults)), func(_ *testing.T, req *kmsg.DeleteACLsRequest) {
		req.Filters = []kmsg.DeleteACLsRequestFilter{aclsOf("unused")}
	}),
	always(kmsg.DescribeClientQuotas, needs(onCluster, toDescribeConfigs, atTop)),
	always(kmsg.AlterClientQuotas, needs(onCluster, toAlterConfigs, ".Entries")),
	always(kmsg.DescribeUserSCRAMCredentials, needs(onCluster, toDescribe, atTop+" "+atResults)),
	always(kmsg.AlterUserSCRAMCredentials, needs(onCluster, toAlter, atResults)),
	always(kmsg.DescribeQuorum, needs(onCluster, toDescribe, atTop)),
	always(kmsg.UpdateFeatures, needs(onCluster, toAlter, atTop)),
	with(always(kmsg.UnregisterBroker, needs(onCluster, toAlter, atTop)),
		func(_ *testing.T, req *kmsg.UnregisterBrokerRequest) { req.BrokerID = 999 }),
	always(kmsg.AddRaftVoter, needs(onCluster, toAlter, atTop)),
	always(kmsg.RemoveRaftVoter, needs(onCluster, toAlter, atTop)),
	always(kmsg.UpdateRaftVoter, needs(onCluster, toActAsNode, atTop)),
}
