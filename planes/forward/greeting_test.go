package forward

import (
	"context"
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/sluice/sluice/handlers"
	"github.com/sluice/sluice/internal/proxytest"
	"github.com/sluice/sluice/planes/planestest"
)

func TestFeaturesComeBackAndTheSoftwareNameGoesUp(t *testing.T) {
	supported := []kmsg.ApiVersionsResponseSupportedFeature{{Name: "transaction.version", MaxVersion: 2}}
	finalized := []kmsg.ApiVersionsResponseFinalizedFeature{{Name: "transaction.version", MaxVersionLevel: 2}}
	features := func(_ context.Context, _ *handlers.Call, _ *kmsg.ApiVersionsRequest, resp *kmsg.ApiVersionsResponse) error {
		resp.SupportedFeatures, resp.FinalizedFeatures, resp.FinalizedFeaturesEpoch = supported, finalized, 7
		return nil
	}
	software := func(_ context.Context, c *handlers.Call, _ *kmsg.MetadataRequest, resp *kmsg.MetadataResponse) error {
		name, version := c.Conn().Software()
		resp.ClusterID = new(name + " " + version)
		return nil
	}
	broker := planestest.Start(t, handlers.NewMux(handlers.Typed(0, 4, features), handlers.Typed(0, 12, software)))
	client := planestest.NewClient(proxytest.Dial(t, startProxy(t, broker.Bootstrap(), Options{}).addr))

	greeting := kmsg.ApiVersionsRequest{Version: 4, ClientSoftwareName: "librdkafka", ClientSoftwareVersion: "2.8.0"}
	versions, err := greeting.RequestWith(t.Context(), client)
	require.NoError(t, err)
	assert.Equal(t, supported, versions.SupportedFeatures)
	assert.Equal(t, finalized, versions.FinalizedFeatures)
	assert.EqualValues(t, 7, versions.FinalizedFeaturesEpoch)

	metadata, err := (&kmsg.MetadataRequest{Version: 12}).RequestWith(t.Context(), client)
	require.NoError(t, err)
	assert.Equal(t, "librdkafka 2.8.0", *metadata.ClusterID)
}

func TestAPortMappingMovesEveryAdvertisedPort(t *testing.T) {
	for brokers, want := range map[int][]int32{1: {443}, 2: {444, 445}} {
		cluster := proxytest.StartCluster(t, kfake.NumBrokers(brokers))
		listen := fmt.Sprintf("127.0.0.1:%d", freePorts(t, 3))
		p := startProxy(t, cluster.ListenAddrs()[0], Options{Listen: listen, AdvertisedHost: "kafka.test", AdvertisedPort: 443})
		var ports []int32
		for _, b := range proxytest.Ask(t, p.addr, &kmsg.MetadataRequest{Version: 1}).Brokers {
			ports = append(ports, b.Port)
		}
		assert.ElementsMatch(t, want, ports)
	}
}
