package main

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"runtime"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/sluice/sluice/examples/broker/internal/testkit/clustertest"
	"github.com/sluice/sluice/reactor/client"
)

// pastASession is long enough for a broker whose heartbeats were held up to have been fenced.
const pastASession = 3 * time.Second

// flood sends requests over and over on each of its connections, until stopped.
type flood struct {
	answered atomic.Int64
	stop     func()
}

func startFlood(t testing.TB, addr, clientID string, connections int, request func(n int64) kmsg.Request) *flood {
	ctx, cancel := context.WithCancel(t.Context())
	var senders sync.WaitGroup
	var sent atomic.Int64
	f := &flood{stop: func() {
		cancel()
		senders.Wait()
	}}
	t.Cleanup(f.stop)
	for range connections {
		conn, err := client.Dialer{ClientID: clientID}.Dial(ctx, addr)
		require.NoError(t, err)
		senders.Go(func() {
			for {
				req := request(sent.Add(1))
				if _, err := conn.Raw(ctx, req.Key(), req.GetVersion(), req.AppendTo(nil)); err != nil {
					if ctx.Err() == nil {
						t.Errorf("the flood failed: %v", err)
					}
					return
				}
				f.answered.Add(1)
			}
		})
	}
	return f
}

func noTopics(int64) kmsg.Request {
	return &kmsg.MetadataRequest{Version: 12, Topics: []kmsg.MetadataRequestTopic{}}
}

// leadFrom2 creates topics that prefer broker 1 but are led by broker 2.
func leadFrom2(cluster *clustertest.Cluster, topics ...string) {
	for _, topic := range topics {
		cluster.CreateTopic(topic, [][]int32{{1, 2}})
	}
	cluster.Node(1).Stop()
	cluster.Node(1).Start()
	cluster.AwaitReady()
	for _, topic := range topics {
		cluster.AwaitState(topic, 2, 1, 2)
	}
}

func awaitDeleted(cluster *clustertest.Cluster, n *clustertest.Node, topic string) {
	cluster.Await(func() error {
		if _, err := n.States(topic); !errors.Is(err, kerr.UnknownTopicOrPartition) {
			return errors.Join(fmt.Errorf("node %d still has %s", n.ID, topic), err)
		}
		return nil
	})
}

func awaitMetric(cluster *clustertest.Cluster, n *clustertest.Node, series string, atLeast float64) {
	cluster.Await(func() error {
		value, err := n.Metric(series)
		if err == nil && value < atLeast {
			err = fmt.Errorf("%s is %v", series, value)
		}
		return err
	})
}

func TestClusterIsControlledWhileDataWorkersAreStalled(t *testing.T) {
	t.Parallel()
	const workers, queue = 2, 8
	cluster := clustertest.Start(t, threeNodes(t, fmt.Sprint("num.io.threads=", workers), fmt.Sprint("queued.max.requests=", queue), "replica.lag.time.max.ms=120000"))
	leadFrom2(cluster, "moved", "doomed")
	oldLeader, newLeader, before := cluster.Node(2), cluster.Node(1), cluster.Upsets()

	// One write to each topic is appended and waits for a follower that cannot fetch.
	heal := cluster.Network.Cut(func(l clustertest.Link) bool { return l.From == 1 && l.Plane == clustertest.Data })
	write := func(topic string) <-chan error {
		result := make(chan error, 1)
		go func() { result <- oldLeader.Write(topic, clustertest.AcksAll, "waiting") }()
		return result
	}
	waiting := []<-chan error{write("moved"), write("doomed")}
	cluster.Await(func() error {
		if len(oldLeader.Stored("moved", 0)) == 0 || len(oldLeader.Stored("doomed", 0)) == 0 {
			return errors.New("the writes have not been appended")
		}
		return nil
	})

	stall := startFlood(t, oldLeader.Addr(clustertest.Data), stallingClient, 2*(workers+queue), noTopics)
	awaitMetric(cluster, oldLeader, `sluice_request_queue_entries{plane="data"}`, queue)
	waiting = append(waiting, write("moved")) // and this one is not even read

	require.NoError(t, oldLeader.ElectPreferred(clustertest.Control, "moved"))
	require.NoError(t, oldLeader.DeleteTopic(clustertest.Control, "doomed"))
	cluster.AwaitState("moved", 1, 1, 2)
	for _, n := range cluster.Nodes {
		awaitDeleted(cluster, n, "doomed")
	}
	require.NoError(t, newLeader.Write("moved", clustertest.AcksLeader, "to the new leader"))
	require.Never(t, func() bool { return cluster.Upsets() != before }, pastASession, 100*time.Millisecond, "an election or a fencing")
	require.Zero(t, stall.answered.Load(), "the workers were not stalled")

	oldLeader.Signal(syscall.SIGUSR1)
	for i, result := range waiting {
		require.ErrorIs(t, <-result, kerr.NotLeaderForPartition, "write %d", i)
	}
	heal()
	require.NoError(t, newLeader.Write("moved", clustertest.AcksAll, "replicated"))
	require.Equal(t, newLeader.Stored("moved", 0), oldLeader.Stored("moved", 0), "the old leader kept its unreplicated write")
}

// It is not parallel, because it takes all the CPU there is.
func TestClusterIsUnmovedByAFloodOfAdministration(t *testing.T) {
	if testing.Short() {
		t.Skip("takes several seconds")
	}
	cluster := clustertest.Start(t, threeNodes(t))
	wide := make([][]int32, 2000)
	for i := range wide {
		wide[i] = []int32{int32(i%3 + 1)}
	}
	cluster.CreateTopic("wide", wide)
	before := cluster.Upsets()
	require.Positive(t, before.Elections, "elections are not being counted")

	allTopics := func(int64) kmsg.Request { return &kmsg.MetadataRequest{Version: 12} }
	administration := func(n int64) kmsg.Request {
		name := fmt.Sprint("churn-", n/3%50)
		return []kmsg.Request{
			&kmsg.CreateTopicsRequest{Version: 7, TimeoutMillis: 30_000, Topics: []kmsg.CreateTopicsRequestTopic{{Topic: name, NumPartitions: 3, ReplicationFactor: 3}}},
			&kmsg.DeleteTopicsRequest{Version: 5, TimeoutMillis: 30_000, TopicNames: []string{name}},
			&kmsg.ElectLeadersRequest{Version: 2, TimeoutMillis: 30_000},
		}[n%3]
	}
	var floods []*flood
	for _, n := range cluster.Nodes {
		addr := n.Addr(clustertest.Control)
		floods = append(floods, startFlood(t, addr, "flood", 40, allTopics), startFlood(t, addr, "flood", 40, administration))
	}
	require.Never(t, func() bool { return cluster.Upsets() != before }, pastASession, 100*time.Millisecond, "an election or a fencing")
	for _, f := range floods {
		require.Positive(t, f.answered.Load())
	}
}

func TestClusterFencesNobodyInAMinuteOfFullCPULoad(t *testing.T) {
	if !isFullRun() {
		t.Skip("set SLUICE_FULL=1")
	}
	cluster := clustertest.Start(t, threeNodes(t))
	assignment := [][]int32{{1, 2, 3}, {2, 3, 1}, {3, 1, 2}}
	cluster.CreateTopic("events", assignment, "min.insync.replicas=2")
	workload, before := cluster.StartWorkload("events", assignment), cluster.Upsets()

	// Every data worker of every node is busy, and so is this process.
	var floods []*flood
	for _, n := range cluster.Nodes {
		floods = append(floods, startFlood(t, n.Addr(clustertest.Data), costlyClient, 32, noTopics))
	}
	minute, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	var burners sync.WaitGroup
	for range runtime.NumCPU() {
		burners.Go(func() {
			for block := make([]byte, 64<<10); minute.Err() == nil; {
				sha256.Sum256(block)
			}
		})
	}
	burners.Wait()
	require.Equal(t, before, cluster.Upsets())

	for _, f := range floods {
		f.stop()
	}
	workload.AwaitProgress()
	_, err := workload.Finish()
	require.NoError(t, err)
}
