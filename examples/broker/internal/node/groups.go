package node

import (
	"cmp"
	"time"

	"github.com/sluice/sluice/examples/broker/internal/api"
	"github.com/sluice/sluice/examples/broker/internal/api/groupstore"
	"github.com/sluice/sluice/handlers/groups"
	"github.com/sluice/sluice/planes/settings"
)

func (n *node) newGroups(s *settings.Settings) (*groups.Coordinator, error) {
	return groupstore.NewCoordinator(n.replicas, n.logger, groups.Limits{
		MinSession:       millis(s, minSessionName),
		MaxSession:       millis(s, maxSessionName),
		InitialDelay:     millis(s, initialDelayName),
		MaxMembers:       int(number(s, groupSizeName)),
		MaxBytes:         int64(number(s, groupBudgetName)),
		MaxMetadataBytes: cmp.Or(int(number(s, offsetMetadataName)), -1),
		CommitTimeout:    millis(s, commitTimeoutName),
		Retention:        time.Duration(number(s, offsetsRetentionName)) * time.Minute,
		RetentionCheck:   millis(s, offsetsSweepName),
		Consumer:         n.liveConsumerLimits(s),
	}, n.verify)
}

func offsetsTopic(s *settings.Settings) api.InternalTopic {
	return api.InternalTopic{
		Partitions: number(s, offsetsPartitionsName), ReplicationFactor: number(s, offsetsReplicasName), SegmentBytes: number(s, offsetsSegmentName),
	}
}
