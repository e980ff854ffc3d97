package planes_test

import (
	"context"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kbin"

	"github.com/sluice/sluice/handlers"
	"github.com/sluice/sluice/internal/testcert"
	"github.com/sluice/sluice/planes"
	"github.com/sluice/sluice/protocol"
)

func TestATinyReceiveBufferStillAdmitsALongHello(t *testing.T) {
	ca := testcert.NewCA(t)
	srv := serveListener(t, planes.Listener{TLS: ca.ServerConfig(t), ReceiveBufferBytes: 1}, planes.Limits{})
	client := ca.ClientConfig()
	client.NextProtos = slices.Repeat([]string{strings.Repeat("p", 255)}, 64)
	srv.dial().secured(client).expectServed()
}

func TestATinyReceiveBufferStillAdmitsALongProxyHeader(t *testing.T) {
	w := serveListener(t, planes.Listener{TrustedProxies: loopbackProxies, ReceiveBufferBytes: 1}, planes.Limits{}).dial()
	w.send(proxyV2(1, 0x11, proxyV2Addresses("192.0.2.1", "192.0.2.9"), kbin.AppendString([]byte{0x04}, strings.Repeat("\x00", 4000))))
	assert.Equal(t, proxiedV4, w.query(addressesKey))
}

func TestARegionOfAFileThatSendfileRefusesIsCopied(t *testing.T) {
	const path = "/proc/self/cmdline"
	data, err := os.ReadFile(path)
	require.NoError(t, err)
	file, err := os.Open(path)
	require.NoError(t, err)
	defer file.Close()
	w := serve(t, planes.Limits{}, raw(testKey, func(_ context.Context, c *handlers.Call) error {
		c.AppendFile(protocol.FileRegion{File: file, Offset: 1, Length: int64(len(data) - 2)})
		return nil
	})).dial()
	w.send(request(testKey, 1, ""))
	assert.Equal(t, data[1:len(data)-1], w.reply(1))
}
