package api

import (
	"fmt"
	"log/slog"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/sluice/sluice/examples/broker/internal/api/apitest"
	"github.com/sluice/sluice/examples/broker/internal/cluster/controller"
	"github.com/sluice/sluice/examples/broker/internal/cluster/member"
	"github.com/sluice/sluice/examples/broker/internal/cluster/metadata"
	"github.com/sluice/sluice/examples/broker/internal/cluster/quorum"
	"github.com/sluice/sluice/examples/broker/internal/cluster/rpc"
	"github.com/sluice/sluice/examples/broker/internal/tuning"
	"github.com/sluice/sluice/handlers"
	"github.com/sluice/sluice/planes"
	"github.com/sluice/sluice/planes/planestest"
	"github.com/sluice/sluice/planes/settings"
	"github.com/sluice/sluice/reactor/client"
)

const nodeID = 7

// A fixture is a cluster of one behind real sockets. It stores no records.
type fixture struct {
	*member.Member
	server  *planestest.Server
	options member.Options
}

func newFixture(t *testing.T, edits ...func(*Config)) *fixture {
	o := member.Options{
		NodeID: nodeID, Voters: []quorum.Voter{{ID: nodeID}}, Join: func(string) error { return nil },
		Network: &rpc.Network{ClusterID: func() string { return "" }, IsNode: func(*handlers.Conn) bool { return true }, Dial: client.Dialer{}.Dial},
		Logger:  slog.New(slog.NewTextHandler(t.Output(), &slog.HandlerOptions{Level: slog.LevelWarn})),

		HeartbeatInterval: time.Second, SessionTimeout: time.Hour,
	}
	var err error
	o.Local, err = controller.Start(controller.Options{
		Options:           quorum.Options{NodeID: nodeID, Voters: o.Voters, Dir: t.TempDir(), Network: o.Network, Logger: o.Logger, SnapshotEntries: 1000},
		HeartbeatInterval: o.HeartbeatInterval, SessionTimeout: o.SessionTimeout,
	})
	require.NoError(t, err)
	t.Cleanup(func() { assert.NoError(t, o.Local.Close()) })
	static, err := settings.Load(settings.Options{
		Listen: settings.Address{Default: ":0"},
		Own:    append(tuning.TopicDefaultSettings(), settings.Setting{Name: "a.secret", Secret: true}),
	})
	require.NoError(t, err)
	var inForce atomic.Pointer[tuning.InForce]
	inForce.Store(tuning.Resolve(static, tuning.Stored{}))
	observer := o
	observer.Observe = func(image *metadata.Image) { inForce.Store(tuning.Resolve(static, tuning.StoredFor(nodeID, image))) }
	f := &fixture{Member: member.New(observer), options: o}
	config := Config{
		NodeID: nodeID, IsBroker: true, Rack: "rack-a", ControlListener: "CONTROLLER", Member: f.Member, Logger: o.Logger,
		DefaultPartitions: 1, DefaultReplicationFactor: 1, AutoCreateTopics: true,
		OffsetsTopic:      InternalTopic{Partitions: 5, SegmentBytes: 1 << 20},
		TransactionsTopic: InternalTopic{Partitions: 3, SegmentBytes: 1 << 20},
		Advertised:        func(string) (string, int32) { return "", 0 },
		Settings:          inForce.Load,
	}
	for _, edit := range edits {
		edit(&config)
	}
	f.server = planestest.StartConfig(t, planes.Config{
		Data:    planes.Plane{Mux: handlers.NewMux(DataRoutes(config)...)},
		Control: &planes.Plane{Mux: handlers.NewMux(append(ControlRoutes(config), o.Local.Routes()...)...)},
	})
	join(t, f.Member, "rack-a")
	return f
}

func join(t *testing.T, m *member.Member, rack string) {
	self := metadata.Broker{Rack: rack, Directory: "disk", Endpoints: map[string]metadata.Endpoint{"data": {Host: "localhost", Port: 1}}}
	m.Start(&member.Broker{Describe: func() metadata.Broker { return self }, Apply: func(*metadata.Image) error { return nil }})
	t.Cleanup(m.Close)
	select {
	case <-m.Ready():
	case <-m.Failed():
		require.NoError(t, m.Err())
	}
}

// addBroker joins another broker through the control listener.
func (f *fixture) addBroker(t *testing.T, id int32, rack string) *member.Member {
	o := f.options
	o.NodeID, o.Local, o.Voters = id, nil, []quorum.Voter{{ID: nodeID, Addr: f.server.Addr("control").String()}}
	m := member.New(o)
	join(t, m, rack)
	return m
}

func (f *fixture) newTopic(t *testing.T, partitions int32) *metadata.Topic {
	name := fmt.Sprint("topic", f.Image().Version)
	requireCode(t, nil, f.createTopics(t, 7, false, wantedTopic{Topic: name, NumPartitions: partitions, ReplicationFactor: -1})[0].ErrorCode)
	return f.Image().Topic(name)
}

func ask[Resp kmsg.Response](t *testing.T, by kmsg.Requestor, req kmsg.Request) Resp {
	resp, err := by.Request(t.Context(), req)
	require.NoError(t, err)
	return resp.(Resp)
}

// onEachPlane is eachVersion on both listeners.
func (f *fixture) onEachPlane(t *testing.T, key kmsg.Key, lowest int16, test func(t *testing.T, by kmsg.Requestor, version int16)) {
	for _, listener := range []string{"data", "control"} {
		by := f.server.DialListener(listener)
		t.Run(listener, func(t *testing.T) {
			f.eachVersion(t, key, lowest, func(t *testing.T, version int16) { test(t, by, version) })
		})
	}
}

func (f *fixture) eachVersion(t *testing.T, key kmsg.Key, lowest int16, test func(t *testing.T, version int16)) {
	apitest.EachVersion(t, f.server, key, lowest, test)
}

// since picks what to expect of a field that changed in version first.
func since[T any](version, first int16, before, after T) T {
	if version < first {
		return before
	}
	return after
}

func requireCode(t *testing.T, want *kerr.Error, got int16) {
	t.Helper()
	require.Equal(t, want, kerr.TypedErrorForCode(got))
}

func TestAdvertisedVersions(t *testing.T) {
	server := newFixture(t).server
	both := []string{
		"Metadata 0-13", "DescribeCluster 0-2", "CreateTopics 2-7", "DeleteTopics 1-6", "CreatePartitions 0-3",
		"DescribeConfigs 1-4", "IncrementalAlterConfigs 0-1", "ElectLeaders 0-2", "ListPartitionReassignments 0-0",
		"AlterPartitionAssignments 0-1", "AlterConfigs 0-2",
		"DescribeQuorum 0-2", "AddRaftVoter 0-1", "RemoveRaftVoter 0-0", "UnregisterBroker 0-0", "UpdateFeatures 0-2",
		"DescribeACLs 1-3", "CreateACLs 1-3", "DeleteACLs 1-3", "DescribeClientQuotas 0-1", "AlterClientQuotas 0-1",
		"DescribeUserSCRAMCredentials 0-0", "AlterUserSCRAMCredentials 0-0", "ListConfigResources 0-1",
	}
	for listener, want := range map[string][]string{"data": append(both, "FindCoordinator 0-6"), "control": both} {
		var got []string
		for _, api := range apitest.Advertised(t, server.DialListener(listener)) {
			if api.ApiKey != kmsg.ApiVersions.Int16() && api.ApiKey <= kmsg.MaxKey {
				got = append(got, fmt.Sprintf("%s %d-%d", kmsg.NameForKey(api.ApiKey), api.MinVersion, api.MaxVersion))
			}
		}
		assert.ElementsMatch(t, want, got)
	}
}
