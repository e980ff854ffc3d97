package main

import (
	"fmt"
	"net"
	"strconv"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
	"github.com/twmb/franz-go/pkg/kversion"

	"github.com/sluice/sluice/examples/proxy/internal/upstream"
	"github.com/sluice/sluice/planes/planestest"
)

func portOf(t *testing.T, addr string) int {
	_, text, err := net.SplitHostPort(addr)
	require.NoError(t, err)
	port, err := strconv.Atoi(text)
	require.NoError(t, err)
	return port
}

// freePorts returns the first of count consecutive ports that were free a moment ago.
func freePorts(t *testing.T, count int) int {
	for range 100 {
		var first, bound int
		for ; bound < count; bound++ {
			listener, err := net.Listen("tcp", fmt.Sprintf("127.0.0.1:%d", first+bound))
			if err != nil {
				break
			}
			first = portOf(t, listener.Addr().String()) - bound
			require.NoError(t, listener.Close())
		}
		if bound == count {
			return first
		}
	}
	require.FailNow(t, "no run of free ports")
	return 0
}

func advertised(t *testing.T, addr string) map[kmsg.Key][2]int16 {
	ranges := make(map[kmsg.Key][2]int16)
	for _, api := range ask(t, addr, &kmsg.ApiVersionsRequest{}).ApiKeys {
		ranges[kmsg.Key(api.ApiKey)] = [2]int16{api.MinVersion, api.MaxVersion}
	}
	return ranges
}

func TestEveryAddressIsRewritten(t *testing.T) {
	cluster := startCluster(t, kfake.NumBrokers(3), kfake.SeedTopics(1, "t"))
	require.NoError(t, cluster.MoveTopicPartition("t", 0, 2))
	p := startProxy(t, cluster.ListenAddrs()[0])
	check := func(nodeID int32, host string, port int32) {
		t.Helper()
		assert.Equal(t, p.addrOf(t, nodeID), upstream.Addr(host, port))
	}

	for version := range int16(14) {
		brokers := ask(t, p.addr, &kmsg.MetadataRequest{Version: version}).Brokers
		require.Len(t, brokers, 3)
		for _, b := range brokers {
			check(b.NodeID, b.Host, b.Port)
		}
	}
	described := ask(t, p.addr, &kmsg.DescribeClusterRequest{}).Brokers
	require.Len(t, described, 3)
	check(described[1].NodeID, described[1].Host, described[1].Port)

	single := ask(t, p.addr, &kmsg.FindCoordinatorRequest{Version: 3, CoordinatorKey: "g"})
	check(cluster.CoordinatorFor("g"), single.Host, single.Port)
	batched := ask(t, p.addr, &kmsg.FindCoordinatorRequest{Version: 6, CoordinatorKeys: []string{"g"}}).Coordinators[0]
	check(cluster.CoordinatorFor("g"), batched.Host, batched.Port)

	misdirected := write(1, "t", 0, 10)
	misdirected.Version = 10
	produced := ask(t, p.addrOf(t, 0), misdirected)
	require.Equal(t, kerr.NotLeaderForPartition.Code, produced.Topics[0].Partitions[0].ErrorCode)
	require.NotEmpty(t, produced.Brokers)
	for _, b := range produced.Brokers {
		check(b.NodeID, b.Host, b.Port)
	}
	fetch := kmsg.NewPtrFetchRequest()
	fetch.Version = 16
	fetch.Topics = []kmsg.FetchRequestTopic{{TopicID: idOf(t, p.addr, "t"), Partitions: []kmsg.FetchRequestTopicPartition{{CurrentLeaderEpoch: -1}}}}
	fetched := ask(t, p.addrOf(t, 0), fetch)
	require.NotEmpty(t, fetched.Brokers)
	for _, b := range fetched.Brokers {
		check(b.NodeID, b.Host, b.Port)
	}
}

func TestPortsFollowNodeIDs(t *testing.T) {
	cluster := startCluster(t, kfake.NumBrokers(1))
	base := freePorts(t, 4)
	squatter, err := net.Listen("tcp", fmt.Sprintf("127.0.0.1:%d", base+2))
	require.NoError(t, err)
	defer squatter.Close()
	p := startProxy(t, cluster.ListenAddrs()[0], "--listen", fmt.Sprintf("127.0.0.1:%d", base),
		"--override", fmt.Sprintf("advertised.listeners=PLAINTEXT://kafka.test:%d", base))
	ports := func() map[int32]int {
		byNode := make(map[int32]int)
		for _, b := range ask(t, p.addr, &kmsg.MetadataRequest{Version: 1}).Brokers {
			assert.Equal(t, "kafka.test", b.Host)
			byNode[b.NodeID] = int(b.Port)
		}
		return byNode
	}
	assert.Equal(t, map[int32]int{0: base}, ports(), "one broker needs no second port")

	for nodeID := range int32(2) {
		_, _, err = cluster.AddNode(nodeID+1, 0)
		require.NoError(t, err)
	}
	grown := ports()
	assert.Equal(t, map[int32]int{0: base + 1, 1: portOf(t, p.addrOf(t, 1)), 2: base + 3}, grown)
	assert.True(t, answers(t, p.addrOf(t, 1)), "the broker whose port was taken")
}

func TestOnlySharedVersionsAreAdvertised(t *testing.T) {
	old := kversion.Stable()
	old.SetMaxKeyVersion(kmsg.Fetch.Int16(), 11)
	old.SetMaxKeyVersion(kmsg.DescribeCluster.Int16(), -1)
	cluster := startCluster(t, kfake.MaxVersions(old))
	ranges := advertised(t, startProxy(t, cluster.ListenAddrs()[0]).addr)
	assert.Equal(t, [2]int16{4, 11}, ranges[kmsg.Fetch], "upstream's limit")
	assert.Equal(t, [2]int16{0, 3}, ranges[kmsg.AddPartitionsToTxn], "the proxy's limit")
	assert.NotContains(t, ranges, kmsg.DescribeCluster, "unknown upstream")
	assert.NotContains(t, ranges, kmsg.ShareFetch, "unknown here")
}

func TestBrokersOfDifferentReleasesShareTheOlderVersions(t *testing.T) {
	older := kversion.Stable()
	older.SetMaxKeyVersion(kmsg.Fetch.Int16(), 11)
	older.SetMaxKeyVersion(kmsg.DescribeCluster.Int16(), -1)
	seed, straggler := startCluster(t, kfake.NumBrokers(1)), startCluster(t, kfake.NumBrokers(1), kfake.MaxVersions(older))
	seed.ControlKey(kmsg.Metadata.Int16(), func(req kmsg.Request) (kmsg.Response, error, bool) {
		resp := &kmsg.MetadataResponse{Version: req.GetVersion()}
		for nodeID, cluster := range []*kfake.Cluster{seed, straggler} {
			port := portOf(t, cluster.ListenAddrs()[0])
			resp.Brokers = append(resp.Brokers, kmsg.MetadataResponseBroker{NodeID: int32(nodeID), Host: "127.0.0.1", Port: int32(port)})
		}
		return resp, nil, true
	})
	ranges := advertised(t, startProxy(t, seed.ListenAddrs()[0]).addr)
	assert.Equal(t, [2]int16{4, 11}, ranges[kmsg.Fetch])
	assert.NotContains(t, ranges, kmsg.DescribeCluster)
}

func TestEveryRoutedVersionIsAnsweredAsUpstreamAnswersIt(t *testing.T) {
	direct := startCluster(t, kfake.NumBrokers(1)).ListenAddrs()[0]
	p := startProxy(t, direct)
	ranges := advertised(t, p.addr)
	through, straight := planestest.NewClient(dial(t, p.addr)), planestest.NewClient(dial(t, direct))
	for _, api := range forwarded {
		require.Equal(t, api.MaxVersion, ranges[kmsg.Key(api.Key)][1], api.Name())
		for version := api.MinVersion; version <= api.MaxVersion; version++ {
			req := kmsg.RequestForKey(api.Key)
			req.SetVersion(version)
			if produce, ok := req.(*kmsg.ProduceRequest); ok {
				produce.Acks = 1
			}
			want, err := straight.Request(t.Context(), req)
			require.NoError(t, err, "%s v%d", api.Name(), version)
			got, err := through.Request(t.Context(), req)
			require.NoError(t, err, "%s v%d", api.Name(), version)
			for _, e := range endpointsIn(want) {
				*e.port = int32(portOf(t, p.addr))
			}
			if id, ok := got.(*kmsg.InitProducerIDResponse); ok { // each is new
				id.ProducerID = want.(*kmsg.InitProducerIDResponse).ProducerID
			}
			assert.Equal(t, want, got, "%s v%d", api.Name(), version)
		}
	}
}

func TestTransactionsAndGroupsWorkUnderThePolicy(t *testing.T) {
	cluster := startCluster(t, kfake.NumBrokers(3), kfake.SeedTopics(6, "ours.t"))
	p := startProxy(t, cluster.ListenAddrs()[0], "--policy", writeFile(t, "ANONYMOUS: [ours.]"))
	producer := connect(t, p.addr, kgo.TransactionalID("txn"))
	var committed []string
	for count, end := range map[int]kgo.TransactionEndTry{70: kgo.TryAbort, 50: kgo.TryCommit} {
		require.NoError(t, producer.BeginTransaction())
		if values := produceValues(t, producer, "ours.t", count); end == kgo.TryCommit {
			committed = values
		}
		require.NoError(t, producer.EndTransaction(patience(t), end))
	}
	consumer := connect(t, p.addr, kgo.ConsumerGroup("g"), kgo.ConsumeTopics("ours.t"), kgo.FetchIsolationLevel(kgo.ReadCommitted()))
	assert.ElementsMatch(t, committed, consumeValues(t, consumer, len(committed)))
	require.NoError(t, consumer.CommitUncommittedOffsets(patience(t)))
	consumer.Close()

	later := produceValues(t, connect(t, p.addr), "ours.t", 3)
	successor := connect(t, p.addr, kgo.ConsumerGroup("g"), kgo.ConsumeTopics("ours.t"), kgo.FetchIsolationLevel(kgo.ReadCommitted()))
	assert.ElementsMatch(t, later, consumeValues(t, successor, len(later)))
}

func TestDeadBrokerClosesOnlyItsOwnConnections(t *testing.T) {
	cluster := startCluster(t, kfake.NumBrokers(3))
	p := startProxy(t, cluster.ListenAddrs()[0])
	doomed, spared := dial(t, p.addrOf(t, 0)), dial(t, p.addrOf(t, 1))
	roundTrip := func(conn net.Conn) {
		send(t, conn, &kmsg.MetadataRequest{Version: 1}, 1)
		receive(t, conn, &kmsg.MetadataResponse{Version: 1})
	}
	roundTrip(doomed)
	roundTrip(spared)

	require.NoError(t, cluster.RemoveNode(0))
	assert.False(t, answers(t, p.addrOf(t, 0)))
	roundTrip(spared)
	assert.True(t, answers(t, p.addr), "bootstrapping should outlive the seed")

	_, _, err := cluster.AddNode(0, 0) // on another port
	require.NoError(t, err)
	roundTrip(spared)
	assert.True(t, answers(t, p.addrOf(t, 0)))
}

func TestProxyStartsBeforeItsUpstream(t *testing.T) {
	port := freePorts(t, 2)
	p := startProxy(t, fmt.Sprintf("127.0.0.1:%d", port), "--listen", fmt.Sprintf("127.0.0.1:%d", port+1))
	early := dial(t, p.addr)
	send(t, early, kmsg.NewPtrApiVersionsRequest(), 1)
	requireClosed(t, early)
	startCluster(t, kfake.Ports(port))
	eventually(t, func() bool { return answers(t, p.addr) })
	assert.Contains(t, advertised(t, p.addr), kmsg.Produce)
}
