package differ

import (
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// listed is every difference that a run allows. A test keeps docs/compatibility.md the same.
var listed = slices.Concat(listedInGeneral, listedForRecords, listedForGroups, listedForTopics, listedForClusters)

var listedInGeneral = []listing{
	{"", "ErrorMessage, Documentation", "always", "The wording is Sluice's own.", always},
	{
		"", "Topics, Markers", "a topic is named with no partitions", "Only one of the two echoes it.",
		hollow,
	},
	{
		"", "Topics, Partitions, Groups, TransactionStates, Resources, Results, Entries", "a request names something twice",
		"One answers it once, and the other twice.",
		all(repeats, either(missing, surplus)),
	},
	{
		"Fetch, ListOffsets, OffsetForLeaderEpoch, DeleteRecords, AlterPartitionReassignments", "ErrorCode", "a partition is named twice",
		"Sluice refuses the repeat, to bound a request's work.",
		all(repeats, either(kafka(kerr.InvalidRequest), sluice(kerr.InvalidRequest))),
	},
	{
		"CreateTopics, CreatePartitions, DeleteTopics, ElectLeaders, AlterPartitionReassignments, ListPartitionReassignments",
		"ErrorCode", "the time-out is 0 or less", "Kafka times out at once. Sluice allows 5 seconds.",
		all(askedFor("TimeoutMillis", 0, -1), kafka(kerr.RequestTimedOut)),
	},
	{
		"Produce, Fetch, CreateAcls, IncrementalAlterConfigs", "ErrorCode", "a codec, limit, operation or type has no meaning",
		"Kafka fails with UNKNOWN_SERVER_ERROR, often for the whole request. Sluice judges each entry.",
		kafka(kerr.UnknownServerError),
	},
}

var addedThoughRefused = listing{
	"Produce", "ErrorCode", "a transactional batch is refused, from v12",
	"The code is the same, but Kafka has added the partition to the transaction.", never,
}

var listedForRecords = []listing{
	addedThoughRefused,
	{"Produce", "LogStartOffset", "the batch is refused", "Sluice gives -1. Kafka does for some codes.", refused},
	{
		"Produce", "LogAppendTime", "a batch is repeated", "Kafka gives the batch's own time, even with CreateTime.",
		all(shown("", "-1"), sent(func(b kmsg.RecordBatch) bool { return b.ProducerID >= 0 })),
	},
	{
		"Produce", "ErrorCode, connection", "a batch claims log-append time", "Each refuses it on the kind of topic where the other does not.",
		sent(func(b kmsg.RecordBatch) bool { return b.Attributes&logAppendTimeBit != 0 }),
	},
	{
		"Produce", "ErrorCode", "a producer's first batch is not at sequence 0", "See above.",
		all(kafka(nil), sluice(kerr.OutOfOrderSequenceNumber), sent(func(b kmsg.RecordBatch) bool { return b.FirstSequence > 0 })),
	},
	{
		"Produce", "ErrorCode", "a transactional batch has a negative epoch", "Sluice calls the batch invalid, and Kafka the epoch.",
		all(sluice(kerr.InvalidRecord), sent(func(b kmsg.RecordBatch) bool { return b.Attributes&transactionalBit != 0 && b.ProducerEpoch < 0 })),
	},
	{
		"Produce", "ErrorCode", "the partition is not in the transaction, before v11",
		"Kafka may say TRANSACTION_ABORTABLE, which those clients do not know.",
		all(versions(3, 10), kafka(kerr.TransactionAbortable), sluice(kerr.InvalidTxnState)),
	},
	{
		"Fetch", "TimestampDelta, TimestampDelta64, Records.Length", "a batch with log-append time was compressed again",
		"Readers ignore its records' own times.", hasOwnTimeRewritten,
	},
	{"Fetch", "AbortedTransactions", "the partition is refused", "Sluice gives null. Kafka does for some codes.", refused},
	{
		"Fetch", "ErrorCode", "the last fetched epoch is unknown", "Kafka says OFFSET_OUT_OF_RANGE. Sluice judges the offset alone.",
		all(askedFor("LastFetchedEpoch", 0, 1), kafka(kerr.OffsetOutOfRange), sluice(nil)),
	},
	{
		"Fetch", "ErrorCode", "a session's topic has been deleted", "Sluice says that the id is unknown, and Kafka the name.",
		all(kafka(kerr.UnknownTopicOrPartition), sluice(kerr.UnknownTopicID)),
	},
	{
		"Fetch", "Header.Attributes", "a marker is in a topic with LogAppendTime", "Sluice does not flag its time, which is the broker's anyway.",
		shown("56", "48"),
	},
	{
		"Fetch", "Topics, Partitions", "one request names a topic and forgets it", "Sluice forgets last.",
		all(missing, namesWhatItForgets),
	},
	{
		"ListOffsets", "Offset, Timestamp, LeaderEpoch", "the replica id is -2, for debugging", "Sluice answers as to a consumer.",
		askedFor("ReplicaID", -2),
	},
	{
		"OffsetForLeaderEpoch", "EndOffset, LeaderEpoch", "the epoch is below -1", "Sluice takes it for unknown.",
		all(askedFor("LeaderEpoch", -2), shown("", "-1")),
	},
	{
		"EndTxn", "ErrorCode", "a commit follows an abort, in v5", "Sluice says PRODUCER_FENCED, as after a time-out.",
		all(versions(5, 5), kafka(kerr.InvalidTxnState), sluice(kerr.ProducerFenced)),
	},
}

var phantomGroup = listing{
	"JoinGroup, OffsetCommit, TxnOffsetCommit", "ErrorCode", "a new group's first request stores nothing",
	"The code is the same, but Kafka keeps an empty group.", never,
}

var listedForGroups = []listing{
	phantomGroup,
	{
		"LeaveGroup", "Members.ErrorCode", "a member is named twice", "Kafka no longer knows it the second time.",
		all(repeats, kafka(kerr.UnknownMemberID), sluice(nil)),
	},
	{
		"FindCoordinator", "ErrorCode", "the key's type is unknown", "Sluice says UNSUPPORTED_VERSION, as for share groups.",
		all(askedFor("CoordinatorType", -1, 3), sluice(kerr.UnsupportedVersion)),
	},
	{
		"OffsetDelete", "ErrorCode", "a member has dropped the topic since the last rebalance", "Kafka still refuses.",
		all(kafka(kerr.GroupSubscribedToTopic), sluice(nil)),
	},
	{
		"ConsumerGroupHeartbeat", "Assignment", "the member's epoch is behind", "Sluice repeats the assignment, in case it was lost.",
		all(shown("null", ""), isBehind),
	},
	{
		"ConsumerGroupHeartbeat", "ErrorCode", "a static member joins again with the same member id", "Sluice lets it, since it is the same process.",
		all(kafka(kerr.UnreleasedInstanceID), sluice(nil), askedFor("MemberEpoch", 0)),
	},
	{
		"DescribeGroups", "MemberAssignment", "the members have joined again", "Kafka shows the last assignment until the next.",
		shown("", `""`),
	},
}

var listedForTopics = []listing{
	{
		"Metadata", "ErrorCode", "the request creates the topic", "Sluice waits for it, so the client need not ask again.",
		all(within(`auto"`), kafka(kerr.UnknownTopicOrPartition), sluice(nil, kerr.LeaderNotAvailable)),
	},
	{
		"Metadata", "Brokers, ClusterID, ControllerID, Topics, AuthorizedOperations, ErrorCode", "v10 or v11 names a topic by id",
		"Kafka refuses the request. Sluice answers as in v12.",
		all(versions(10, 11), asked("TopicID", isSet)),
	},
	{
		"CreateTopics", "Configs.Value", "a value has another spelling", "Kafka echoes it. Sluice gives it as DescribeConfigs will.",
		func(m mismatch) bool { return asked("Value", m.values[0].Equal)(m) },
	},
	{
		"CreateTopics, DescribeConfigs", "Source, ConfigSynonyms, ConfigSynonyms.Name", "the setting is min.insync.replicas",
		"Kafka stores a default for the cluster when it first starts.", within(`"min.insync.replicas"`),
	},
	{
		"DescribeConfigs", "ErrorCode", "another resource's type is unknown", "Kafka refuses them all.",
		all(askedFor("ResourceType", 0, 99), kafka(kerr.InvalidRequest)),
	},
}

var listedForClusters = []listing{
	{
		"ApiVersions", "ApiKeys, ApiKeys.MaxVersion, SupportedFeatures, FinalizedFeatures, FinalizedFeaturesEpoch", "always",
		"Each has its own APIs and features.", always,
	},
	{"DescribeLogDirs", "Size, UsableBytes, TotalBytes", "always", "They depend on the disk and the compressor.", always},
	{"DescribeLogDirs", "Partitions.UnknownTags", "always", "Tag 10000 carries a partition's traffic, for balancing.", always},
	{
		"DescribeQuorum", "HighWatermark, LeaderEpoch, LogEndOffset, ReplicaDirectoryID", "always",
		"Each has its own metadata log.", always,
	},
	{
		"AlterReplicaLogDirs", "ErrorCode", "the topic's name is too long", "Sluice says that there is no such topic.",
		all(kafka(kerr.InvalidTopicException), sluice(kerr.UnknownTopicOrPartition)),
	},
	{
		"ElectLeaders", "Topics", "the type of election is unknown", "Kafka repeats the refusal for each partition.",
		all(askedFor("ElectionType", 2), missing),
	},
	{
		"DescribeCluster", "ErrorCode", "a broker is asked for the controllers", "Sluice lists them.",
		all(askedFor("EndpointType", 2), kafka(kerr.MismatchedEndpointType), sluice(nil)),
	},
	{"DescribeCluster", "ClusterID, EndpointType", "the request is refused", "Sluice fills them in all the same.", refused},
	{
		"CreateAcls, DescribeAcls, DeleteAcls", "connection, ErrorCode", "a type or an operation is unknown",
		"Kafka hangs up, or matches nothing. Sluice says INVALID_REQUEST.",
		either(askedFor("ResourceType", 0, 99), askedFor("ResourcePatternType", 0), askedFor("Operation", 0, 99), askedFor("PermissionType", 0)),
	},
}

func namesWhatItForgets(m mismatch) bool {
	req := m.req.(*kmsg.FetchRequest)
	return slices.ContainsFunc(req.ForgottenTopics, func(f kmsg.FetchRequestForgottenTopic) bool {
		return slices.ContainsFunc(req.Topics, func(t kmsg.FetchRequestTopic) bool { return t.Topic == f.Topic && t.TopicID == f.TopicID })
	})
}

func isBehind(m mismatch) bool {
	return int64(m.req.(*kmsg.ConsumerGroupHeartbeatRequest).MemberEpoch) < m.holders[0].FieldByName("MemberEpoch").Int()
}

// hasOwnTimeRewritten relies on the records of a generated batch being milliseconds apart.
func hasOwnTimeRewritten(m mismatch) bool {
	delta := m.holders[1].FieldByName("TimestampDelta64").Int()
	return max(delta, -delta) > 60_000
}
