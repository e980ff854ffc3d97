package planes_test

import (
	"bytes"
	"context"
	"crypto/tls"
	"io"
	"net"
	"runtime"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/sluice/sluice/handlers"
	"github.com/sluice/sluice/internal/testcert"
	"github.com/sluice/sluice/planes"
)

type tlsServer struct {
	*frontEnd
	ca     *testcert.CA
	client *tls.Config
}

func serveTLS(t *testing.T, limits planes.Limits, routes ...handlers.Route) *tlsServer {
	t.Helper()
	ca := testcert.NewCA(t)
	return &tlsServer{serveListener(t, planes.Listener{TLS: ca.ServerConfig(t)}, limits, routes...), ca, ca.ClientConfig()}
}

func (s *tlsServer) dialTLS() *wire {
	s.t.Helper()
	return s.dial().secured(s.client)
}

func (s *tlsServer) changeTLS(edit func(*tls.Config)) {
	s.t.Helper()
	s.change(func(cfg *planes.Config) {
		l := &cfg.Data.Listeners[0]
		l.TLS = l.TLS.Clone()
		edit(l.TLS)
	})
}

func forEachTLSVersion(t *testing.T, test func(t *testing.T, version uint16)) {
	for _, version := range []uint16{tls.VersionTLS12, tls.VersionTLS13} {
		t.Run(tls.VersionName(version), func(t *testing.T) { test(t, version) })
	}
}

// clientHello returns the first record of a handshake that nobody will continue.
func clientHello(t *testing.T, cfg *tls.Config) (hello []byte) {
	conn, peer := net.Pipe()
	defer peer.Close()
	err := tls.Client(&writeFilter{conn, func(p []byte) (int, error) {
		hello = slices.Clone(p)
		return 0, io.ErrClosedPipe
	}}, cfg).Handshake()
	require.ErrorIs(t, err, io.ErrClosedPipe)
	return hello
}

// stallHandshake returns once the server has answered a hello, and so waits for the client.
func (s *tlsServer) stallHandshake(hello []byte) *wire {
	s.t.Helper()
	w := s.dial()
	w.send(hello)
	_, err := w.Read(make([]byte, 1))
	require.NoError(s.t, err)
	return w
}

func TestTLSServesBothVersionsOnBothPlanes(t *testing.T) {
	forEachTLSVersion(t, func(t *testing.T, version uint16) {
		ca := testcert.NewCA(t)
		plane := planes.Plane{
			Listeners: []planes.Listener{{TLS: ca.ServerConfig(t)}},
			Mux: frontEndMux(raw(testKey, func(_ context.Context, c *handlers.Call) error {
				c.Append([]byte(tls.VersionName(c.Conn().TLS().Version)))
				return nil
			})),
		}
		srv := serveFrontEnd(t, planes.Config{Data: plane, Control: &plane})
		client := ca.ClientConfig()
		client.MaxVersion = version
		for _, listener := range []string{"data", "control"} {
			w := srv.dialListener(listener).secured(client)
			assert.Equal(t, tls.VersionName(version), w.query(testKey))
			assert.Equal(t, `ANONYMOUS by "" on `+listener, w.query(principalKey))
		}
	})
}

func TestPlainTextClientIsAnonymous(t *testing.T) {
	w := serveListener(t, planes.Listener{Name: "inside"}, planes.Limits{}).dialListener("inside")
	assert.Equal(t, `ANONYMOUS by "" on inside`, w.query(principalKey))
	assert.Equal(t, w.LocalAddr().String()+" to "+w.RemoteAddr().String(), w.query(addressesKey))
}

func TestTLSServesFranzGo(t *testing.T) {
	srv := serveTLS(t, planes.Limits{}, emptyMetadata())
	srv.changeTLS(func(cfg *tls.Config) { cfg.ClientAuth = tls.RequireAndVerifyClientCert })
	require.NoError(t, srv.franz(kgo.DialTLSConfig(srv.ca.ClientConfig(srv.ca.Client(t, "orders"))))())
}

// franz returns a function that asks for Metadata on one franz-go connection, without retries.
func (s *frontEnd) franz(opts ...kgo.Opt) func() error {
	client, err := kgo.NewClient(append(opts, kgo.SeedBrokers(s.Bootstrap()))...)
	require.NoError(s.t, err)
	s.t.Cleanup(client.Close)
	return func() error {
		ctx, cancel := context.WithTimeout(context.Background(), patience)
		defer cancel()
		_, err := client.SeedBrokers()[0].Request(ctx, kmsg.NewPtrMetadataRequest())
		return err
	}
}

func TestMutualTLSNamesThePrincipalAlsoOnResumption(t *testing.T) {
	forEachTLSVersion(t, func(t *testing.T, version uint16) {
		srv := serveTLS(t, planes.Limits{})
		srv.changeTLS(func(cfg *tls.Config) { cfg.ClientAuth = tls.RequireAndVerifyClientCert })
		srv.client = srv.ca.ClientConfig(srv.ca.Client(t, "orders"))
		srv.client.MaxVersion, srv.client.ClientSessionCache = version, tls.NewLRUClientSessionCache(1)
		for _, resumed := range []bool{false, true} {
			w := srv.dialTLS()
			assert.Equal(t, `CN=orders by "TLS" on data`, w.query(principalKey))
			assert.Equal(t, resumed, w.tlsState().DidResume)
		}
	})
}

func TestUnverifiedCertificateNamesNobody(t *testing.T) {
	srv := serveTLS(t, planes.Limits{})
	srv.changeTLS(func(cfg *tls.Config) { cfg.ClientAuth = tls.RequireAnyClientCert })
	srv.client = srv.ca.ClientConfig(testcert.NewCA(t).Client(t, "admin"))
	assert.Equal(t, `ANONYMOUS by "" on data`, srv.dialTLS().query(principalKey))

	srv.changeTLS(func(cfg *tls.Config) { cfg.ClientAuth = tls.VerifyClientCertIfGiven })
	srv.client = srv.ca.ClientConfig()
	assert.Equal(t, `ANONYMOUS by "" on data`, srv.dialTLS().query(principalKey))
}

func TestBadClientCertificateReachesNoHandler(t *testing.T) {
	forEachTLSVersion(t, func(t *testing.T, version uint16) {
		var calls atomic.Int64
		srv := serveTLS(t, planes.Limits{}, countProduced(&calls))
		srv.changeTLS(func(cfg *tls.Config) { cfg.ClientAuth = tls.RequireAndVerifyClientCert })
		for name, certs := range map[string][]testcert.Cert{
			"missing":         nil,
			"expired":         {srv.ca.ExpiredClient(t, "orders")},
			"other authority": {testcert.NewCA(t).Client(t, "orders")},
		} {
			client := srv.ca.ClientConfig(certs...)
			client.MaxVersion = version
			conn := tls.Client(srv.dial().Conn, client)
			// In TLS 1.3 the client's handshake ends before the server has judged it.
			_, err := conn.Write(produceFrame(9, 1, 1, "t"))
			if err == nil {
				_, err = conn.Read(make([]byte, 1))
			}
			require.ErrorContains(t, err, "remote error: tls", "the alert for a certificate that is %s", name)
			_ = conn.Close()
		}
		srv.awaitCloses("tls_failed", 3)
		srv.awaitEmpty()
		assert.Zero(t, calls.Load())
		assert.EqualValues(t, 3, srv.Snapshot().Data.FailedLogins)
	})
}

func TestTLSCarriesLargeFramesAndRegionsToASlowReader(t *testing.T) {
	f := newRegionFile(t, 6<<20)
	forEachTLSVersion(t, func(t *testing.T, version uint16) {
		ca := testcert.NewCA(t)
		srv := serveListener(t, planes.Listener{TLS: ca.ServerConfig(t), SendBufferBytes: 64 << 10}, planes.Limits{Workers: 1},
			raw(testKey, func(_ context.Context, c *handlers.Call) error {
				c.Append([]byte("head"))
				c.AppendFile(f.region(7, 3<<20))
				c.AppendFile(f.region(1, 5))
				c.Append([]byte("tail"))
				return nil
			}))
		client := ca.ClientConfig()
		client.MaxVersion = version
		w, other := srv.dial().secured(client), srv.dial().secured(client)

		w.send(request(echoKey, 1, string(f.data)))
		srv.awaitBlockedWrite()
		other.expectServed()
		require.True(t, bytes.Equal(f.data, w.reply(1)), "the echo")

		w.send(request(testKey, 2, ""), request(echoKey, 3, "after"))
		srv.awaitBlockedWrite()
		other.expectServed()
		require.True(t, bytes.Equal(slices.Concat([]byte("head"), f.data[7:7+3<<20], f.data[1:6], []byte("tail")), w.reply(2)), "the regions")
		assert.Equal(t, "after", string(w.reply(3)))

		w.send(request(testKey, 4, ""))
		srv.awaitBlockedWrite()
		_, _ = w.Conn.(*tls.Conn).NetConn().Close(), other.Close()
		f.expectEachReleasedOnce(srv.server)
	})
}

func TestTLSRegionPastTheEndOfItsFileClosesTheConnection(t *testing.T) {
	f := newRegionFile(t, 100)
	srv := serveTLS(t, planes.Limits{}, raw(testKey, func(_ context.Context, c *handlers.Call) error {
		c.AppendFile(f.region(50, 100))
		return nil
	}))
	srv.dialTLS().send(request(testKey, 1, ""))
	srv.awaitCloses("file_failed", 1)
	f.expectEachReleasedOnce(srv.server)
}

// Somewhere in this range of lengths, reading pauses with the socket empty and the last requests
// inside crypto/tls, where no event announces them.
func TestRequestsInTLSBuffersAreServedOnResume(t *testing.T) {
	lot := newParkingLot()
	srv := serveTLS(t, planes.Limits{}, lot.route())
	body := strings.Repeat("x", 1000)
	for count := int32(66); count < 170; count += 7 {
		w := srv.dialTLS()
		w.send(request(parkKey, 0, ""))
		parked := receive(t, lot)
		var frames []byte
		for id := range count {
			frames = append(frames, request(echoKey, id+1, body)...)
		}
		sent := w.sendInBackground(append(frames, request(echoKey, count+1, "")...))
		srv.await("the read-ahead is full", func(p planes.PlaneStats) bool { return p.BudgetUsedBytes >= 64<<10 })
		require.NoError(t, receive(t, sent))
		parked.wake()
		w.expectReplies(0, count+1)
		_ = w.Close()
		srv.awaitEmpty()
	}
}

func TestRequestsSentTogetherWithFinishedAreServed(t *testing.T) {
	srv := serveTLS(t, planes.Limits{})
	for _, size := range []int{0, 15 << 10, 40 << 10} { // around what the handshake reads ahead
		socket := srv.dial()
		var held []byte
		writes := 0
		conn := tls.Client(&writeFilter{socket, func(p []byte) (int, error) {
			if writes++; writes == 1 {
				return socket.Write(p)
			}
			held = append(held, p...)
			return len(p), nil
		}}, srv.client)
		w, body := &wire{Conn: conn, t: t}, strings.Repeat("x", size)
		w.send(request(echoKey, 1, body), request(echoKey, 2, "second"))
		socket.send(held)
		assert.Equal(t, body, string(w.reply(1)))
		assert.Equal(t, "second", string(w.reply(2)))
	}
}

func TestTLSSentByteByByte(t *testing.T) {
	forEachTLSVersion(t, func(t *testing.T, version uint16) {
		srv := serveTLS(t, planes.Limits{})
		srv.client.MaxVersion = version
		socket := srv.dial()
		trickle := &wire{t: t, Conn: &writeFilter{socket, func(p []byte) (int, error) {
			for i := range p {
				socket.send(p[i : i+1])
			}
			return len(p), nil
		}}}
		trickle.secured(srv.client).expectServed()
	})
}

func TestHalfClosedTLSClientGetsEveryReply(t *testing.T) {
	forEachTLSVersion(t, func(t *testing.T, version uint16) {
		srv := serveTLS(t, planes.Limits{})
		srv.client.MaxVersion = version
		for _, withCloseNotify := range []bool{true, false} {
			socket := srv.dial()
			w := socket.secured(srv.client)
			w.send(requests(echoKey, 500), request(echoKey, 501, "cut short")[:12])
			if withCloseNotify {
				w.halfClose()
			} else {
				socket.halfClose()
			}
			w.expectReplies(1, 500)
			w.expectEOF()
		}
		srv.awaitCloses("client_closed", 2)
	})
}

func TestAcksZeroOverTLSAllRunWhenTheClientClosesAtOnce(t *testing.T) {
	var calls atomic.Int64
	srv := serveTLS(t, planes.Limits{}, countProduced(&calls))
	w := srv.dialTLS()
	w.expectServed() // an unread session ticket would turn the close into a reset
	w.send(bytes.Repeat(produceFrame(9, 0, 1, "t"), 500))
	require.NoError(t, w.Close())
	srv.awaitEmpty()
	assert.EqualValues(t, 500, calls.Load())
}

func TestTLSConnectionsCostNoGoroutineOnceEstablishedOrBeforeTheirHello(t *testing.T) {
	const each = 40
	srv := serveTLS(t, planes.Limits{})
	hello, before := clientHello(t, srv.client), runtime.NumGoroutine()
	for range each {
		srv.dial()
		srv.dial().send(hello[:len(hello)-1])
		srv.dialTLS().expectServed()
	}
	srv.await("all are open, on few goroutines", func(p planes.PlaneStats) bool {
		return p.Connections == 3*each && runtime.NumGoroutine() < before+each/4
	})
}

func TestCertificateIsReloadedWithoutDroppingAConnection(t *testing.T) {
	srv := serveTLS(t, planes.Limits{})
	old := srv.dialTLS()
	expectCertificate := func(want *tls.Certificate) {
		assert.Equal(t, want.Leaf.SerialNumber, srv.dialTLS().tlsState().PeerCertificates[0].SerialNumber)
		old.expectServed()
	}
	renewed := srv.ca.Server(t).TLS
	srv.changeTLS(func(cfg *tls.Config) { cfg.Certificates = []tls.Certificate{renewed} })
	expectCertificate(&renewed)

	var current atomic.Pointer[tls.Certificate]
	srv.changeTLS(func(cfg *tls.Config) {
		cfg.Certificates = nil
		cfg.GetCertificate = func(*tls.ClientHelloInfo) (*tls.Certificate, error) { return current.Load(), nil }
	})
	for range 2 {
		current.Store(new(srv.ca.Server(t).TLS))
		expectCertificate(current.Load())
	}
}

func TestPanicInATLSCallbackCostsOneConnection(t *testing.T) {
	srv := serveTLS(t, planes.Limits{})
	old := srv.dialTLS()
	srv.changeTLS(func(cfg *tls.Config) {
		cfg.GetCertificate = func(*tls.ClientHelloInfo) (*tls.Certificate, error) { panic("no key store") }
	})
	require.Error(t, tls.Client(srv.dial().Conn, srv.client).Handshake())
	srv.awaitLog("no key store")
	old.expectServed()
}

func TestBlockedTLSCallbacksHoldUpNoOtherHandshake(t *testing.T) {
	srv := serveTLS(t, planes.Limits{LoginTimeout: never})
	blocked, entered := srv.client.Clone(), make(chan struct{})
	blocked.ServerName = "blocked"
	srv.changeTLS(func(cfg *tls.Config) {
		cfg.GetConfigForClient = func(hello *tls.ClientHelloInfo) (*tls.Config, error) {
			if hello.ServerName == blocked.ServerName {
				entered <- struct{}{}
				<-t.Context().Done()
			}
			return nil, nil
		}
	})
	hello := clientHello(t, blocked)
	for range runtime.GOMAXPROCS(0) + 2 {
		srv.dial().send(hello)
		receive(t, entered)
	}
	srv.dialTLS().expectServed()
}

func TestLongestStalledHandshakeMakesWayAtTheBound(t *testing.T) {
	t.Parallel()
	srv := serveTLS(t, planes.Limits{MaxHandshakes: 1, LoginTimeout: never})
	stalled := srv.stallHandshake(clientHello(t, srv.client))
	srv.dialTLS().expectServed()
	_, err := io.Copy(io.Discard, stalled)
	require.NoError(t, err)
	srv.awaitCloses("tls_failed", 1)
	srv.awaitLog("limit of handshakes")
}

func TestFloodOfHandshakesIsBoundedAndLocksNobodyOut(t *testing.T) {
	t.Parallel()
	const bound, flood = 16, 100
	srv := serveTLS(t, planes.Limits{MaxHandshakes: bound, LoginTimeout: never})
	established, hello := srv.dialTLS(), clientHello(t, srv.client)
	for range flood {
		srv.dial().send(hello)
		established.expectServed()
	}
	srv.awaitCloses("tls_failed", flood-bound)
	srv.dialTLS().expectServed()
	srv.awaitCloses("tls_failed", flood-bound+1)
}

func TestStalledHandshakeEndsAtTheLoginDeadline(t *testing.T) {
	t.Parallel()
	srv := serveTLS(t, planes.Limits{LoginTimeout: 200 * time.Millisecond})
	hello := clientHello(t, srv.client)
	srv.dial()
	srv.dial().send(hello[:20])
	srv.dial().send(hello)
	srv.awaitCloses("login_timeout", 3)
	srv.awaitEmpty()
}

func TestShutdownEndsHandshakesAndDrainsTLSConnections(t *testing.T) {
	expectNoLeaks(t)
	lot := newParkingLot()
	srv := serveTLS(t, planes.Limits{LoginTimeout: never}, lot.route())
	srv.dial()
	srv.stallHandshake(clientHello(t, srv.client))
	w := srv.dialTLS()
	w.send(request(parkKey, 0, ""), requests(echoKey, 100))
	receive(t, lot)
	stopped := shutDownInBackground(t, srv.Server.Server)
	w.expectReplies(0, 100)
	w.expectEOF()
	require.NoError(t, receive(t, stopped))
}

func TestPlainTextOnATLSPortIsExplained(t *testing.T) {
	srv := serveTLS(t, planes.Limits{})
	w := srv.dial()
	w.send(request(echoKey, 1, ""))
	w.expectCut()
	srv.awaitCloses("tls_failed", 1)
	srv.awaitLog("expects TLS")
}

func TestTLSOnAPlainTextPortIsClosed(t *testing.T) {
	srv := serveFrontEnd(t, planes.Config{})
	w := srv.dial()
	w.send(clientHello(t, testcert.NewCA(t).ClientConfig()))
	w.expectCut()
	srv.awaitCloses("bad_frame", 1)
}

func TestForgedTLSRecordClosesTheConnection(t *testing.T) {
	srv := serveTLS(t, planes.Limits{})
	socket := srv.dial()
	w := socket.secured(srv.client)
	w.expectServed()
	socket.send([]byte{0x17, 3, 3, 0, 32}, make([]byte, 32))
	w.expectCut()
	srv.awaitCloses("tls_failed", 1)
}
