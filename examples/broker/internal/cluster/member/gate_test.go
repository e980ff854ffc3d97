package member

import (
	"context"
	"encoding/binary"
	"io"
	"net"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/sluice/sluice/handlers"
	"github.com/sluice/sluice/planes/planestest"
)

func TestHeldWritesStartInOrder(t *testing.T) {
	const held, total = 8, 16
	m := New(Options{})
	arrived, started := make(chan struct{}, total), make(chan int32, total)
	mux := handlers.NewMux(handlers.Typed(3, 7, func(_ context.Context, c *handlers.Call, _ *kmsg.ProduceRequest, _ *kmsg.ProduceResponse) error {
		started <- c.CorrelationID()
		return nil
	}).Overlapping())
	mux.Use(func(next handlers.Handler) handlers.Handler {
		return func(ctx context.Context, c *handlers.Call) error {
			if c.CorrelationID() == held {
				m.gate.open() // so this one finds the gate open while the earlier ones are still parked
			}
			defer func() { arrived <- struct{}{} }()
			return next(ctx, c)
		}
	}, m.Hold)
	conn, err := net.Dial("tcp", planestest.Start(t, mux).Bootstrap())
	require.NoError(t, err)
	defer conn.Close()
	require.NoError(t, conn.SetDeadline(time.Now().Add(time.Minute)))

	for id := range int32(total) {
		_, err := conn.Write(kmsg.NewRequestFormatter().AppendRequest(nil, &kmsg.ProduceRequest{Version: 7, Acks: 1}, id))
		require.NoError(t, err)
		if id < held {
			<-arrived
			require.Empty(t, started)
		}
	}
	for id := range int32(total) {
		var length int32
		require.NoError(t, binary.Read(conn, binary.BigEndian, &length))
		_, err := io.CopyN(io.Discard, conn, int64(length))
		require.NoError(t, err)
		assert.Equal(t, id, <-started)
	}
}
