package load

import (
	"bytes"
	"context"
	"encoding/binary"
	"io"
	"net"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

var testExchange = Echo(10000, []byte("ping"))

// startEcho serves testExchange. It passes each reply through edit with its
// correlation id, and closes the connection if edit returns nil.
func startEcho(t *testing.T, edit func(id uint32, reply []byte) []byte) string {
	t.Helper()
	ln, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	var running sync.WaitGroup
	t.Cleanup(running.Wait)
	t.Cleanup(func() { ln.Close() })

	serve := func(conn net.Conn) {
		defer conn.Close()
		request := make([]byte, len(testExchange.request))
		for {
			if _, err := io.ReadFull(conn, request); err != nil {
				return
			}
			id := binary.BigEndian.Uint32(request[8:])
			reply := edit(id, slices.Concat([]byte{0, 0, 0, 8}, request[8:12], []byte("ping")))
			if _, err := conn.Write(reply); err != nil || reply == nil {
				return
			}
		}
	}
	running.Go(func() {
		for {
			conn, err := ln.Accept()
			if err != nil {
				return
			}
			running.Go(func() { serve(conn) })
		}
	})
	return ln.Addr().String()
}

func TestRunCountsWhatTheServerAnswered(t *testing.T) {
	var answered atomic.Int64
	addr := startEcho(t, func(_ uint32, reply []byte) []byte {
		answered.Add(1)
		return reply
	})
	fleet, err := Connect(t.Context(), addr, testExchange, Shape{Connections: 3, Depth: 4})
	require.NoError(t, err)
	defer fleet.Close()
	require.EqualValues(t, 3*4, answered.Swap(0), "Connect makes one round on each connection")

	const d = 50 * time.Millisecond
	result, err := fleet.Run(t.Context(), d)
	require.NoError(t, err)
	require.Equal(t, answered.Load(), result.Requests)
	require.GreaterOrEqual(t, result.Elapsed, d)
	require.Positive(t, result.Latency.P50)
}

func TestWrongRepliesAreCaught(t *testing.T) {
	flip := func(offset int) func([]byte) []byte {
		return func(reply []byte) []byte {
			reply[offset] ^= 0x10
			return reply
		}
	}
	tests := map[string]struct {
		spoil func([]byte) []byte
		want  string
	}{
		"longer":   {flip(3), "wrong reply: length is 0x00000018, want 0x00000008"},
		"shorter":  {func(r []byte) []byte { return append([]byte{0, 0, 0, 4}, r[4:8]...) }, "wrong reply: length"},
		"other id": {flip(7), "wrong reply: correlation id is 0x00000018, want 0x00000008"},
		"body":     {flip(11), "wrong reply: body"},
		"twice":    {func(r []byte) []byte { return bytes.Repeat(r, 2) }, "wrong reply: bytes follow"},
		"missing":  {func([]byte) []byte { return nil }, "after 3 of 4 replies"},
	}
	for name, tt := range tests {
		t.Run(name, func(t *testing.T) {
			addr := startEcho(t, func(id uint32, reply []byte) []byte {
				if id == 8 { // the last of the second round, which is Run's first
					return tt.spoil(reply)
				}
				return reply
			})
			fleet, err := Connect(t.Context(), addr, testExchange, Shape{Connections: 2, Depth: 4})
			require.NoError(t, err)
			defer fleet.Close()
			_, err = fleet.Run(t.Context(), time.Minute)
			require.ErrorContains(t, err, tt.want)
		})
	}
}

func TestRunEndsWithItsContext(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	addr := startEcho(t, func(id uint32, reply []byte) []byte {
		if id == 1 {
			return reply
		}
		cancel()
		return []byte{} // stay open and silent
	})
	fleet, err := Connect(ctx, addr, testExchange, Shape{Connections: 1, Depth: 1})
	require.NoError(t, err)
	_, err = fleet.Run(ctx, time.Minute)
	require.ErrorIs(t, err, context.Canceled)
}

func TestProbeTimesAndChecksReplies(t *testing.T) {
	const delay = 2 * time.Millisecond
	var spoil atomic.Bool
	addr := startEcho(t, func(_ uint32, reply []byte) []byte {
		time.Sleep(delay)
		if spoil.Load() {
			reply[len(reply)-1]++
		}
		return reply
	})
	probe, err := NewProbe(t.Context(), addr, testExchange)
	require.NoError(t, err)
	defer probe.Close()

	latency, err := probe.Run(t.Context(), 0, 5*delay)
	require.NoError(t, err)
	require.GreaterOrEqual(t, latency.P50, delay)

	spoil.Store(true)
	_, err = probe.Run(t.Context(), 0, delay)
	require.ErrorIs(t, err, ErrWrongReply)
}

func TestRecorderPercentiles(t *testing.T) {
	r := newRecorder()
	for i := range 10_000 {
		r.add(time.Duration(i+1) * time.Microsecond)
	}
	latency, count := r.summary()
	require.EqualValues(t, 10_000, count)
	require.InEpsilon(t, 5000*time.Microsecond, latency.P50, 0.002)
	require.InEpsilon(t, 9900*time.Microsecond, latency.P99, 0.002)
	require.InEpsilon(t, 9990*time.Microsecond, latency.P999, 0.002)
}
