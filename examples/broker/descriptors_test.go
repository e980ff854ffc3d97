package main

import (
	"errors"
	"net"
	"os/exec"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/sluice/sluice/examples/broker/internal/testkit/clustertest"
	"github.com/sluice/sluice/internal/batchtest"
	"github.com/sluice/sluice/reactor/client"
)

// withFewDescriptors returns a cluster of one, not yet started, whose process may have 128 descriptors.
func withFewDescriptors(t *testing.T) (*clustertest.Cluster, *clustertest.Node) {
	shell, err := exec.LookPath("sh")
	require.NoError(t, err)
	command := func(flags ...string) *exec.Cmd {
		cmd := nodeCommand(t)(flags...)
		cmd.Path, cmd.Args = shell, append([]string{"sh", "-c", `ulimit -n 128 && exec "$0" "$@"`}, cmd.Args...)
		return cmd
	}
	c := clustertest.New(t, clustertest.Config{Command: command, Voters: []int32{1}, Brokers: []int32{1}})
	return c, c.Node(1)
}

// crowdIn connects 200 clients that say nothing, and returns once the broker has let in all that it will.
func crowdIn(t *testing.T, c *clustertest.Cluster, addr string) (leave func()) {
	var crowd []net.Conn
	leave = func() {
		for _, conn := range crowd {
			_ = conn.Close()
		}
	}
	t.Cleanup(leave)
	for range 200 {
		conn, err := net.Dial("tcp", addr)
		require.NoError(t, err)
		crowd = append(crowd, conn)
	}
	c.Await(func() error {
		blocked, err := c.Node(1).Metric(`sluice_acceptor_blocked_seconds_total{plane="data"}`)
		if err == nil && blocked == 0 {
			return errors.New("the broker is still accepting")
		}
		return err
	})
	return leave
}

func TestCrowdAtTheStartLeavesTheBrokerItsDescriptors(t *testing.T) {
	t.Parallel()
	c, node := withFewDescriptors(t)
	node.Start()
	leave := crowdIn(t, c, node.Addr(clustertest.Data))
	c.AwaitReady()
	_, err := clustertest.Call[*kmsg.MetadataResponse](node, clustertest.Control, &kmsg.MetadataRequest{Version: 9})
	require.NoError(t, err)
	leave()
	c.CreateTopic("t", [][]int32{{1}})
	require.NoError(t, node.Write("t", clustertest.AcksAll, "served"))
	require.NotContains(t, node.Log(), "too many open files")
}

func TestCrowdLeavesDescriptorsForRollingSegments(t *testing.T) {
	t.Parallel()
	const partitions = 40 // more than the broker keeps open
	c, node := withFewDescriptors(t)
	node.Start()
	c.AwaitReady()
	c.CreateTopic("t", slices.Repeat([][]int32{{1}}, partitions), "segment.ms=1")
	producer, err := client.Dialer{}.Dial(patience(t), node.Addr(clustertest.Data))
	require.NoError(t, err)
	defer producer.Close()
	crowdIn(t, c, node.Addr(clustertest.Data))

	for round := range int64(3) {
		topic := kmsg.ProduceRequestTopic{Topic: "t"}
		for partition := range int32(partitions) {
			batch := batchtest.Plain(t, time.Now().UnixMilli()+round*1000, strings.Repeat("x", 100))
			topic.Partitions = append(topic.Partitions, kmsg.ProduceRequestTopicPartition{Partition: partition, Records: batch})
		}
		req := &kmsg.ProduceRequest{Version: 9, Acks: -1, TimeoutMillis: 30_000, Topics: []kmsg.ProduceRequestTopic{topic}}
		resp, err := req.RequestWith(patience(t), producer)
		require.NoError(t, err)
		for _, p := range resp.Topics[0].Partitions {
			require.NoError(t, kerr.ErrorForCode(p.ErrorCode), "round %d, partition %d", round, p.Partition)
		}
	}
	require.Len(t, node.Segments("t", 0), 3)
	require.NotContains(t, node.Log(), "too many open files")
}
