package forward

import (
	"crypto/tls"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/sluice/sluice/handlers"
	"github.com/sluice/sluice/internal/proxytest"
	"github.com/sluice/sluice/planes"
)

func TestABadConfigIsNamed(t *testing.T) {
	seeds := []string{proxytest.StartScripted(t).Addr}
	withPlane := func(data planes.Plane) Options { return Options{Upstream: seeds, Server: planes.Config{Data: data}} }
	for want, opts := range map[string]Options{
		"needs 1 to 16 addresses, and has 0": {},
		`"kafka" is not host:port`:           {Upstream: []string{"kafka"}},
		"forward to itself":                  {Upstream: seeds, Listen: seeds[0]},
		"AdvertisedHost":                     {Upstream: seeds, AdvertisedHost: "kafka.test:9092"},
		"AdvertisedPort":                     {Upstream: seeds, AdvertisedPort: 70000},
		"MaxFetchBytes":                      {Upstream: seeds, MaxFetchBytes: -1},
		"wrap them with Middleware":          withPlane(planes.Plane{Mux: handlers.NewMux()}),
		"must listen on TCP":                 withPlane(planes.Plane{Listeners: []planes.Listener{{Network: "unix"}}}),
		"takes one":                          withPlane(planes.Plane{Listeners: make([]planes.Listener, 2)}),
	} {
		_, err := Open(opts)
		assert.ErrorContains(t, err, want)
	}
}

func TestARefusedReconfigurationChangesNothing(t *testing.T) {
	seeds := proxytest.StartCluster(t, kfake.NumBrokers(2)).ListenAddrs()
	p := startProxy(t, seeds[0], Options{})
	host := func() string { return proxytest.Ask(t, p.addr, &kmsg.MetadataRequest{Version: 1}).Brokers[0].Host }

	next := Options{Upstream: seeds, AdvertisedHost: "kafka.test", TLS: new(tls.Config)}
	require.ErrorContains(t, p.Reconfigure(next), "needs a restart")
	assert.Equal(t, "127.0.0.1", host())
	next.TLS = nil
	require.NoError(t, p.Reconfigure(next))
	assert.Equal(t, "kafka.test", host())
}

func TestAProxyThatNeverServedCanBeShutDown(t *testing.T) {
	p, err := Open(Options{Upstream: []string{proxytest.StartScripted(t).Addr}})
	require.NoError(t, err)
	require.NoError(t, p.Shutdown(proxytest.Patience(t)))
	assert.NoError(t, p.Shutdown(proxytest.Patience(t)))
}
