package planes_test

import (
	"context"
	"encoding/binary"
	"io"
	"log/slog"
	"net"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kbin"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/sluice/sluice/handlers"
	"github.com/sluice/sluice/internal/buffer"
	"github.com/sluice/sluice/planes"
	"github.com/sluice/sluice/planes/planestest"
	"github.com/sluice/sluice/protocol"
)

const (
	patience     = 15 * time.Second // bounds every wait; only a failing test uses it up
	pollInterval = 2 * time.Millisecond
	never        = time.Hour

	// beyondSocketBuffers is more than the kernel holds for a client from dial that does not read.
	beyondSocketBuffers = 16 << 20
)

// The keys of the tests' raw routes.
const (
	echoKey int16 = 10000 + iota // served by every server from serve
	testKey
	otherKey
	blockKey
	parkKey
	quickKey
)

func raw(key int16, h handlers.Handler) handlers.Route {
	return handlers.Raw(protocol.API{Key: key}, h)
}

func echo(_ context.Context, c *handlers.Call) error {
	c.Append(c.Body())
	return nil
}

func replyEmpty[Req, Resp any](context.Context, *handlers.Call, Req, Resp) error { return nil }

func replyNow(context.Context, handlers.WakeReason) error { return nil }

// server is a test server whose log can be read.
type server struct {
	*planestest.Server
	t   *testing.T
	log *logText
}

func serve(t *testing.T, limits planes.Limits, routes ...handlers.Route) *server {
	t.Helper()
	mux := handlers.NewMux(raw(echoKey, echo))
	mux.Handle(routes...)
	return serveConfig(t, planes.Config{Data: planes.Plane{Mux: mux, Limits: limits}})
}

func serveConfig(t *testing.T, cfg planes.Config) *server {
	t.Helper()
	t.Cleanup(buffer.StartPoisoning()) // so that the server's own use of a freed buffer shows too
	log := new(logText)
	cfg.Logger = slog.New(slog.NewTextHandler(log, nil))
	t.Cleanup(func() {
		if t.Failed() {
			t.Logf("the server's log:\n%s", log)
		}
	})
	return &server{Server: planestest.StartConfig(t, cfg), t: t, log: log}
}

func (s *server) dial() *wire {
	s.t.Helper()
	return dial(s.t, s.Addr("data"))
}

func (s *server) await(what string, holds func(planes.PlaneStats) bool) {
	s.t.Helper()
	if !assert.Eventually(s.t, func() bool { return holds(s.Snapshot().Data) }, patience, pollInterval, what) {
		s.t.Fatalf("the data plane: %+v", s.Snapshot().Data)
	}
}

func (s *server) awaitCloses(reason string, count int64) {
	s.t.Helper()
	s.await("closes for "+reason, func(p planes.PlaneStats) bool { return p.Closes[reason] == count })
}

// awaitEmpty returns once every connection is gone, so that no hook of one can still run.
func (s *server) awaitEmpty() {
	s.t.Helper()
	s.await("no connection or memory is left", func(p planes.PlaneStats) bool { return p.Connections == 0 && p.BudgetUsedBytes == 0 })
}

func (s *server) awaitBlockedWrite() {
	s.t.Helper()
	s.await("a reply waits for its socket", func(p planes.PlaneStats) bool { return p.QueuedResponses == 1 })
}

func (s *server) awaitLog(text string) {
	s.t.Helper()
	require.Eventually(s.t, func() bool { return strings.Contains(s.log.String(), text) }, patience, pollInterval, "the log names %q", text)
}

type logText struct {
	mu   sync.Mutex
	text strings.Builder
}

func (l *logText) Write(p []byte) (int, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.text.Write(p)
}

func (l *logText) String() string {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.text.String()
}

// request returns a frame in version 0 with header v1.
func request(key int16, id int32, body string) []byte {
	return prefixed(header(key, 0, id), []byte(body))
}

// header returns request header v1.
func header(key, version int16, id int32) []byte {
	return kbin.AppendString(kbin.AppendInt32(kbin.AppendInt16(kbin.AppendInt16(nil, key), version), id), "test")
}

func prefixed(parts ...[]byte) []byte {
	return kbin.AppendBytes(nil, slices.Concat(parts...))
}

// encoded returns a frame made by kmsg alone, which checks Sluice's idea of the headers.
func encoded(req kmsg.Request, id int32) []byte {
	return kmsg.NewRequestFormatter(kmsg.FormatterClientID("test")).AppendRequest(nil, req, id)
}

// requests returns empty requests with the ids 1 to count.
func requests(key int16, count int) (frames []byte) {
	for id := range int32(count) {
		frames = append(frames, request(key, id+1, "")...)
	}
	return frames
}

// wire is a client that can pipeline, and can send anything.
type wire struct {
	net.Conn
	t *testing.T
}

func dial(t *testing.T, addr net.Addr) *wire {
	t.Helper()
	conn, err := net.DialTimeout(addr.Network(), addr.String(), patience)
	require.NoError(t, err)
	t.Cleanup(func() { _ = conn.Close() })
	require.NoError(t, conn.SetDeadline(time.Now().Add(2*patience)))
	if tcp, ok := conn.(*net.TCPConn); ok {
		// Fixed sizes stop the kernel from growing the buffers to hold whatever a test sends.
		require.NoError(t, tcp.SetReadBuffer(128<<10))
		require.NoError(t, tcp.SetWriteBuffer(128<<10))
	}
	return &wire{Conn: conn, t: t}
}

// Read and Write renew the deadline, so that it catches a stall and not a busy machine.
func (w *wire) Read(data []byte) (int, error) {
	_ = w.SetDeadline(time.Now().Add(2 * patience))
	return w.Conn.Read(data)
}

func (w *wire) Write(data []byte) (int, error) {
	_ = w.SetDeadline(time.Now().Add(2 * patience))
	return w.Conn.Write(data)
}

func (w *wire) send(frames ...[]byte) {
	w.t.Helper()
	_, err := w.Write(slices.Concat(frames...))
	require.NoError(w.t, err)
}

// sendInBackground is for more than the server will read at once. The channel gets the write's result.
func (w *wire) sendInBackground(data []byte) <-chan error {
	result := make(chan error, 1)
	go func() {
		_, err := w.Write(data)
		result <- err
	}()
	return result
}

// reply reads a reply, checks its correlation id and returns all that follows the id.
func (w *wire) reply(id int32) []byte {
	w.t.Helper()
	var head [8]byte
	_, err := io.ReadFull(w, head[:])
	require.NoError(w.t, err, "waiting for reply %d", id)
	require.Equal(w.t, id, int32(binary.BigEndian.Uint32(head[4:])), "correlation id")
	rest := make([]byte, binary.BigEndian.Uint32(head[:])-4)
	_, err = io.ReadFull(w, rest)
	require.NoError(w.t, err, "reading reply %d", id)
	return rest
}

func (w *wire) expectReplies(first, last int32) {
	w.t.Helper()
	for id := first; id <= last; id++ {
		w.reply(id)
	}
}

func (w *wire) expectServed() {
	w.t.Helper()
	w.send(request(echoKey, 7777, "still here"))
	require.Equal(w.t, "still here", string(w.reply(7777)))
}

// expectEOF requires an orderly close with nothing before it.
func (w *wire) expectEOF() {
	w.t.Helper()
	rest, err := io.ReadAll(w)
	require.NoError(w.t, err)
	require.Empty(w.t, rest)
	_ = w.Close()
}

func (w *wire) halfClose() {
	w.t.Helper()
	require.NoError(w.t, w.Conn.(interface{ CloseWrite() error }).CloseWrite())
}

func (w *wire) reset() {
	w.t.Helper()
	require.NoError(w.t, w.Conn.(*net.TCPConn).SetLinger(0))
	require.NoError(w.t, w.Close())
}

func receive[T any](t *testing.T, ch <-chan T) T {
	t.Helper()
	select {
	case v := <-ch:
		return v
	case <-time.After(patience):
		require.FailNow(t, "an awaited event did not happen")
		panic("unreachable")
	}
}

// gate is a handler that holds its worker until it is opened or the test ends.
type gate struct {
	entered chan struct{}
	opened  context.Context
	open    func()
}

func newGate(t *testing.T) *gate {
	g := &gate{entered: make(chan struct{}, 64)}
	g.opened, g.open = context.WithCancel(t.Context())
	return g
}

func (g *gate) route() handlers.Route { return raw(blockKey, g.block) }

func (g *gate) block(context.Context, *handlers.Call) error {
	select {
	case g.entered <- struct{}{}:
	default:
	}
	<-g.opened.Done()
	return nil
}

// parkedCall is a delayed call that the test ends. Its reply is its WakeReason, in one byte.
type parkedCall struct {
	id     int32
	wake   func()
	finish func(error)
	done   chan handlers.Outcome
}

// parkingLot is a handler that delays every call and hands it to the test.
type parkingLot chan parkedCall

func newParkingLot() parkingLot { return make(parkingLot, 256) }

func (p parkingLot) route() handlers.Route { return raw(parkKey, p.park) }

func (p parkingLot) park(_ context.Context, c *handlers.Call) error {
	result, done := make(chan error, 1), make(chan handlers.Outcome, 2)
	c.OnDone(func(o handlers.Outcome) { done <- o })
	wake := c.Delay(never, func(_ context.Context, reason handlers.WakeReason) error {
		c.Append([]byte{byte(reason)})
		select {
		case err := <-result:
			return err
		default:
			return nil
		}
	})
	p <- parkedCall{id: c.CorrelationID(), wake: wake, done: done, finish: func(err error) {
		result <- err
		wake()
	}}
	return nil
}
