package main

import (
	"crypto/rand"
	"time"

	"github.com/sluice/sluice/examples/broker/internal/api"
	"github.com/sluice/sluice/examples/broker/internal/group"
	"github.com/sluice/sluice/examples/broker/internal/groupapi"
	"github.com/sluice/sluice/planes/settings"
)

func (n *node) newGroups(s *settings.Settings) *groupapi.Coordinator {
	return groupapi.New(groupapi.Options{
		Replicas: n.replicas, Logger: n.logger, CommitTimeout: millis(s, commitTimeoutName),
		Groups: group.Config{
			MinSession: millis(s, minSessionName), MaxSession: millis(s, maxSessionName), InitialDelay: millis(s, initialDelayName),
			MaxMembers: int(number(s, groupSizeName)), MaxMetadataBytes: int(number(s, offsetMetadataName)),
			Retention: time.Duration(number(s, offsetsRetentionName)) * time.Minute, SweepEvery: millis(s, offsetsSweepName),
			Budget: &group.Budget{MaxBytes: int64(number(s, groupBudgetName))}, NewID: rand.Text,
		},
	})
}

func offsetsTopic(s *settings.Settings) api.OffsetsTopic {
	return api.OffsetsTopic{
		Partitions: number(s, offsetsPartitionsName), ReplicationFactor: number(s, offsetsReplicasName), SegmentBytes: number(s, offsetsSegmentName),
	}
}
