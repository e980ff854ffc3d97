package planes_test

import (
	"io"
	"net"
	"net/netip"
	"os"
	"runtime"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/sluice/sluice/planes"
)

func (s *frontEnd) awaitConnections(count int) {
	s.t.Helper()
	s.await("the number of connections", func(p planes.PlaneStats) bool { return p.Connections == count })
}

// dialAndWait sends a request on a new connection, and requires that an acceptor holds it back.
func (s *frontEnd) dialAndWait(listener string) *wire {
	s.t.Helper()
	before := s.Snapshot().Data
	w := s.dialListener(listener)
	w.send(request(echoKey, 1, ""))
	s.await("an acceptor waits", func(p planes.PlaneStats) bool { return p.AcceptorBlocked > before.AcceptorBlocked+20*time.Millisecond })
	require.Equal(s.t, before.Accepted, s.Snapshot().Data.Accepted)
	return w
}

// dialFrom connects from another loopback address.
func (s *frontEnd) dialFrom(source string) *wire {
	s.t.Helper()
	if runtime.GOOS != "linux" {
		s.t.Skip("only Linux has all of 127.0.0.0/8 on loopback")
	}
	conn, err := (&net.Dialer{LocalAddr: &net.TCPAddr{IP: net.ParseIP(source)}}).Dial("tcp", s.Bootstrap())
	require.NoError(s.t, err)
	s.t.Cleanup(func() { _ = conn.Close() })
	require.NoError(s.t, conn.SetDeadline(time.Now().Add(patience)))
	return &wire{Conn: conn, t: s.t}
}

func serveTwoListeners(t *testing.T, second planes.Listener, limits planes.Limits) *frontEnd {
	t.Helper()
	second.Name = "second"
	return serveFrontEnd(t, planes.Config{
		Data:    planes.Plane{Listeners: []planes.Listener{{}, second}, Limits: limits},
		Control: new(planes.Plane),
	})
}

func TestPlaneCountMakesEveryListenerWaitButNotControl(t *testing.T) {
	srv := serveTwoListeners(t, planes.Listener{}, planes.Limits{MaxConnections: 2})
	first, second := srv.dial(), srv.dialListener("second")
	first.expectServed()
	second.expectServed()

	waiting := srv.dialAndWait("second")
	for range 5 {
		srv.dialListener("control").expectServed()
	}
	_ = first.Close()
	waiting.reply(1)

	waiting = srv.dialAndWait("data")
	srv.change(func(cfg *planes.Config) { cfg.Data.Limits.MaxConnections = 3 })
	waiting.reply(1)

	srv.change(func(cfg *planes.Config) { cfg.Data.Limits.MaxConnections = 1 })
	second.expectServed()
	waiting.expectServed()
	assert.Zero(t, srv.Snapshot().Control.AcceptorBlocked)
}

func TestListenerCountMakesOnlyThatListenerWait(t *testing.T) {
	srv := serveTwoListeners(t, planes.Listener{MaxConnections: 1}, planes.Limits{})
	srv.dialListener("second").expectServed()
	waiting := srv.dialAndWait("second")
	srv.dial().expectServed()
	srv.change(func(cfg *planes.Config) { cfg.Data.Listeners[1].MaxConnections = 2 })
	waiting.reply(1)
}

func TestExemptListenerPassesThePlanesLimitsButNotItsOwn(t *testing.T) {
	srv := serveTwoListeners(t, planes.Listener{Exempt: true, MaxConnections: 5}, planes.Limits{MaxConnections: 1, ConnectionsPerSecond: 1})
	client := srv.dial()
	client.expectServed()
	for range 5 {
		srv.dialListener("second").expectServed()
	}
	assert.Zero(t, srv.Snapshot().Data.AcceptorBlocked)
	srv.dialAndWait("second")
	client.expectServed()
}

func TestShutdownEndsAWaitingAcceptorAndItsBacklog(t *testing.T) {
	expectNoLeaks(t)
	srv := serveListener(t, planes.Listener{}, planes.Limits{MaxConnections: 1})
	served := srv.dial()
	served.expectServed()
	held, queued := srv.dialAndWait("data"), srv.dial()
	stopped := shutDownInBackground(t, srv.Server.Server)
	for _, w := range []*wire{served, held, queued} {
		w.expectCut()
	}
	require.NoError(t, receive(t, stopped))
}

func TestBacklogBoundsWhatTheKernelHolds(t *testing.T) {
	if runtime.GOOS != "linux" {
		t.Skip("a full backlog leaves the client waiting only on Linux")
	}
	t.Parallel()
	const tries = 20
	connectsWithBacklog := func(backlog int, timeout time.Duration) (connected int) {
		cfg := bothPlanes()
		cfg.Data.Listeners[0].Backlog = backlog
		addr := listenOrFail(t, cfg).Addr("data").String() // never served, so nothing leaves the backlog
		for ; connected < tries; connected++ {
			conn, err := net.DialTimeout("tcp", addr, timeout)
			if err != nil {
				break
			}
			t.Cleanup(func() { _ = conn.Close() })
		}
		return connected
	}
	assert.LessOrEqual(t, connectsWithBacklog(2, 300*time.Millisecond), 4)
	assert.Equal(t, tries, connectsWithBacklog(0, patience))
}

func TestAddressCountClosesTheExtraConnectionOnAnyListenerOfThePlane(t *testing.T) {
	srv := serveTwoListeners(t, planes.Listener{}, planes.Limits{MaxConnectionsPerAddress: 2})
	first := srv.dial()
	first.expectServed()
	srv.dialListener("second").expectServed()
	srv.dial().expectCut()
	srv.dialListener("second").expectCut()
	srv.awaitCloses("address_limit", 2)
	srv.dialListener("control").expectServed()

	_ = first.Close()
	srv.awaitConnections(1)
	srv.dial().expectServed()
	srv.dialFrom("127.0.0.2").expectServed()
	assert.Zero(t, srv.Snapshot().Data.AcceptorBlocked)
}

func TestAddressOverrides(t *testing.T) {
	srv := serveListener(t, planes.Listener{}, planes.Limits{
		MaxConnectionsPerAddress: -1,
		AddressOverrides:         map[netip.Addr]int{netip.MustParseAddr("::ffff:127.0.0.2"): 2},
	})
	srv.dial().expectCut()
	srv.dialFrom("127.0.0.2").expectServed()
	srv.dialFrom("127.0.0.2").expectServed()
	srv.dialFrom("127.0.0.2").expectCut()

	srv.change(func(cfg *planes.Config) {
		cfg.Data.Limits = planes.Limits{AddressOverrides: map[netip.Addr]int{netip.MustParseAddr("127.0.0.3"): 0}}
	})
	srv.dial().expectServed()
	srv.dialFrom("127.0.0.2").expectServed()
	srv.dialFrom("127.0.0.3").expectCut()
	srv.awaitCloses("address_limit", 3)
}

func TestConnectionRatesPaceOnlyAboveTheLimitAndChangeLive(t *testing.T) {
	t.Parallel()
	const perSecond = 20
	for name, set := range map[string]func(p *planes.Plane, rate int){
		"plane":    func(p *planes.Plane, rate int) { p.Limits.ConnectionsPerSecond = rate },
		"listener": func(p *planes.Plane, rate int) { p.Listeners[0].ConnectionsPerSecond = rate },
	} {
		t.Run(name, func(t *testing.T) {
			srv := serveTwoListeners(t, planes.Listener{}, planes.Limits{})
			waitedFor := func(listener string, connections int) time.Duration {
				before := srv.Snapshot().Data.AcceptorBlocked
				for range connections {
					srv.dialListener(listener).expectServed()
				}
				return srv.Snapshot().Data.AcceptorBlocked - before
			}
			assert.Zero(t, waitedFor("data", 2*perSecond), "by default")

			began := time.Now()
			srv.change(func(cfg *planes.Config) { set(&cfg.Data, perSecond) })
			assert.Zero(t, waitedFor("data", perSecond), "within the burst")
			waitedFor("data", perSecond/2)
			assert.GreaterOrEqual(t, time.Since(began), 490*time.Millisecond)
			if name == "listener" {
				assert.Zero(t, waitedFor("second", 2*perSecond), "on another listener")
			}

			srv.change(func(cfg *planes.Config) { set(&cfg.Data, 0) })
			assert.Zero(t, waitedFor("data", 2*perSecond), "once lifted")
		})
	}
}

// exceedAddressRate connects until the server turns a connection away, and returns that one.
func (s *frontEnd) exceedAddressRate() *wire {
	s.t.Helper()
	before := s.Snapshot().Data
	for dialed := int64(1); ; dialed++ {
		require.Less(s.t, dialed, int64(20), "no connection was turned away")
		w, refused := s.dial(), false
		s.await("the connection is judged", func(p planes.PlaneStats) bool {
			refused = p.Closes["address_rate"] > before.Closes["address_rate"]
			return refused || p.Accepted == before.Accepted+dialed
		})
		if refused {
			return w
		}
	}
}

func TestAddressRateHoldsAndClosesTheExcessWithoutCountingIt(t *testing.T) {
	t.Parallel()
	srv := serveListener(t, planes.Listener{}, planes.Limits{ConnectionsPerSecondPerAddress: 1})
	began := time.Now()
	excess := srv.exceedAddressRate()
	excess.send(request(echoKey, 1, ""))
	srv.dialFrom("127.0.0.2").expectServed()
	excess.expectCut()
	assert.GreaterOrEqual(t, time.Since(began), time.Second)
	assert.Zero(t, srv.Snapshot().Data.AcceptorBlocked)
	srv.dial().expectServed()

	srv.change(func(cfg *planes.Config) { cfg.Data.Limits.ConnectionsPerSecondPerAddress = 0 })
	for range 5 {
		srv.dial().expectServed()
	}
}

func TestShutdownClosesConnectionsHeldForTheirAddressRate(t *testing.T) {
	srv := serveListener(t, planes.Listener{}, planes.Limits{ConnectionsPerSecondPerAddress: 1})
	excess := srv.exceedAddressRate()
	require.NoError(t, srv.Shutdown(t.Context()))
	require.NoError(t, excess.SetDeadline(time.Now().Add(300*time.Millisecond))) // before its own delay is up
	_, err := io.ReadAll(excess.Conn)
	assert.NotErrorIs(t, err, os.ErrDeadlineExceeded)
}
