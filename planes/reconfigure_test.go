package planes_test

import (
	"bytes"
	"context"
	"crypto/tls"
	"encoding/binary"
	"fmt"
	"io"
	"math"
	"math/rand/v2"
	"net"
	"net/netip"
	"path/filepath"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/sluice/sluice/handlers"
	"github.com/sluice/sluice/internal/testcert"
	"github.com/sluice/sluice/planes"
)

// checkedLoad is routes and a client that notice any request or reply that is lost, repeated,
// reordered or damaged. Request n of a connection has the id n, and its reply is a known slice of a file.
type checkedLoad struct {
	file    *regionFile
	started handlers.Local[int32]
	rounds  atomic.Int64
}

func (l *checkedLoad) bounds(id int32) (offset, length int) {
	if id%29 == 0 {
		return int(id % 100), 150_000
	}
	return int(id % 100), int(id*37) % 600
}

func (l *checkedLoad) bytesOf(id int32) []byte {
	offset, length := l.bounds(id)
	return l.file.data[offset : offset+length]
}

func (l *checkedLoad) handle(_ context.Context, c *handlers.Call) error {
	id, last := c.CorrelationID(), l.started.Of(c.Conn())
	if *last++; id != *last || !bytes.Equal(c.Body(), l.bytesOf(id)) {
		return fmt.Errorf("request %d is damaged, or came in place of %d", id, *last)
	}
	switch id % 5 {
	case 0:
		c.Delay(time.Duration(id%3)*time.Millisecond, func(ctx context.Context, _ handlers.WakeReason) error { return echo(ctx, c) })
	case 1:
		go c.Delay(never, func(ctx context.Context, _ handlers.WakeReason) error { return echo(ctx, c) })()
	case 2:
		c.AppendFile(l.file.region(l.bounds(id)))
	default:
		c.Append(c.Body())
	}
	return nil
}

// round pipelines the requests after the id last, and checks their replies.
func (l *checkedLoad) round(w *wire, last, count int32) error {
	var frames []byte
	for id := last + 1; id <= last+count; id++ {
		frames = append(frames, request([]int16{testKey, testKey, otherKey}[id%3], id, string(l.bytesOf(id)))...)
	}
	sent := w.sendInBackground(frames)
	for id := last + 1; id <= last+count; id++ {
		want := prefixed(binary.BigEndian.AppendUint32(nil, uint32(id)), l.bytesOf(id))
		got := make([]byte, len(want))
		if _, err := io.ReadFull(w, got); err != nil {
			return fmt.Errorf("reading reply %d: %w", id, err)
		}
		if !bytes.Equal(want, got) {
			return fmt.Errorf("reply %d is wrong; it starts with %x", id, got[:8])
		}
	}
	l.rounds.Add(1)
	return <-sent
}

func TestResizingBothPoolsUnderLoadLosesNothing(t *testing.T) {
	const perRound = 40
	resizes := halvedIfShort(150)
	ca, load := testcert.NewCA(t), &checkedLoad{file: newRegionFile(t, 200_000)}
	srv := serveFrontEnd(t, planes.Config{APIStats: true, Data: planes.Plane{
		Mux: frontEndMux(raw(testKey, load.handle).Overlapping(), raw(otherKey, load.handle)),
		Listeners: []planes.Listener{
			{SendBufferBytes: 32 << 10},
			{Name: "tls", TLS: ca.ServerConfig(t), SendBufferBytes: 32 << 10},
		},
	}})
	connect := func(secure bool) *wire {
		if secure {
			return &wire{t: t, Conn: tls.Client(srv.dialListener("tls").Conn, ca.ClientConfig())} // shakes hands on first use
		}
		return srv.dial()
	}
	running, stop := context.WithCancel(t.Context())
	defer stop()
	var results []<-chan error
	var quiet []*wire
	for i := range 6 {
		w := connect(i%2 == 0)
		results = append(results, inBackground(func() (err error) {
			defer stop()
			for last := int32(0); err == nil && running.Err() == nil; last += perRound {
				err = load.round(w, last, perRound)
			}
			_ = w.Close()
			return err
		}))
		quiet = append(quiet, connect(i%2 == 0))
		quiet[i].expectServed()
	}

	random := rand.New(rand.NewPCG(1, 2))
	for i := 0; i < resizes && running.Err() == nil; i++ {
		if i%3 == 0 { // a newcomer, whose opening races the change
			w := connect(i%2 == 0)
			results = append(results, inBackground(func() error {
				defer w.Close()
				return load.round(w, 0, 5)
			}))
		}
		rounds := load.rounds.Load()
		srv.change(func(cfg *planes.Config) {
			cfg.Data.Limits = planes.Limits{Processors: 1 + random.IntN(5), Workers: 1 + random.IntN(8), QueuedRequests: 1 + random.IntN(10)}
		})
		srv.await("the load moves on", func(planes.PlaneStats) bool { return load.rounds.Load() > rounds || running.Err() != nil })
	}
	stop()
	for _, result := range results {
		require.NoError(t, receive(t, result))
	}
	for _, w := range quiet {
		w.expectServed()
		_ = w.Close()
	}
	load.file.expectEachReleasedOnce(srv.server)
	stats := srv.Snapshot().Data
	assert.Equal(t, stats.Accepted, stats.Closes["client_closed"]+stats.Closes["client_reset"], "closes: %v", stats.Closes)
}

func TestRemovedProcessorHandsOverConnectionsInEveryState(t *testing.T) {
	expectNoLeaks(t)
	lot := newParkingLot()
	srv := serveTLS(t, planes.Limits{Processors: 8}, lot.route(), raw(testKey, replyWithZeros(beyondSocketBuffers)))
	frame := request(echoKey, 1, "in two parts")
	beforeHello, midFrame, parked, blocked := srv.dial(), srv.dialTLS(), srv.dialTLS(), srv.dialTLS()
	midFrame.send(frame[:9])
	parked.send(request(parkKey, 1, ""))
	call := receive(t, lot)
	blocked.send(request(testKey, 1, ""))
	srv.awaitBlockedWrite()

	socket, writes := srv.dial(), 0
	midHandshake := (&wire{t: t, Conn: &writeFilter{socket, func(p []byte) (int, error) {
		if writes++; writes == 2 {
			srv.change(func(cfg *planes.Config) { cfg.Data.Limits.Processors = 1 })
		}
		return socket.Write(p)
	}}}).secured(srv.client)

	midHandshake.expectServed()
	beforeHello.secured(srv.client).expectServed()
	midFrame.send(frame[9:])
	assert.Equal(t, "in two parts", string(midFrame.reply(1)))
	call.wake()
	parked.reply(1)
	assert.Len(t, blocked.reply(1), beyondSocketBuffers)

	srv.change(func(cfg *planes.Config) { cfg.Data.Limits.IdleTimeout = 50 * time.Millisecond })
	srv.awaitCloses("idle_timeout", 5)
}

func TestNumberOfWorkersChangesLive(t *testing.T) {
	var inside atomic.Int64
	leave := make(chan struct{})
	srv := serveListener(t, planes.Listener{}, planes.Limits{Workers: 1}, raw(testKey, func(context.Context, *handlers.Call) error {
		inside.Add(1)
		defer inside.Add(-1)
		select {
		case <-leave:
		case <-t.Context().Done():
		}
		return nil
	}))
	expect := func(running int64, queued int) {
		srv.await("calls running and queued", func(p planes.PlaneStats) bool { return inside.Load() == running && p.QueuedRequests == queued })
	}
	var clients []*wire
	for range 6 {
		w := srv.dial()
		w.send(request(testKey, 1, ""))
		clients = append(clients, w)
	}
	expect(1, 5)
	srv.change(func(cfg *planes.Config) { cfg.Data.Limits.Workers = 3 })
	expect(3, 3)
	srv.change(func(cfg *planes.Config) { cfg.Data.Limits.Workers = 1 })
	assert.Equal(t, 1, srv.Snapshot().Data.Limits.Workers)
	for range 4 {
		leave <- struct{}{}
	}
	srv.await("one worker is left", func(p planes.PlaneStats) bool { return inside.Load() == 1 && p.QueuedRequests >= 1 })
	close(leave)
	for _, w := range clients {
		w.reply(1)
	}
}

func TestRequestSizeLimitChangesOnOpenConnections(t *testing.T) {
	srv := serveFrontEnd(t, planes.Config{})
	w := srv.dial()
	w.expectServed()
	srv.change(func(cfg *planes.Config) { cfg.Data.Limits.MaxRequestBytes = 100 })
	w.send(request(echoKey, 1, string(make([]byte, 100))))
	w.expectEOF()
	srv.awaitCloses("bad_frame", 1)
}

func TestListenersAreAddedAndRemoved(t *testing.T) {
	lot := newParkingLot()
	srv := serveListener(t, planes.Listener{}, planes.Limits{}, lot.route())
	bystander := srv.dial()
	for range 2 {
		srv.change(func(cfg *planes.Config) {
			cfg.Data.Listeners = append(cfg.Data.Listeners, planes.Listener{Name: "extra", Addr: freePort, SASL: &handlers.SASL{Mechanisms: allMechanisms()}})
		})
		addr := srv.Addr("extra")
		w, notLoggedIn := dial(t, addr), dial(t, addr)
		notLoggedIn.saslHandshake(1, "PLAIN")
		w.logIn(1, plainAs("alice"))
		assert.Equal(t, `alice by "PLAIN" on extra`, w.query(principalKey))
		w.send(request(parkKey, 0, ""), requests(echoKey, 10))
		receive(t, lot)

		srv.change(func(cfg *planes.Config) { cfg.Data.Listeners = cfg.Data.Listeners[:1] })
		assert.Nil(t, srv.Addr("extra"))
		w.expectReplies(0, 10)
		w.expectEOF()
		notLoggedIn.expectEOF()
		bystander.expectServed()
		rebound, err := net.Listen("tcp", addr.String())
		require.NoError(t, err, "the port is free")
		require.NoError(t, rebound.Close())
	}
}

func TestFailedReconfigureChangesNothing(t *testing.T) {
	ca := testcert.NewCA(t)
	withSASL := func(s handlers.SASL) func(*planes.Config) {
		return func(c *planes.Config) {
			c.Control.Listeners = append(c.Control.Listeners, planes.Listener{Name: "login", Addr: freePort, SASL: &s})
		}
	}
	srv := serveTwoListeners(t, planes.Listener{}, planes.Limits{})
	w, before := srv.dialListener("second"), srv.Snapshot()
	socketPath := filepath.Join(t.TempDir(), "s")
	for _, c := range []struct {
		want    string
		mistake func(*planes.Config)
	}{
		{"control plane cannot be", func(c *planes.Config) { c.Control = nil }},
		{"Limits.Workers", func(c *planes.Config) { c.Control.Limits.Workers = -1 }},
		{"AddressOverrides", func(c *planes.Config) { c.Control.Limits.AddressOverrides = map[netip.Addr]int{{}: 1} }},
		{"no Listeners", func(c *planes.Config) { c.Control.Listeners = nil }},
		{"two listeners", func(c *planes.Config) { c.Control.Listeners[0].Name = "data" }},
		{"cannot change", func(c *planes.Config) { c.Control.Listeners[0].Addr = "localhost:0" }},
		{"cannot change", func(c *planes.Config) { c.Control.Listeners[0].Backlog = 1 }},
		{"cannot change", func(c *planes.Config) { c.Control.Listeners[0].TLS = ca.ServerConfig(t) }},
		{"cannot change", func(c *planes.Config) { c.Control.Listeners[0].SASL = &handlers.SASL{Mechanisms: allMechanisms()} }},
		{"no certificate", func(c *planes.Config) { c.Control.Listeners[0].TLS = new(tls.Config) }},
		{"invalid prefix", func(c *planes.Config) { c.Control.Listeners[0].TrustedProxies = []netip.Prefix{{}} }},
		{"MaxConnections", func(c *planes.Config) { c.Control.Listeners[0].MaxConnections = -1 }},
		{"no Mechanisms", withSASL(handlers.SASL{})},
		{"nil mechanism", withSASL(handlers.SASL{Mechanisms: []handlers.Mechanism{nil}})},
		{"twice", withSASL(handlers.SASL{Mechanisms: []handlers.Mechanism{ownMechanism(nil), ownMechanism(nil)}})},
		{"Lifetime", withSASL(handlers.SASL{Mechanisms: allMechanisms(), Lifetime: -1})},
		{"two quotas", func(c *planes.Config) { c.Control.Quotas = []handlers.Quota{{User: "a"}, {User: "a"}} }},
		{"negative", func(c *planes.Config) { c.Control.Quotas = []handlers.Quota{{BytesIn: -1}} }},
		{"not a number", func(c *planes.Config) { c.Control.Quotas = []handlers.Quota{{RequestTime: math.NaN()}} }},
		{"in use", func(c *planes.Config) {
			c.Control.Listeners = append(c.Control.Listeners, planes.Listener{Name: "taken", Addr: srv.Bootstrap()})
		}},
	} {
		err := srv.tryChange(func(cfg *planes.Config) {
			cfg.Data.Limits.Workers, cfg.Data.Quotas = 2, []handlers.Quota{{BytesIn: 0.001}}
			cfg.Data.Listeners[0].TrustedProxies = loopbackProxies
			cfg.Data.Listeners[1] = planes.Listener{Name: "added", Network: "unix", Addr: socketPath}
			c.mistake(cfg)
		})
		require.ErrorContains(t, err, c.want)
		assert.Equal(t, before.Data.Limits, srv.Snapshot().Data.Limits)
		assert.Equal(t, before.Control.Limits, srv.Snapshot().Control.Limits)
		assert.Nil(t, srv.Addr("added"))
		assert.NoFileExists(t, socketPath)
		w.expectServed()
		srv.dial().expectServed()
	}
}

func TestReconfigureAfterShutdownIsRefused(t *testing.T) {
	srv := serveFrontEnd(t, planes.Config{})
	require.NoError(t, srv.Shutdown(t.Context()))
	require.ErrorContains(t, srv.Reconfigure(srv.cfg), "shutting down")
}
