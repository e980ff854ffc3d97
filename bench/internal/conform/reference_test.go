package conform

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/sluice/sluice/bench/internal/target"
	"github.com/sluice/sluice/internal/reference"
)

// widerInKafka has Kafka's versions of the APIs for which they are not the broker's.
var widerInKafka = map[string]string{"DeleteGroups": "0-3", "ApiVersions": "0-5"}

var apisByPurpose = []struct{ purpose, apis string }{
	{"Connecting", "ApiVersions SaslHandshake SaslAuthenticate Metadata FindCoordinator"},
	{"Records", "Produce Fetch ListOffsets OffsetForLeaderEpoch InitProducerId DeleteRecords DescribeProducers"},
	{"Groups", "JoinGroup SyncGroup Heartbeat LeaveGroup ConsumerGroupHeartbeat ConsumerGroupDescribe " +
		"OffsetCommit OffsetFetch OffsetDelete ListGroups DescribeGroups DeleteGroups"},
	{"Transactions", "AddPartitionsToTxn AddOffsetsToTxn EndTxn TxnOffsetCommit WriteTxnMarkers " +
		"DescribeTransactions ListTransactions"},
	{"Topics and settings", "CreateTopics DeleteTopics CreatePartitions DescribeConfigs AlterConfigs " +
		"IncrementalAlterConfigs ListConfigResources"},
	{"Replicas", "ElectLeaders AlterPartitionReassignments ListPartitionReassignments DescribeLogDirs " +
		"AlterReplicaLogDirs"},
	{"The cluster", "DescribeCluster DescribeQuorum AddRaftVoter RemoveRaftVoter UnregisterBroker UpdateFeatures"},
	{"Access", "DescribeAcls CreateAcls DeleteAcls DescribeClientQuotas AlterClientQuotas " +
		"DescribeUserScramCredentials AlterUserScramCredentials"},
}

func (r Report) ranges() map[string]string {
	ranges := map[string]string{}
	for key, offered := range r.advertised {
		ranges[target.APIName(key)] = fmt.Sprint(offered.Min, "-", offered.Max)
		if offered.Min == offered.Max {
			ranges[target.APIName(key)] = fmt.Sprint(offered.Min)
		}
	}
	return ranges
}

// checkReference holds the compatibility page to what the broker advertised, and to the cases in which it differed.
func checkReference(t *testing.T, report Report) {
	table, unlisted := "| Purpose | APIs and versions |\n|---|---|\n", report.ranges()
	for _, row := range apisByPurpose {
		var cells []string
		for api := range strings.FieldsSeq(row.apis) {
			assert.Contains(t, unlisted, api, "the broker does not advertise it")
			cell := api + " " + unlisted[api]
			if kafkas, differs := widerInKafka[api]; differs {
				cell += " (" + kafkas + ")"
			}
			cells = append(cells, cell)
			delete(unlisted, api)
		}
		table += "| " + row.purpose + " | " + strings.Join(cells, ", ") + " |\n"
	}
	assert.Empty(t, unlisted, "add these to apisByPurpose")
	reference.Check(t, "compatibility.md", "## APIs", table)

	var differences string
	for _, r := range report.With(Differs) {
		differences += reference.Item("In `" + r.Name + "`, " + r.Why + ".")
	}
	reference.Check(t, "compatibility.md", "## The conformance suite", differences)
}
