package forward

import (
	"fmt"
	"net"
	"strconv"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kmsg"
	"github.com/twmb/franz-go/pkg/kversion"

	"github.com/sluice/sluice/internal/proxytest"
	"github.com/sluice/sluice/planes/forward/internal/upstream"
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

func TestEveryAddressIsRewritten(t *testing.T) {
	cluster := proxytest.StartCluster(t, kfake.NumBrokers(3), kfake.SeedTopics(1, "t"))
	require.NoError(t, cluster.MoveTopicPartition("t", 0, 2))
	p := startProxy(t, cluster.ListenAddrs()[0], Options{})
	check := func(nodeID int32, host string, port int32) {
		t.Helper()
		assert.Equal(t, p.addrOf(t, nodeID), upstream.Addr(host, port))
	}

	for version := range int16(14) {
		brokers := proxytest.Ask(t, p.addr, &kmsg.MetadataRequest{Version: version}).Brokers
		require.Len(t, brokers, 3)
		for _, b := range brokers {
			check(b.NodeID, b.Host, b.Port)
		}
	}
	described := proxytest.Ask(t, p.addr, &kmsg.DescribeClusterRequest{}).Brokers
	require.Len(t, described, 3)
	check(described[1].NodeID, described[1].Host, described[1].Port)

	single := proxytest.Ask(t, p.addr, &kmsg.FindCoordinatorRequest{Version: 3, CoordinatorKey: "g"})
	check(cluster.CoordinatorFor("g"), single.Host, single.Port)
	batched := proxytest.Ask(t, p.addr, &kmsg.FindCoordinatorRequest{Version: 6, CoordinatorKeys: []string{"g"}}).Coordinators[0]
	check(cluster.CoordinatorFor("g"), batched.Host, batched.Port)

	misdirected := proxytest.Write(1, "t", 0, 10)
	misdirected.Version = 10
	produced := proxytest.Ask(t, p.addrOf(t, 0), misdirected)
	require.Equal(t, kerr.NotLeaderForPartition.Code, produced.Topics[0].Partitions[0].ErrorCode)
	require.NotEmpty(t, produced.Brokers)
	for _, b := range produced.Brokers {
		check(b.NodeID, b.Host, b.Port)
	}
	fetch := kmsg.NewPtrFetchRequest()
	fetch.Version = 16
	fetch.Topics = []kmsg.FetchRequestTopic{{TopicID: proxytest.IDOf(t, p.addr, "t"), Partitions: []kmsg.FetchRequestTopicPartition{{CurrentLeaderEpoch: -1}}}}
	fetched := proxytest.Ask(t, p.addrOf(t, 0), fetch)
	require.NotEmpty(t, fetched.Brokers)
	for _, b := range fetched.Brokers {
		check(b.NodeID, b.Host, b.Port)
	}
}

func TestPortsFollowNodeIDs(t *testing.T) {
	cluster := proxytest.StartCluster(t, kfake.NumBrokers(1))
	base := freePorts(t, 4)
	squatter, err := net.Listen("tcp", fmt.Sprintf("127.0.0.1:%d", base+2))
	require.NoError(t, err)
	defer squatter.Close()
	p := startProxy(t, cluster.ListenAddrs()[0], Options{Listen: fmt.Sprintf("127.0.0.1:%d", base), AdvertisedHost: "kafka.test", AdvertisedPort: base})
	ports := func() map[int32]int {
		byNode := make(map[int32]int)
		for _, b := range proxytest.Ask(t, p.addr, &kmsg.MetadataRequest{Version: 1}).Brokers {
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
	assert.True(t, proxytest.Answers(t, p.addrOf(t, 1)), "the broker whose port was taken")
}

func TestOnlySharedVersionsAreAdvertised(t *testing.T) {
	old := kversion.Stable()
	old.SetMaxKeyVersion(kmsg.Fetch.Int16(), 11)
	old.SetMaxKeyVersion(kmsg.DescribeCluster.Int16(), -1)
	cluster := proxytest.StartCluster(t, kfake.MaxVersions(old))
	ranges := proxytest.Advertised(t, startProxy(t, cluster.ListenAddrs()[0], Options{}).addr)
	assert.Equal(t, [2]int16{4, 11}, ranges[kmsg.Fetch], "upstream's limit")
	assert.Equal(t, [2]int16{0, 3}, ranges[kmsg.AddPartitionsToTxn], "the proxy's limit")
	assert.NotContains(t, ranges, kmsg.DescribeCluster, "unknown upstream")
	assert.NotContains(t, ranges, kmsg.ShareFetch, "unknown here")
}

func TestBrokersOfDifferentReleasesShareTheOlderVersions(t *testing.T) {
	older := kversion.Stable()
	older.SetMaxKeyVersion(kmsg.Fetch.Int16(), 11)
	older.SetMaxKeyVersion(kmsg.DescribeCluster.Int16(), -1)
	seed, straggler := proxytest.StartCluster(t, kfake.NumBrokers(1)), proxytest.StartCluster(t, kfake.NumBrokers(1), kfake.MaxVersions(older))
	seed.ControlKey(kmsg.Metadata.Int16(), func(req kmsg.Request) (kmsg.Response, error, bool) {
		resp := &kmsg.MetadataResponse{Version: req.GetVersion()}
		for nodeID, cluster := range []*kfake.Cluster{seed, straggler} {
			port := portOf(t, cluster.ListenAddrs()[0])
			resp.Brokers = append(resp.Brokers, kmsg.MetadataResponseBroker{NodeID: int32(nodeID), Host: "127.0.0.1", Port: int32(port)})
		}
		return resp, nil, true
	})
	ranges := proxytest.Advertised(t, startProxy(t, seed.ListenAddrs()[0], Options{}).addr)
	assert.Equal(t, [2]int16{4, 11}, ranges[kmsg.Fetch])
	assert.NotContains(t, ranges, kmsg.DescribeCluster)
}

func TestEveryRoutedVersionIsAnsweredAsUpstreamAnswersIt(t *testing.T) {
	direct := proxytest.StartCluster(t, kfake.NumBrokers(1)).ListenAddrs()[0]
	p := startProxy(t, direct, Options{})
	ranges := proxytest.Advertised(t, p.addr)
	through, straight := planestest.NewClient(proxytest.Dial(t, p.addr)), planestest.NewClient(proxytest.Dial(t, direct))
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

func TestDeadBrokerClosesOnlyItsOwnConnections(t *testing.T) {
	cluster := proxytest.StartCluster(t, kfake.NumBrokers(3))
	p := startProxy(t, cluster.ListenAddrs()[0], Options{})
	doomed, spared := proxytest.Dial(t, p.addrOf(t, 0)), proxytest.Dial(t, p.addrOf(t, 1))
	roundTrip := func(conn net.Conn) {
		proxytest.Send(t, conn, &kmsg.MetadataRequest{Version: 1}, 1)
		proxytest.Receive(t, conn, &kmsg.MetadataResponse{Version: 1})
	}
	roundTrip(doomed)
	roundTrip(spared)

	require.NoError(t, cluster.RemoveNode(0))
	assert.False(t, proxytest.Answers(t, p.addrOf(t, 0)))
	roundTrip(spared)
	assert.True(t, proxytest.Answers(t, p.addr), "bootstrapping should outlive the seed")

	_, _, err := cluster.AddNode(0, 0) // on another port
	require.NoError(t, err)
	roundTrip(spared)
	assert.True(t, proxytest.Answers(t, p.addrOf(t, 0)))
}

func TestProxyStartsBeforeItsUpstream(t *testing.T) {
	port := freePorts(t, 2)
	p := startProxy(t, fmt.Sprintf("127.0.0.1:%d", port), Options{Listen: fmt.Sprintf("127.0.0.1:%d", port+1)})
	early := proxytest.Dial(t, p.addr)
	proxytest.Send(t, early, kmsg.NewPtrApiVersionsRequest(), 1)
	proxytest.RequireClosed(t, early)
	proxytest.StartCluster(t, kfake.Ports(port))
	proxytest.Eventually(t, func() bool { return proxytest.Answers(t, p.addr) })
	assert.Contains(t, proxytest.Advertised(t, p.addr), kmsg.Produce)
}
