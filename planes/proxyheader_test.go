package planes_test

import (
	"net/netip"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/twmb/franz-go/pkg/kbin"

	"github.com/sluice/sluice/handlers"
	"github.com/sluice/sluice/internal/testcert"
	"github.com/sluice/sluice/planes"
)

const (
	proxyV2Signature = "\r\n\r\n\x00\r\nQUIT\n"
	proxiedV4        = "192.0.2.1:1111 to 192.0.2.9:9092"
	proxiedV6        = "[2001:db8::1]:1111 to [2001:db8::9]:9092"
)

var loopbackProxies = []netip.Prefix{netip.MustParsePrefix("127.0.0.1/32")}

func proxyV1(client string) []byte {
	return []byte("PROXY TCP4 " + client + " 192.0.2.9 1111 9092\r\n")
}

func proxyV2(command, family byte, payload ...[]byte) []byte {
	return kbin.AppendString(append([]byte(proxyV2Signature), 0x20|command, family), string(slices.Concat(payload...)))
}

func proxyV2Addresses(client, server string) []byte {
	addresses := slices.Concat(netip.MustParseAddr(client).AsSlice(), netip.MustParseAddr(server).AsSlice())
	return kbin.AppendUint16(kbin.AppendUint16(addresses, 1111), 9092)
}

func TestProxyHeaderGivesTheAddresses(t *testing.T) {
	ca := testcert.NewCA(t)
	srv := serveFrontEnd(t, planes.Config{Data: planes.Plane{Listeners: []planes.Listener{
		{TrustedProxies: loopbackProxies},
		{Name: "tls", TrustedProxies: loopbackProxies, TLS: ca.ServerConfig(t), SASL: &handlers.SASL{Mechanisms: allMechanisms()}},
	}}})
	v4 := proxyV2Addresses("192.0.2.1", "192.0.2.9")
	for name, c := range map[string]struct {
		header []byte
		want   string // empty for the socket's own
	}{
		"v1":                      {proxyV1("192.0.2.1"), proxiedV4},
		"v1 IPv6":                 {[]byte("PROXY TCP6 2001:db8::1 2001:db8::9 1111 9092\r\n"), proxiedV6},
		"v1 unknown":              {[]byte("PROXY UNKNOWN\r\n"), ""},
		"v2":                      {proxyV2(1, 0x11, v4), proxiedV4},
		"v2 IPv6":                 {proxyV2(1, 0x21, proxyV2Addresses("2001:db8::1", "2001:db8::9")), proxiedV6},
		"v2 with TLVs":            {proxyV2(1, 0x11, v4, kbin.AppendString([]byte{0x04}, strings.Repeat("\x00", 300))), proxiedV4},
		"v2 local":                {proxyV2(0, 0), ""},
		"v2 local with a family":  {proxyV2(0, 0x11), ""},
		"v2 local, cut short":     {proxyV2(0, 0x21, v4), ""},
		"v2 local with addresses": {proxyV2(0, 0x11, v4), ""},
	} {
		t.Run(name, func(t *testing.T) {
			want := func(w *wire) string {
				if c.want == "" {
					return w.LocalAddr().String() + " to " + w.RemoteAddr().String()
				}
				return c.want
			}
			w := dial(t, srv.Addr("data"))
			w.send(c.header, request(addressesKey, 1, ""))
			assert.Equal(t, want(w), string(w.reply(1)), "in one write with a request")

			socket, unsent := dial(t, srv.Addr("tls")), c.header
			w = (&wire{t: t, Conn: &writeFilter{socket, func(p []byte) (int, error) {
				socket.send(unsent, p)
				unsent = nil
				return len(p), nil
			}}}).secured(ca.ClientConfig())
			w.logIn(1, plainAs("alice"))
			assert.Equal(t, want(w), w.query(addressesKey), "in one write with a TLS hello")
		})
	}
}

func TestProxyHeaderSplitAnywhere(t *testing.T) {
	srv := serveListener(t, planes.Listener{TrustedProxies: loopbackProxies}, planes.Limits{Processors: 1})
	for _, whole := range [][]byte{proxyV1("192.0.2.1"), proxyV2(1, 0x11, proxyV2Addresses("192.0.2.1", "192.0.2.9"))} {
		for cut := 1; cut < len(whole); cut++ {
			w := srv.dial()
			w.send(whole[:cut])
			later := srv.dial() // once this is served, the one processor has seen the first part
			later.send(whole)
			later.expectServed()
			w.send(whole[cut:])
			assert.Equal(t, proxiedV4, w.query(addressesKey))
			_, _ = w.Close(), later.Close()
		}
	}
}

func TestTrustedProxyMustSendAValidHeader(t *testing.T) {
	for name, opening := range map[string][]byte{
		"none":               nil,
		"v1 bad address":     proxyV1("example.org"),
		"v1 bad port":        []byte("PROXY TCP4 192.0.2.1 192.0.2.9 70000 9092\r\n"),
		"v1 missing fields":  []byte("PROXY TCP4 192.0.2.1\r\n"),
		"v1 too long":        []byte("PROXY " + strings.Repeat("x", 200)),
		"v2 bad command":     proxyV2(7, 0x11, make([]byte, 12)),
		"v2 short addresses": proxyV2(1, 0x11, make([]byte, 4)),
		"v2 too long":        proxyV2(1, 0x11, make([]byte, 5000)),
	} {
		t.Run(name, func(t *testing.T) {
			srv := serveListener(t, planes.Listener{TrustedProxies: loopbackProxies}, planes.Limits{})
			w := srv.dial()
			w.send(opening, request(echoKey, 1, ""))
			w.expectCut()
			srv.awaitCloses("bad_proxy_header", 1)
		})
	}
}

func TestUnfinishedProxyHeaderEndsWithTheClientOrAtTheLoginDeadline(t *testing.T) {
	t.Parallel()
	srv := serveListener(t, planes.Listener{TrustedProxies: loopbackProxies}, planes.Limits{})
	stalled, leaving := srv.dial(), srv.dial()
	stalled.send([]byte("PROXY TCP4"))
	leaving.send([]byte("PROXY TCP4"))
	leaving.halfClose()
	srv.awaitCloses("client_closed", 1)
	srv.change(func(cfg *planes.Config) { cfg.Data.Limits.LoginTimeout = 100 * time.Millisecond })
	stalled.expectCut()
	srv.awaitCloses("login_timeout", 1)
}

func TestProxyHeaderIsBelievedOnlyFromTrustedAddresses(t *testing.T) {
	srv := serveListener(t, planes.Listener{TrustedProxies: []netip.Prefix{netip.MustParsePrefix("192.0.2.0/24")}}, planes.Limits{})
	srv.dial().expectServed()
	for _, claim := range [][]byte{proxyV1("192.0.2.1"), proxyV2(1, 0x11, proxyV2Addresses("192.0.2.1", "192.0.2.9"))} {
		w := srv.dial()
		w.send(claim, request(addressesKey, 1, ""))
		w.expectCut()
	}
	srv.awaitCloses("bad_frame", 2)

	srv.change(func(cfg *planes.Config) { cfg.Data.Listeners[0].TrustedProxies = loopbackProxies })
	assert.Equal(t, proxiedV4, srv.dialAs("192.0.2.1").query(addressesKey))

	twice := srv.dialAs("192.0.2.1")
	twice.send(proxyV1("192.0.2.2"), request(addressesKey, 1, ""))
	twice.expectCut()
}

// dialAs connects as a trusted proxy that speaks for the client address.
func (s *frontEnd) dialAs(client string) *wire {
	s.t.Helper()
	w := s.dial()
	w.send(proxyV1(client))
	return w
}

func TestAddressLimitsCountTheClientBehindAProxy(t *testing.T) {
	srv := serveListener(t, planes.Listener{TrustedProxies: loopbackProxies}, planes.Limits{MaxConnectionsPerAddress: 1})
	first := srv.dialAs("192.0.2.1")
	first.expectServed()
	srv.dialAs("192.0.2.2").expectServed()
	srv.dialAs("192.0.2.1").expectCut()
	srv.dialAs("192.0.2.1").expectCut()
	srv.awaitCloses("address_limit", 2)

	_ = first.Close()
	srv.awaitConnections(1)
	srv.dialAs("192.0.2.1").expectServed()
}
