package main

import (
	"fmt"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/sluice/sluice/examples/broker/internal/testkit/clustertest"
)

func TestTheOnlyBrokerOfARackCanBeUnregistered(t *testing.T) {
	t.Parallel()
	c := clustertest.New(t, oneController(t, patientTimers...))
	for id, rack := range []string{"a", "a", "b"} {
		c.Node(int32(id)).Flags = append(c.Node(int32(id)).Flags, "--rack", rack)
	}
	startNodes(c.Nodes...)
	c.AwaitReady()
	asked, gone := c.Node(0), c.Node(2)
	c.CreateTopic("only-there", [][]int32{{2}})
	require.NoError(t, gone.Write("only-there", clustertest.AcksAll, "kept"))
	placedOnGone := func(topic string) bool {
		admin := kadm.NewClient(c.Client())
		_, err := admin.CreateTopic(patience(t), 3, 2, nil, topic)
		require.NoError(t, err)
		topics, err := admin.ListTopics(patience(t), topic)
		require.NoError(t, err)
		return slices.ContainsFunc(topics[topic].Partitions.Sorted(), func(p kadm.PartitionDetail) bool {
			return slices.Contains(p.Replicas, gone.ID)
		})
	}

	require.ErrorContains(t, asked.Unregister(1), "broker 1 is still running")
	clustertest.Kill(gone)
	assert.True(t, placedOnGone("before"))
	c.Await(func() error { return asked.Unregister(gone.ID) })
	assert.False(t, placedOnGone("after"))
	require.ErrorIs(t, asked.Unregister(gone.ID), kerr.BrokerIDNotRegistered)
	require.ErrorContains(t, asked.Reassign("after", [][]int32{{0, 2}}), "has been unregistered")
	require.NoError(t, asked.Reassign("before", [][]int32{{0, 1}, {0, 1}, {0, 1}}))
	c.AwaitInSync("before", 2)

	gone.Start() // it was a mistake, and has cost nothing
	c.AwaitState("only-there", 2, 2)
	values, err := gone.Read("only-there")
	require.NoError(t, err)
	assert.Equal(t, []string{"kept"}, values)
}

func TestGoneBrokersNoLongerHoldTheFeatureLevelBack(t *testing.T) {
	t.Parallel()
	config := oneController(t, patientTimers...)
	config.Brokers = config.Brokers[:2]
	c := clustertest.New(t, config)
	voter, usual := c.Node(9), c.Node(9).Flags
	voter.Flags = append(slices.Clip(usual), "--override", "feature.level.max=1")
	startNodes(c.Nodes...)
	c.AwaitReady()
	clustertest.Kill(c.Nodes...)
	voter.Flags = usual
	voter.Start()
	raise := func() string {
		resp, err := clustertest.Call[*kmsg.UpdateFeaturesResponse](voter, clustertest.Control, &kmsg.UpdateFeaturesRequest{
			Version: 2, FeatureUpdates: []kmsg.UpdateFeaturesRequestFeatureUpdate{
				{Feature: "sluice.version", MaxVersionLevel: 2, UpgradeType: 1},
			},
		})
		require.NoError(t, err)
		if resp.ErrorCode == 0 {
			return "done"
		}
		return fmt.Sprint(kerr.ErrorForCode(resp.ErrorCode), *resp.ErrorMessage)
	}
	assert.Contains(t, raise(), "waits for the nodes [0 1]")
	removal, err := clustertest.Call[*kmsg.RemoveRaftVoterResponse](voter, clustertest.Control, &kmsg.RemoveRaftVoterRequest{})
	require.NoError(t, err)
	assert.Equal(t, kerr.UnsupportedVersion.Code, removal.ErrorCode)

	require.ErrorContains(t, voter.Unregister(0), "also waits for the nodes [1]")
	require.NoError(t, voter.Unregister(1))
	assert.Equal(t, "done", raise())
	require.ErrorIs(t, voter.Unregister(0), kerr.BrokerIDNotRegistered)
}
