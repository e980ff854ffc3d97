package planes_test

import (
	"context"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/sluice/sluice/handlers"
	"github.com/sluice/sluice/planes"
	"github.com/sluice/sluice/protocol"
)

type versionRanges = map[int16][2]int16

// askVersions decodes from right after the correlation id, so it fails on any header but v0.
func askVersions(w *wire, version int16, name, release string) *kmsg.ApiVersionsResponse {
	w.t.Helper()
	w.send(encoded(&kmsg.ApiVersionsRequest{Version: version, ClientSoftwareName: name, ClientSoftwareVersion: release}, 1))
	resp := &kmsg.ApiVersionsResponse{Version: version}
	require.NoError(w.t, resp.ReadFrom(w.reply(1)))
	return resp
}

func rangesOf(resp *kmsg.ApiVersionsResponse) versionRanges {
	ranges := versionRanges{}
	for _, k := range resp.ApiKeys {
		ranges[k.ApiKey] = [2]int16{k.MinVersion, k.MaxVersion}
	}
	return ranges
}

func TestAPIVersionsIsDerivedFromTheRoutes(t *testing.T) {
	w := serve(t, planes.Limits{},
		handlers.Typed(1, 12, replyEmpty[*kmsg.MetadataRequest, *kmsg.MetadataResponse]),
		handlers.Fallback(echo, protocol.API{Key: 1, MinVersion: 4, MaxVersion: 11}, protocol.API{Key: 3, MaxVersion: 2}),
	).dial()
	for version := range int16(5) {
		resp := askVersions(w, version, "client", "1.0")
		assert.Zero(t, resp.ErrorCode)
		assert.Equal(t, versionRanges{1: {4, 11}, 3: {1, 12}, 18: {0, 4}, echoKey: {0, 0}}, rangesOf(resp), "v%d", version)
	}
}

func TestProduceIsAdvertisedFromVersionZeroButNotServedThere(t *testing.T) {
	w := serve(t, planes.Limits{}, handlers.Typed(3, 9, replyEmpty[*kmsg.ProduceRequest, *kmsg.ProduceResponse])).dial()
	assert.Equal(t, [2]int16{0, 9}, rangesOf(askVersions(w, 0, "", ""))[0])
	w.send(encoded(&kmsg.ProduceRequest{Version: 2, Acks: 1}, 2))
	w.expectEOF()
}

func TestUnservedAPIVersionsVersionIsAnsweredInVersionZero(t *testing.T) {
	w := serve(t, planes.Limits{}).dial()
	for _, version := range []int16{5, 32767, -1} {
		w.send(prefixed(header(18, version, 1), []byte("\x00\xff a body of the future")))
		assert.Equal(t, []byte{0, 35, 0, 0, 0, 1, 0, 18, 0, 0, 0, 4}, w.reply(1), "v%d", version)
	}
	w.expectServed()
}

func TestClientSoftwareIsCheckedAndLabelsTheConnection(t *testing.T) {
	w := serve(t, planes.Limits{}, raw(testKey, func(_ context.Context, c *handlers.Call) error {
		name, release := c.Conn().Software()
		c.Append([]byte(name + "/" + release))
		return nil
	})).dial()
	require.Zero(t, askVersions(w, 3, "my-client", "1.2.3").ErrorCode)
	for _, bad := range []string{"", "-a", "a.", "a b", "a_b", "é", "a\n"} {
		assert.Equal(t, kerr.InvalidRequest.Code, askVersions(w, 3, bad, "1").ErrorCode, "name %q", bad)
		assert.Equal(t, kerr.InvalidRequest.Code, askVersions(w, 4, "a", bad).ErrorCode, "version %q", bad)
	}
	w.send(request(testKey, 2, ""))
	assert.Equal(t, "my-client/1.2.3", string(w.reply(2)))
}

func TestOwnAPIVersionsRouteAmendsTheDerivedAnswer(t *testing.T) {
	w := serve(t, planes.Limits{}, handlers.Typed(0, 3, func(_ context.Context, _ *handlers.Call, _ *kmsg.ApiVersionsRequest, resp *kmsg.ApiVersionsResponse) error {
		resp.ThrottleMillis = 9
		return nil
	})).dial()
	resp := askVersions(w, 3, "a", "1")
	assert.EqualValues(t, 9, resp.ThrottleMillis)
	assert.Equal(t, versionRanges{18: {0, 3}, echoKey: {0, 0}}, rangesOf(resp))
}

// Clients older than v4 cannot read a feature whose minimum level is 0 (KAFKA-17011).
func TestFeaturesFromLevelZeroAreLeftOutBelowVersionFour(t *testing.T) {
	w := serve(t, planes.Limits{}, handlers.Typed(0, 4, func(_ context.Context, _ *handlers.Call, _ *kmsg.ApiVersionsRequest, resp *kmsg.ApiVersionsResponse) error {
		resp.SupportedFeatures = []kmsg.ApiVersionsResponseSupportedFeature{{Name: "zero", MaxVersion: 1}, {Name: "one", MinVersion: 1, MaxVersion: 1}}
		return nil
	})).dial()
	assert.Len(t, askVersions(w, 4, "a", "1").SupportedFeatures, 2)
	old := askVersions(w, 3, "a", "1").SupportedFeatures
	require.Len(t, old, 1)
	assert.Equal(t, "one", old[0].Name)
}

func TestAdvertiseNarrowsOnlyTheAnswer(t *testing.T) {
	mux := handlers.NewMux(raw(echoKey, echo), handlers.Raw(protocol.API{Key: 3, MaxVersion: 12}, echo))
	mux.Advertise(func(_ *handlers.Conn, api protocol.API) (protocol.API, bool) {
		api.MaxVersion = min(api.MaxVersion, 7)
		return api, api.Key != echoKey
	})
	w := serveConfig(t, planes.Config{Data: planes.Plane{Mux: mux}}).dial()
	assert.Equal(t, versionRanges{3: {0, 7}, 18: {0, 4}}, rangesOf(askVersions(w, 0, "", "")))
	w.expectServed()
}

func TestRoutesReportTheirFeatures(t *testing.T) {
	var level atomic.Int32
	route := handlers.Raw(protocol.API{Key: echoKey + 1}, func(context.Context, *handlers.Call) error { return nil })
	w := serve(t, planes.Limits{}, route.Features(
		handlers.Feature{Name: "fixed", MinLevel: 1, MaxLevel: 3},
		handlers.Feature{Name: "rising", MaxLevel: 2, Level: func() int16 { return int16(level.Load()) }},
	)).dial()

	before := askVersions(w, 4, "a", "1")
	assert.Equal(t, []kmsg.ApiVersionsResponseSupportedFeature{
		{Name: "fixed", MinVersion: 1, MaxVersion: 3}, {Name: "rising", MaxVersion: 2},
	}, before.SupportedFeatures)
	fixed := kmsg.ApiVersionsResponseFinalizedFeature{Name: "fixed", MinVersionLevel: 3, MaxVersionLevel: 3}
	assert.Equal(t, []kmsg.ApiVersionsResponseFinalizedFeature{fixed}, before.FinalizedFeatures)

	level.Store(2)
	after := askVersions(w, 4, "a", "1")
	assert.Equal(t, []kmsg.ApiVersionsResponseFinalizedFeature{
		fixed, {Name: "rising", MinVersionLevel: 2, MaxVersionLevel: 2},
	}, after.FinalizedFeatures)
	assert.Greater(t, after.FinalizedFeaturesEpoch, before.FinalizedFeaturesEpoch)
}
