package node

import (
	"math"

	"github.com/twmb/franz-go/pkg/kmsg"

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
		{Name: minSessionName, Default: "6000", Check: between(1, math.MaxInt32),
			Doc: "The bounds on a classic member's session timeout."},
		{Name: maxSessionName, Default: "1800000", Check: between(1, math.MaxInt32),
			Doc: "The bounds on a classic member's session timeout."},
		{Name: initialDelayName, Default: "3000", Check: between(0, math.MaxInt32),
			Doc: "How long a new group waits for more members."},
		{Name: groupSizeName, Default: "5000", Check: between(1, math.MaxInt32),
			Doc: "The most members of a classic group."},
		{Name: groupBudgetName, Default: "268435456", Check: between(1<<10, math.MaxInt32),
			Doc: "The memory for a broker's groups. Beyond it, new members and new offsets are refused."},
		{Name: offsetMetadataName, Default: "4096", Check: between(0, math.MaxInt16),
			Doc: "The longest metadata of a committed offset."},
		{Name: commitTimeoutName, Default: "5000", Check: between(1, math.MaxInt32),
			Doc: "How long a commit waits to be replicated."},
		{Name: offsetsRetentionName, Default: "10080", Check: between(1, centuryInMinutes),
			Doc: "How long an unused group's offsets are kept."},
		{Name: offsetsSweepName, Default: "600000", Check: between(10, math.MaxInt32), Type: kmsg.ConfigTypeLong,
			Doc: "How often expired offsets are looked for."},
		{Name: offsetsPartitionsName, Default: "50", Check: between(1, topicconfig.MaxTopicPartitions),
			Doc: "The number of partitions of `__consumer_offsets`."},
		{Name: offsetsReplicasName, Check: between(1, metadata.MaxBrokers), Type: kmsg.ConfigTypeShort,
			Doc: "The replication factor of `__consumer_offsets`. The default is three, or fewer in a smaller cluster."},
		{Name: offsetsSegmentName, Default: "104857600", Check: between(1<<20, math.MaxInt32),
			Doc: "The `segment.bytes` of `__consumer_offsets`."},
	}
}
