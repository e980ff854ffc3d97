package requestchannel

import (
	"bytes"
	"log/slog"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kbin"

	"github.com/sluice/sluice/internal/clock"
	"github.com/sluice/sluice/internal/waiting"
)

// parkedHoarder returns a connection with a parked call that holds all of its channel's budget.
func parkedHoarder(t *testing.T) (*Conn, *Taker) {
	ch := New(Limits{QueuedRequests: 1, BudgetBytes: 1 << 20, MaxRequestBytes: 100}, nil, slog.New(slog.DiscardHandler))
	c := ch.NewConn(Peer{}, nil, NewAgenda(func() {}), Established|LoggedIn)
	c.Open()
	assert.Equal(t, "<nil>, waiting for request", c.String())
	require.NoError(t, c.Fill(bytes.NewReader([]byte{0, 0, 0, 1, 0}), make([]byte, 4<<10), nil, clock.Now()))
	assert.Equal(t, "<nil>, waiting for worker", c.String())
	taker := ch.NewTaker()
	taker.Take()
	c.Charge(1 << 20)
	c.EndRun(waiting.State{For: waiting.Call, Unanswered: true}, clock.Now())
	assert.Equal(t, "<nil>, waiting for call", c.String())
	return c, taker
}

func TestEvictionSparesAConnectionThatHasMovedSinceItWasSampled(t *testing.T) {
	for name, tc := range map[string]struct {
		meanwhile func(*Conn, *Taker)
		closed    bool
	}{
		"nothing": {func(*Conn, *Taker) {}, true},
		"queued":  {func(c *Conn, _ *Taker) { c.WakeWorker() }, false},
		"running": {func(c *Conn, taker *Taker) {
			c.WakeWorker()
			taker.Take()
		}, false},
		"parked again": {func(c *Conn, taker *Taker) {
			c.WakeWorker()
			taker.Take()
			c.Return(false, true, clock.Now()+1)
		}, false},
	} {
		t.Run(name, func(t *testing.T) {
			c, taker := parkedHoarder(t)
			now := clock.Now()
			stalls := c.ch.stalls(now)
			require.Len(t, stalls, 1)
			tc.meanwhile(c, taker)
			c.evict(stalls[0], now)
			assert.Equal(t, tc.closed, c.Flags()&Aborted != 0)
		})
	}
}

func TestAFrameThatIsChangingBuffersHasNotStalled(t *testing.T) {
	ch := New(Limits{QueuedRequests: 1, BudgetBytes: 1 << 30, MaxRequestBytes: 64 << 20}, nil, slog.New(slog.DiscardHandler))
	c := ch.NewConn(Peer{}, nil, NewAgenda(func() {}), Established|LoggedIn)
	c.Open()
	c.in.screened = true
	src, scratch, now := bytes.NewReader(kbin.AppendBytes(nil, make([]byte, 20<<20))), make([]byte, 4<<10), clock.Now()
	for unread := -1; unread != src.Len(); {
		unread, now = src.Len(), now.Add(time.Second)
		require.NoError(t, c.Fill(src, scratch, nil, now))
	}
	stalls := ch.stalls(now)
	require.Len(t, stalls, 1)
	assert.Zero(t, stalls[0].For)
}
