package main

import (
	"fmt"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
	"github.com/twmb/franz-go/pkg/kversion"

	"github.com/sluice/sluice/examples/broker/internal/testkit/clustertest"
	"github.com/sluice/sluice/handlers/groups"
	"github.com/sluice/sluice/reactor/client"
)

var quickGroups = []string{"--override", "group.initial.rebalance.delay.ms=0", "--override", "offsets.topic.num.partitions=3"}

func write(t *testing.T, client *kgo.Client, topic string, values ...string) {
	for _, value := range values {
		require.NoError(t, client.ProduceSync(patience(t), &kgo.Record{Topic: topic, Key: []byte("one"), Value: []byte(value)}).FirstErr())
	}
}

func poll(t *testing.T, client *kgo.Client, count int) (values []string) {
	for ctx := patience(t); len(values) < count; require.NoError(t, ctx.Err()) {
		client.PollRecords(ctx, count-len(values)).EachRecord(func(r *kgo.Record) { values = append(values, string(r.Value)) })
	}
	return values
}

// consume reads count records and commits them.
func consume(t *testing.T, client *kgo.Client, count int) []string {
	values := poll(t, client, count)
	require.NoError(t, client.CommitUncommittedOffsets(patience(t)))
	return values
}

func inGroup(id string, more ...kgo.Opt) []kgo.Opt {
	return append(more, kgo.ConsumerGroup(id), kgo.ConsumeTopics("events"), kgo.DisableAutoCommit(), kgo.FetchMaxWait(50*time.Millisecond))
}

func TestGroupsResumeInEveryVersionAndAfterKill(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	p := start(t, dir, quickGroups...)
	createTopic(t, p.data, "events")
	write(t, connect(t, p.data), "events", "first", "second")
	lowest := map[kmsg.Key]int16{kmsg.OffsetCommit: 2, kmsg.OffsetFetch: 1}
	upTo := func(version int16) kgo.Opt {
		versions := kversion.Tip()
		for key := kmsg.OffsetCommit; key <= kmsg.ListGroups; key++ {
			versions.SetMaxKeyVersion(int16(key), max(version, lowest[key]))
		}
		return kgo.MaxVersions(versions)
	}
	const newest = 10
	for version := range int16(newest + 1) {
		client := connect(t, p.data, inGroup(fmt.Sprint("v", version), upTo(version))...)
		require.Equal(t, []string{"first"}, consume(t, client, 1), "version %d", version)
		described, err := kadm.NewClient(client).DescribeGroups(patience(t))
		require.NoError(t, err)
		require.Len(t, described, int(version)+1)
		require.Equal(t, "/127.0.0.1", described[fmt.Sprint("v", version)].Members[0].ClientHost)
		client.Close()
	}
	p.kill(t)

	p = start(t, dir, quickGroups...)
	for version := range int16(newest + 1) {
		client := connect(t, p.data, inGroup(fmt.Sprint("v", version), upTo(version))...)
		require.Equal(t, []string{"second"}, consume(t, client, 1), "version %d", version)
		client.Close()
	}
	admin := kadm.NewClient(connect(t, p.data))
	deletedOffsets, err := admin.DeleteOffsets(patience(t), "v0", kadm.TopicsSet{"events": {0: {}, 1: {}, 2: {}}})
	require.NoError(t, err)
	require.NoError(t, deletedOffsets["events"][0])
	deleted, err := admin.DeleteGroups(patience(t), "v1", "absent")
	require.NoError(t, err)
	assert.NoError(t, deleted["v1"].Err)
	require.ErrorIs(t, deleted["absent"].Err, kerr.GroupIDNotFound)
	for id, wanted := range map[string]int{"v0": 0, "v1": 0, "v2": 1} {
		offsets, err := admin.FetchOffsets(patience(t), id)
		require.NoError(t, err)
		assert.Len(t, offsets, wanted, id)
	}
}

func TestParkedJoinsHoldNoWorkerAndAreAnsweredAtShutdown(t *testing.T) {
	t.Parallel()
	p := start(t, t.TempDir(), "--override", "num.io.threads=1", "--override", "group.initial.rebalance.delay.ms=600000", "--override", "offsets.topic.num.partitions=1")
	admin, ctx := kadm.NewClient(connect(t, p.data)), patience(t)
	_, err := admin.FetchOffsets(ctx, "waiting") // returns once the coordinator is ready
	require.NoError(t, err)
	const members = 20
	answers := make(chan error, members)
	for range members {
		conn, err := client.Dialer{}.Dial(ctx, p.data)
		require.NoError(t, err)
		go func() {
			defer conn.Close()
			resp, err := conn.Request(ctx, &kmsg.JoinGroupRequest{
				Version: 3, Group: "waiting", SessionTimeoutMillis: 6000, RebalanceTimeoutMillis: 600_000,
				ProtocolType: "consumer", Protocols: []kmsg.JoinGroupRequestProtocol{{Name: "range"}},
			})
			if err == nil {
				err = kerr.ErrorForCode(resp.(*kmsg.JoinGroupResponse).ErrorCode)
			}
			answers <- err
		}()
	}
	for parked := 0; parked < members; {
		described, err := admin.DescribeGroups(ctx, "waiting")
		require.NoError(t, err)
		parked = len(described["waiting"].Members)
	}
	require.NoError(t, p.stop(t, syscall.SIGTERM))
	for range members {
		assert.ErrorIs(t, <-answers, kerr.NotCoordinator)
	}
}

func TestACommitsOwnRetentionIsStoredFromFeatureLevelTwo(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	commitBriefly := func(p *process, group string) {
		req := &kmsg.OffsetCommitRequest{
			Group: group, Generation: -1, RetentionTimeMillis: 1,
			Topics: []kmsg.OffsetCommitRequestTopic{
				{Topic: "events", Partitions: []kmsg.OffsetCommitRequestTopicPartition{{Offset: 1}}},
			},
		}
		versions := kversion.Tip()
		versions.SetMaxKeyVersion(req.Key(), 2)
		resp, err := req.RequestWith(patience(t), connect(t, p.data, kgo.MaxVersions(versions)))
		require.NoError(t, err)
		require.Zero(t, resp.Topics[0].Partitions[0].ErrorCode)
	}
	with := func(setting string) []string { return append([]string{"--override", setting}, quickGroups...) }

	p := start(t, dir, with("feature.level.max=1")...)
	createTopic(t, p.data, "events")
	commitBriefly(p, "before")
	p.kill(t)

	p = start(t, dir, quickGroups...)
	require.Eventually(t, func() bool {
		return strings.Contains(p.scrape(t), "sluice_feature_level 2")
	}, time.Minute, 10*time.Millisecond)
	commitBriefly(p, "after")
	p.kill(t)

	p = start(t, dir, with("offsets.retention.check.interval.ms=10")...)
	admin := kadm.NewClient(connect(t, p.data))
	require.EventuallyWithT(t, func(c *assert.CollectT) {
		listed, err := admin.ListGroups(patience(t))
		require.NoError(c, err)
		assert.Equal(c, []string{"before"}, listed.Groups())
	}, time.Minute, 10*time.Millisecond)
}

func TestClusterGroupOutlivesItsCoordinator(t *testing.T) {
	t.Parallel()
	cluster := clustertest.Start(t, threeNodes(t, "group.initial.rebalance.delay.ms=0", "offsets.topic.num.partitions=1"))
	cluster.CreateTopic("events", [][]int32{{1, 2, 3}})
	seeds := cluster.Bootstrap()
	dial := func(options ...kgo.Opt) *kgo.Client {
		client, err := kgo.NewClient(append(options, kgo.SeedBrokers(seeds...), kgo.MetadataMinAge(100*time.Millisecond))...)
		require.NoError(t, err)
		t.Cleanup(client.Close)
		return client
	}
	write(t, dial(), "events", "first", "second", "third")
	member := dial(inGroup("readers")...)
	require.Equal(t, []string{"first"}, consume(t, member, 1))
	id, _ := member.GroupMetadata()

	cluster.AwaitInSync(groups.OffsetsTopic, 3)
	states, err := cluster.Node(1).States(groups.OffsetsTopic)
	require.NoError(t, err)
	clustertest.Kill(cluster.Node(states[0].Leader))
	survivor := cluster.Node(states[0].Leader%3 + 1)
	seeds = []string{survivor.Advertised}
	cluster.Await(func() error {
		now, err := survivor.States(groups.OffsetsTopic)
		if err == nil && now[0].Leader == states[0].Leader {
			err = kerr.CoordinatorNotAvailable
		}
		return err
	})
	offsets, err := kadm.NewClient(dial()).FetchOffsets(patience(t), "readers")
	require.NoError(t, err)
	require.EqualValues(t, 1, offsets["events"][0].At)

	require.Equal(t, []string{"second"}, consume(t, member, 1))
	idAfter, _ := member.GroupMetadata()
	assert.Equal(t, id, idAfter, "the new coordinator knows the member")
	member.Close()
	assert.Equal(t, []string{"third"}, consume(t, dial(inGroup("readers")...), 1))
}
