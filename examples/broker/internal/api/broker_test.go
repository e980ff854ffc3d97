package api

import (
	"fmt"
	"log/slog"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/sluice/sluice/examples/broker/internal/batch/batchtest"
	"github.com/sluice/sluice/examples/broker/internal/datadir"
	"github.com/sluice/sluice/examples/broker/internal/topic"
	"github.com/sluice/sluice/handlers"
	"github.com/sluice/sluice/planes"
	"github.com/sluice/sluice/planes/planestest"
)

const nodeID = 7

// strangerTopic is on no broker.
var strangerTopic = &datadir.Topic{Spec: topic.Spec{Name: "stranger"}, ID: topic.ID{1}}

// A fixture is a broker behind real sockets.
type fixture struct {
	*Broker
	server *planestest.Server
	path   string
}

func newFixture(t *testing.T, middleware ...handlers.Middleware) *fixture {
	path, logger := t.TempDir(), slog.New(slog.NewTextHandler(t.Output(), &slog.HandlerOptions{Level: slog.LevelWarn}))
	dir, err := datadir.Open(path, nodeID, nil, logger)
	require.NoError(t, err)
	t.Cleanup(func() { assert.NoError(t, dir.Close()) })
	b := New(Config{NodeID: nodeID, Rack: "rack-a", Dir: dir, Logger: logger, DefaultPartitions: 1, AutoCreateTopics: true})
	data := b.DataMux()
	data.Use(middleware...)
	server := planestest.StartConfig(t, planes.Config{Data: planes.Plane{Mux: data}, Control: &planes.Plane{Mux: b.ControlMux()}})
	return &fixture{Broker: b, server: server, path: path}
}

func (f *fixture) newTopic(t *testing.T, partitions int32) *datadir.Topic {
	created, err := f.Dir.Create(topic.Spec{Name: fmt.Sprint("topic", len(f.Dir.Topics())), Partitions: partitions})
	require.NoError(t, err)
	return created
}

// fill appends one batch, whose records are a millisecond apart from timestamp on.
func (f *fixture) fill(t *testing.T, to *datadir.Topic, partition int32, timestamp int64, values ...string) {
	_, err := to.Log(partition).Append(batchtest.Plain(t, timestamp, values...), leaderEpoch)
	require.NoError(t, err)
}

func advertised(t *testing.T, by kmsg.Requestor) []kmsg.ApiVersionsResponseApiKey {
	resp, err := new(kmsg.ApiVersionsRequest).RequestWith(t.Context(), by)
	require.NoError(t, err)
	return resp.ApiKeys
}

// eachVersion runs test for every version that the broker advertises, from lowest on.
func (f *fixture) eachVersion(t *testing.T, key kmsg.Key, lowest int16, test func(t *testing.T, version int16)) {
	apis := advertised(t, f.server)
	i := slices.IndexFunc(apis, func(api kmsg.ApiVersionsResponseApiKey) bool { return api.ApiKey == key.Int16() })
	require.GreaterOrEqual(t, i, 0)
	require.GreaterOrEqual(t, apis[i].MaxVersion, lowest)
	for version := lowest; version <= apis[i].MaxVersion; version++ {
		t.Run(fmt.Sprint("v", version), func(t *testing.T) { test(t, version) })
	}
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
	for listener, want := range map[string][]string{
		"data":    {"Produce 0-13", "Fetch 4-18", "ListOffsets 1-11", "Metadata 0-13", "FindCoordinator 0-6", "CreateTopics 2-7"},
		"control": {"Metadata 0-13", "CreateTopics 2-7"},
	} {
		var got []string
		for _, api := range advertised(t, server.DialListener(listener)) {
			if api.ApiKey != kmsg.ApiVersions.Int16() {
				got = append(got, fmt.Sprintf("%s %d-%d", kmsg.NameForKey(api.ApiKey), api.MinVersion, api.MaxVersion))
			}
		}
		assert.ElementsMatch(t, want, got)
	}
}
