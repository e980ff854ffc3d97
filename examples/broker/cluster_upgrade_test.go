//go:build upgrade

package main

import (
	"context"
	"errors"
	"fmt"
	"os/exec"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/sluice/sluice/examples/broker/internal/testkit/clustertest"
)

// An upgrade is a cluster under load whose nodes are being replaced.
type upgrade struct {
	*clustertest.Cluster
	t        *testing.T
	workload *clustertest.Workload
	admin    *kadm.Client
	dormant  int64 // each step leaves a topic and a group, named by a number up to this

	mu        sync.Mutex
	committed map[int32]int64 // what the busy group was last told is stored
}

func TestUpgradeFromTheFirstRelease(t *testing.T) {
	const voterOnly, latecomer = 9, 4
	old, current := firstReleaseBroker(t), nodeCommand(t)
	cluster := clustertest.New(t, clustertest.Config{
		Command: old, Voters: []int32{1, 2, voterOnly}, Brokers: []int32{1, 2, 3, latecomer},
		Settings: []string{ // each release must read the other's snapshots
			"metadata.snapshot.entries=8", "min.insync.replicas=2",
			"group.initial.rebalance.delay.ms=0", "offsets.topic.num.partitions=3", "offsets.topic.replication.factor=3",
		},
	})
	u := startUpgrade(t, cluster, 1, 2, 3, voterOnly)

	t.Log("one node's setting holds the level back, so the cluster can return to the old release")
	holder := cluster.Node(3)
	usual := holder.Flags
	holder.Flags = append(slices.Clip(usual), "--override", "feature.level.max=1")
	for _, id := range []int32{voterOnly, 1, 2, 3} {
		u.replace(id, current)
		u.requireLevel(id, 1)
	}
	holder.Flags = usual
	for _, id := range []int32{1, voterOnly, 2, 3} {
		u.replace(id, old)
	}

	t.Log("the level waits for the last node, though it is only a voter")
	for _, id := range []int32{3, 2, 1} {
		u.replace(id, current)
		u.requireLevel(id, 1)
	}
	u.replace(voterOnly, current)
	for _, id := range []int32{1, 2, 3, voterOnly} {
		cluster.Await(func() error { return u.atLevel(id, 2) })
	}

	t.Log("from then on the old release is refused, with a new directory or an upgraded one")
	require.Contains(t, cluster.Node(latecomer).StartToFail(), "the cluster is at feature level 2")
	for _, id := range []int32{voterOnly, 3} {
		n := cluster.Node(id)
		n.Stop()
		n.Command = old
		require.Contains(t, n.StartToFail(), "use a newer broker")
		n.Command = current
		n.Start()
		u.settle(n)
	}

	t.Log("the authorizer is turned on a node at a time, and then its ACLs hold on every broker")
	for _, id := range []int32{1, voterOnly, 2, 3} {
		n := cluster.Node(id)
		n.Flags = append(n.Flags, "--override", withAuthorizer, "--override", "allow.everyone.if.no.acl.found=true")
		u.replace(id, current)
	}
	cluster.CreateTopic("secret", [][]int32{{1, 2, 3}})
	require.NoError(t, createACLs(cluster.Node(1), allowed("alice", right{onTopic, toRead}, "secret")))
	for _, id := range []int32{1, 2, 3} {
		cluster.Await(func() error {
			if _, err := cluster.Node(id).Read("secret"); !errors.Is(err, kerr.TopicAuthorizationFailed) {
				return errors.Join(fmt.Errorf("node %d does not refuse a reader", id), err)
			}
			return nil
		})
	}
	u.workload.AwaitProgress()

	acknowledged, err := u.workload.Finish()
	require.NoError(t, err)
	t.Logf("%d records acknowledged", acknowledged)
}

func startUpgrade(t *testing.T, cluster *clustertest.Cluster, ids ...int32) *upgrade {
	for _, id := range ids {
		cluster.Node(id).Start()
	}
	for _, id := range ids {
		cluster.Node(id).AwaitReady()
	}
	assignment := [][]int32{{1, 2, 3}, {2, 3, 1}, {3, 1, 2}}
	cluster.CreateTopic("events", assignment, "segment.ms=2000")
	u := &upgrade{
		Cluster: cluster, t: t, workload: cluster.StartWorkload("events", assignment),
		admin: kadm.NewClient(cluster.Client()), committed: map[int32]int64{},
	}
	member := cluster.Client(inGroup("busy")...)
	var running sync.WaitGroup
	running.Go(func() { u.keepCommitting(t.Context(), member) })
	t.Cleanup(running.Wait)
	u.settle(cluster.Node(ids[0]))
	return u
}

func (u *upgrade) keepCommitting(ctx context.Context, member *kgo.Client) {
	for tick := time.Tick(20 * time.Millisecond); ctx.Err() == nil; <-tick {
		polled := member.PollFetches(ctx).Records()
		if member.CommitRecords(ctx, polled...) != nil {
			continue
		}
		u.mu.Lock()
		for _, r := range polled {
			u.committed[r.Partition] = r.Offset + 1
		}
		u.mu.Unlock()
	}
}

func (u *upgrade) lastCommit(partition int32) int64 {
	u.mu.Lock()
	defer u.mu.Unlock()
	return u.committed[partition]
}

func (u *upgrade) replace(id int32, release func(...string) *exec.Cmd) {
	n := u.Node(id)
	n.Stop()
	u.workload.AwaitProgress()
	n.Command = release
	n.Start()
	u.settle(n)
}

// settle waits until the next node may stop, checks what earlier steps stored, and stores more.
func (u *upgrade) settle(n *clustertest.Node) {
	n.AwaitReady()
	for partition := range int32(3) {
		before := u.lastCommit(partition)
		u.Await(func() error {
			if u.lastCommit(partition) <= before {
				return fmt.Errorf("the group commits nothing new for partition %d", partition)
			}
			return nil
		})
		require.Greater(u.t, u.fetchOffset("busy", "events", partition), before)
	}
	u.AwaitInSync("events", 3)
	u.AwaitInSync("__consumer_offsets", 3)
	u.workload.AwaitProgress()
	for step := range u.dormant {
		name := fmt.Sprint("step-", step)
		u.AwaitInSync(name, 3)
		require.Equal(u.t, 100+step, u.fetchOffset(name, name, 0))
	}

	name := fmt.Sprint("step-", u.dormant)
	u.CreateTopic(name, [][]int32{{1, 2, 3}})
	var offsets kadm.Offsets
	offsets.AddOffset(name, 0, 100+u.dormant, -1)
	u.Await(func() error { return u.admin.CommitAllOffsets(u.t.Context(), name, offsets) })
	u.dormant++
}

func (u *upgrade) fetchOffset(group, topic string, partition int32) int64 {
	var offsets kadm.OffsetResponses
	u.Await(func() (err error) {
		offsets, err = u.admin.FetchOffsets(u.t.Context(), group)
		return err
	})
	return offsets[topic][partition].At
}

func (u *upgrade) requireLevel(id int32, level float64) { require.NoError(u.t, u.atLevel(id, level)) }

func (u *upgrade) atLevel(id int32, wanted float64) error {
	level, err := u.Node(id).Metric("sluice_feature_level")
	if err == nil && level != wanted {
		err = fmt.Errorf("node %d is at feature level %v", id, level)
	}
	return err
}
