package node

import (
	"math"

	"github.com/sluice/sluice/examples/broker/internal/cluster/metadata"
	"github.com/sluice/sluice/handlers/logs/topicconfig"
	"github.com/sluice/sluice/planes/settings"
)

const (
	minSessionName        = "group.min.session.timeout.ms"
	maxSessionName        = "group.max.session.timeout.ms"
	initialDelayName      = "group.initial.rebalance.delay.ms"
	groupSizeName         = "group.max.size"
	groupBudgetName       = "group.coordinator.max.bytes"
	offsetMetadataName    = "offset.metadata.max.bytes"
	commitTimeoutName     = "offsets.commit.timeout.ms"
	offsetsRetentionName  = "offsets.retention.minutes"
	offsetsSweepName      = "offsets.retention.check.interval.ms"
	offsetsPartitionsName = "offsets.topic.num.partitions"
	offsetsReplicasName   = "offsets.topic.replication.factor"
	offsetsSegmentName    = "offsets.topic.segment.bytes"
)

func groupSettings() []settings.Setting {
	const centuryInMinutes = 100 * 365 * 24 * 60
	return []settings.Setting{
		{Name: minSessionName, Default: "6000", Check: between(1, math.MaxInt32)},
		{Name: maxSessionName, Default: "1800000", Check: between(1, math.MaxInt32)},
		{Name: initialDelayName, Default: "3000", Check: between(0, math.MaxInt32)},
		{Name: groupSizeName, Default: "5000", Check: between(1, math.MaxInt32)},
		{Name: groupBudgetName, Default: "268435456", Check: between(1<<10, math.MaxInt32)},
		{Name: offsetMetadataName, Default: "4096", Check: between(0, math.MaxInt16)},
		{Name: commitTimeoutName, Default: "5000", Check: between(1, math.MaxInt32)},
		{Name: offsetsRetentionName, Default: "10080", Check: between(1, centuryInMinutes)},
		{Name: offsetsSweepName, Default: "600000", Check: between(10, math.MaxInt32)},
		{Name: offsetsPartitionsName, Default: "50", Check: between(1, topicconfig.MaxTopicPartitions)},
		{Name: offsetsReplicasName, Check: between(1, metadata.MaxBrokers)},
		{Name: offsetsSegmentName, Default: "104857600", Check: between(1<<20, math.MaxInt32)},
	}
}
