package differ

import (
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"
)

// listed is every difference that a run allows. `bench conform --list-differences` prints it.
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
		"DeleteTopics", "ErrorCode, Topics", "topics are named both by name and by id", "Kafka refuses one that is named in both ways.",
		all(asked("TopicID", isSet), asked("Topic", isSet), either(kafka(kerr.InvalidRequest), missing, surplus)),
	},
	{
		"AlterConfigs, IncrementalAlterConfigs", "ErrorCode", "the topic's name is empty", "Sluice calls the name invalid, and Kafka the request.",
		all(within(`TOPIC ""`), kafka(kerr.InvalidRequest), sluice(kerr.InvalidTopicException)),
	},
	{
		"DeleteTopics", "Topics", "a topic's id comes with a time-out of 0 or less", "Kafka times out before it has found the name.",
		all(askedFor("TimeoutMillis", 0, -1), asked("TopicID", isSet), either(missing, surplus)),
	},
	{
		"DeleteTopics", "ErrorCode", "there is neither a name nor an id", "Sluice says that the id is unknown.",
		all(within("[null]"), kafka(kerr.InvalidRequest), sluice(kerr.UnknownTopicID)),
	},
	{
		"DescribeConfigs", "ConfigSynonyms", "Kafka's broker setting has no default, on a store", "The store names it, with the topic's default.",
		all(surplus, within(`"flush.ms"`, `"retention.ms"`, `"segment.ms"`, `"segment.jitter.ms"`)),
	},
	{
		"DescribeConfigs", "ErrorCode", "another resource's type is unknown", "Kafka refuses them all.",
		all(askedFor("ResourceType", 0, 99), kafka(kerr.InvalidRequest)),
	},
}

var listedForClusters = []listing{
	{
		"Metadata, DescribeCluster, DescribeQuorum", "ControllerID, Partitions.LeaderID", "there are several nodes",
		"Kafka names a broker at random, and each elects its own controller.", func(m mismatch) bool { return m.several },
	},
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
