package client_test

import (
	"bytes"
	"context"
	"encoding/binary"
	"io"
	"net"
	"strconv"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
	clientsasl "github.com/twmb/franz-go/pkg/sasl"
	"github.com/twmb/franz-go/pkg/sasl/plain"

	"github.com/sluice/sluice/handlers"
	"github.com/sluice/sluice/handlers/sasl"
	"github.com/sluice/sluice/planes"
	"github.com/sluice/sluice/planes/planestest"
	"github.com/sluice/sluice/protocol"
	"github.com/sluice/sluice/reactor/client"
)

func echo(body []byte) client.RawRequest {
	return client.RawRequest{API: protocol.API{Key: echoKey}, Body: body}
}

func TestRequestsAreInFlightTogether(t *testing.T) {
	const count = 10
	var wakes []func()
	gather := handlers.Raw(protocol.API{Key: echoKey}, func(_ context.Context, c *handlers.Call) error {
		c.Append(c.Body())
		wakes = append(wakes, c.Delay(time.Minute, func(context.Context, handlers.WakeReason) error { return nil }))
		if len(wakes) == count { // so nothing is answered until all have come
			for _, wake := range wakes {
				wake()
			}
		}
		return nil
	})
	conn := dial(t, client.Dialer{}, planestest.Start(t, handlers.NewMux(gather.Overlapping())))
	body := func(n int) []byte { return bytes.Repeat([]byte{byte(n)}, n*n*2500) } // some are too long to be held back
	var sent []*client.Pending
	for n := range count {
		req := echo(body(n))
		req.More = n < count-1
		pending, err := conn.SendRaw(t.Context(), req)
		require.NoError(t, err)
		sent = append(sent, pending)
	}
	for n := count - 1; n >= 0; n-- {
		reply, err := sent[n].Body(t.Context())
		require.NoError(t, err)
		assert.Equal(t, body(n), reply)
	}
}

func TestALoginIsRenewedWithRepliesOutstanding(t *testing.T) {
	mechanism, err := sasl.ForPasswords("PLAIN", map[string]string{"node": "right"})
	require.NoError(t, err)
	server := planestest.StartConfig(t, planes.Config{Data: planes.Plane{Mux: newMux(nil), Listeners: []planes.Listener{{
		SASL: &handlers.SASL{Mechanisms: []handlers.Mechanism{mechanism}, Lifetime: 2 * time.Second},
	}}}})
	t.Parallel()
	var logins atomic.Int32
	conn := dial(t, client.Dialer{SASL: func() clientsasl.Mechanism {
		logins.Add(1)
		return plain.Auth{User: "node", Pass: "right"}.AsMechanism()
	}}, server)
	var sent []*client.Pending
	for tick := time.Tick(50 * time.Millisecond); logins.Load() < 2; <-tick {
		pending, err := conn.SendRaw(t.Context(), echo([]byte(strconv.Itoa(len(sent)))))
		require.NoError(t, err)
		sent = append(sent, pending)
	}
	for n, pending := range sent {
		reply, err := pending.Body(t.Context())
		require.NoError(t, err)
		assert.Equal(t, strconv.Itoa(n), string(reply))
	}
}

func TestKafkasOddities(t *testing.T) {
	mux := newMux(nil)
	mux.Handle(handlers.Typed(3, 12, func(context.Context, *handlers.Call, *kmsg.ProduceRequest, *kmsg.ProduceResponse) error {
		return nil
	}))
	conn := dial(t, client.Dialer{}, planestest.Start(t, mux))

	unanswered, err := conn.Send(t.Context(), &kmsg.ProduceRequest{Version: 9, Acks: 0})
	require.NoError(t, err)
	resp, err := unanswered.Response(t.Context())
	require.NoError(t, err)
	assert.Equal(t, &kmsg.ProduceResponse{Version: 9}, resp)

	versions, err := (&kmsg.ApiVersionsRequest{Version: 99}).RequestWith(t.Context(), conn)
	require.NoError(t, err)
	assert.Equal(t, kerr.UnsupportedVersion.Code, versions.ErrorCode)
	assert.Len(t, versions.ApiKeys, 1)
}

func TestACustomKeyMayHaveTaggedHeaders(t *testing.T) {
	api := protocol.API{Key: 20000, Flexible: func(int16) bool { return true }}
	server := planestest.Start(t, handlers.NewMux(handlers.Raw(api, func(_ context.Context, c *handlers.Call) error {
		c.Append([]byte(c.ClientID() + " sent " + string(c.Body())))
		return nil
	})))
	req := client.RawRequest{API: api, ClientID: "alice", Body: []byte("this")}
	pending, err := dial(t, client.Dialer{}, server).SendRaw(t.Context(), req)
	require.NoError(t, err)
	reply, err := pending.Body(t.Context())
	require.NoError(t, err)
	assert.Equal(t, "alice sent this", string(reply))
}

func TestWatchDeliversRepliesAndThenTheClose(t *testing.T) {
	conn := dial(t, client.Dialer{}, planestest.Start(t, newMux(nil)))
	var arrived string
	space := make([]byte, 100)
	req := echo([]byte("last words"))
	req.Allocate = func(size int) ([]byte, error) { return space[:size], nil }
	req.Arrived = func(body []byte) { arrived = string(body) }
	_, err := conn.SendRaw(t.Context(), req)
	require.NoError(t, err)
	require.NoError(t, conn.CloseWrite())
	require.ErrorIs(t, conn.Watch(), io.EOF)
	assert.Equal(t, "last words", arrived)
	assert.Equal(t, "last words", string(space[:10]))
}

// serveCanned answers each request with the next reply, and allocates nothing.
func serveCanned(tb testing.TB, reply func(correlationID []byte) []byte) *client.Conn {
	near, far := net.Pipe()
	go func() {
		request := make([]byte, 1<<10)
		for {
			if _, err := far.Read(request); err != nil {
				return
			}
			_, _ = far.Write(reply(request[8:12]))
		}
	}()
	conn, err := client.Dialer{}.Open(tb.Context(), near, "canned")
	require.NoError(tb, err)
	tb.Cleanup(conn.Close)
	return conn
}

func TestBadRepliesAreNamed(t *testing.T) {
	for reply, want := range map[string]string{
		"\x15\x03\x03\x00\x02":                             "does the listener expect TLS?",
		"\x00\x00\x00\x03abc":                              "too short",
		"\x00\x00\x00\x04\x00\x00\x00\x09":                 "correlation id 9",
		"\x00\x00\x00\x07\x00\x00\x00\x01\x7f\x00\x7f":     "malformed header",
		"\x00\x00\x00\x08\x00\x00\x00\x01\x00\x00\x00\x00": "malformed Metadata v12 reply",
	} {
		conn := serveCanned(t, func([]byte) []byte { return []byte(reply) })
		_, err := conn.Request(t.Context(), &kmsg.MetadataRequest{Version: 12})
		require.ErrorContains(t, err, want)
		_, err = conn.Request(t.Context(), &kmsg.MetadataRequest{Version: 12})
		assert.ErrorContains(t, err, "closed")
	}
}

func FuzzReply(f *testing.F) {
	f.Add([]byte("\x00\x00\x00\x0a\x00\x00\x00\x01\x01\x07\x01tok"), int16(12))
	f.Add([]byte("\x00\x00\x00\x07\x00\x00\x00\x01\x7f\x00\x7f"), int16(12))
	f.Add([]byte("\x00\x00\x00\x0c\x00\x00\x00\x01\x00\x00\x00\x00\x00\x00\x00\x00"), int16(0))
	f.Fuzz(func(t *testing.T, stream []byte, version int16) {
		conn, err := client.Dialer{MaxReplyBytes: 1 << 16}.Open(t.Context(), recorded{in: bytes.NewReader(stream)}, "")
		require.NoError(t, err)
		sent, err := conn.Send(t.Context(), &kmsg.MetadataRequest{Version: version})
		require.NoError(t, err)
		body, err := sent.Body(t.Context())
		if err != nil {
			return
		}
		frame := stream[4:][:binary.BigEndian.Uint32(stream)]
		assert.True(t, bytes.HasSuffix(frame[4:], body))
		_, _ = sent.Response(t.Context())
	})
}

// recorded is a server that says the same whatever it is asked.
type recorded struct {
	net.Conn
	in io.Reader
}

func (r recorded) Read(p []byte) (int, error) { return r.in.Read(p) }
func (recorded) Write(p []byte) (int, error)  { return len(p), nil }
func (recorded) Close() error                 { return nil }

// Followers fetch this way. Each call allocates its Pending, its response, its release, and two
// objects to watch its context.
func TestBorrowAllocations(t *testing.T) {
	frame := (&kmsg.FetchResponse{Version: 4}).AppendTo([]byte{0, 0, 0, 12, 0, 0, 0, 0})
	conn := serveCanned(t, func(correlationID []byte) []byte {
		copy(frame[4:], correlationID)
		return frame
	})
	req := &kmsg.FetchRequest{Version: 4}
	allocations := testing.AllocsPerRun(200, func() {
		_, release, err := conn.Borrow(t.Context(), req)
		if err != nil {
			t.Fatal(err)
		}
		release()
	})
	assert.LessOrEqual(t, allocations, 5.0)
}

func TestASkippedReplyLeavesTheStreamInStep(t *testing.T) {
	conn := dial(t, client.Dialer{}, planestest.Start(t, newMux(nil)))
	unwanted := echo(make([]byte, 100_000))
	unwanted.Allocate = func(int) ([]byte, error) { return nil, nil }
	skipped, err := conn.SendRaw(t.Context(), unwanted)
	require.NoError(t, err)
	reply, err := conn.Raw(t.Context(), echoKey, 0, []byte("next"))
	require.NoError(t, err)
	assert.Equal(t, "next", string(reply))
	reply, err = skipped.Body(t.Context())
	require.NoError(t, err)
	assert.Nil(t, reply)
}
