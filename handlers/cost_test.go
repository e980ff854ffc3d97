package handlers

import (
	"bytes"
	"context"
	"fmt"
	"log/slog"
	"os"
	"testing"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/sluice/sluice/internal/clock"
	"github.com/sluice/sluice/requestchannel"
)

// sink is a socket that takes everything.
type sink struct{ bytes int }

func (s *sink) Write(chunks [][]byte, _ bool) (n int, _ error) {
	for _, chunk := range chunks {
		n += len(chunk)
	}
	s.bytes += n
	return n, nil
}

func (*sink) SendFile(_ *os.File, _ int64, length int) (int, error) { return length, nil }

// BenchmarkRun measures a typed request's way from frame to reply, without system calls or thread wake-ups.
func BenchmarkRun(b *testing.B) {
	const replyBytes = 16
	for _, inFlight := range []int{1, 16} {
		b.Run(fmt.Sprint(inFlight, " in flight"), func(b *testing.B) {
			nothing := func(context.Context, *Call, *kmsg.HeartbeatRequest, *kmsg.HeartbeatResponse) error { return nil }
			pool, err := NewPool("data", NewMux(Typed(0, 4, nothing)), false, nil)
			require.NoError(b, err)
			limits := requestchannel.Limits{QueuedRequests: 1, BudgetBytes: 1 << 28, MaxRequestBytes: 1 << 20}
			pool.channel = requestchannel.New(limits, pool.Screen, slog.Default())
			var socket sink
			conn := pool.channel.NewConn(requestchannel.Peer{}, &socket, requestchannel.NewAgenda(func() {}),
				requestchannel.Established|requestchannel.LoggedIn)
			req := &kmsg.HeartbeatRequest{Version: 4, Group: "group", MemberID: "member"}
			frames := bytes.Repeat(kmsg.NewRequestFormatter(kmsg.FormatterClientID("bench")).AppendRequest(nil, req, 1), inFlight)
			src, scratch := bytes.NewReader(nil), make([]byte, 64<<10)
			w := &worker{pool: pool, taker: pool.channel.NewTaker()}
			pool.flusher.ticking.Store(true) // so that nothing waits for it to start

			b.ReportAllocs()
			b.ResetTimer()
			for range b.N / inFlight {
				src.Reset(frames)
				if err := conn.Fill(src, scratch, nil, clock.Now()); err != nil {
					b.Fatal(err)
				}
				for socket.bytes = 0; socket.bytes < inFlight*replyBytes; {
					pipe, _ := w.taker.Take()
					w.now = clock.Now()
					w.run(pool.connOf(pipe))
				}
			}
		})
	}
}
