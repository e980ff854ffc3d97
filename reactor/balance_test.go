package reactor

import (
	"bytes"
	"errors"
	"log/slog"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kbin"
	"golang.org/x/sys/unix"

	"github.com/sluice/sluice/requestchannel"
)

func TestPlanMove(t *testing.T) {
	for name, c := range map[string]struct {
		loads []load
		self  int
		want  move
	}{
		"a light load gathers":              {[]load{{20, 1}, {20, 1}, {20, 1}}, 2, move{to: 0, percent: 100}},
		"on the first that has room":        {[]load{{70, 1}, {20, 1}, {20, 1}}, 2, move{to: 1, percent: 100}},
		"the first processor keeps its":     {[]load{{5, 1}, {5, 1}}, 0, move{}},
		"two that are half busy stay":       {[]load{{50, 1}, {50, 1}}, 1, move{}},
		"a busy one shares with the idlest": {[]load{{100, 4}, {50, 1}, {}}, 0, move{to: 2, percent: 50}},
		"by half the difference":            {[]load{{100, 4}, {60, 1}}, 0, move{to: 1, percent: 20}},
		"unless all are busy":               {[]load{{100, 4}, {90, 4}}, 0, move{}},
		"or it is alone":                    {[]load{{100, 4}}, 0, move{}},
		"a few share a busy processor":      {[]load{{80, 4}, {}}, 0, move{}},
		"many spread sooner":                {[]load{{60, 10}, {}}, 0, move{to: 1, percent: 50}},
		"and their halves do not gather":    {[]load{{30, 5}, {30, 5}}, 1, move{}},
		"until they are nearly idle":        {[]load{{15, 50}, {15, 50}}, 1, move{to: 0, percent: 100}},
	} {
		assert.Equal(t, c.want, planMove(c.loads, c.self), name)
	}
}

func TestQuietConnectionsGatherAndLoseNoByte(t *testing.T) {
	if !canMoveSockets {
		t.Skip("sockets stay where they are on this system")
	}
	const processors, frameBytes = 3, 32 << 10
	channel := requestchannel.New(requestchannel.Limits{
		Processors: processors, QueuedRequests: processors, BudgetBytes: 1 << 20, MaxRequestBytes: frameBytes,
		IdleTimeout: time.Hour, ReadTimeout: time.Hour,
	}, func([]byte, int) error { return nil }, slog.New(slog.DiscardHandler))
	r, err := New(channel, func() requestchannel.StandIn { return nil })
	require.NoError(t, err)
	defer func() {
		for _, p := range r.processors {
			p.stop()
		}
	}()

	var clients []int
	for _, p := range r.processors {
		fds, err := unix.Socketpair(unix.AF_UNIX, unix.SOCK_STREAM, 0)
		require.NoError(t, err)
		t.Cleanup(func() { assert.NoError(t, errors.Join(unix.Close(fds[0]), unix.Close(fds[1]))) })
		require.NoError(t, unix.SetNonblock(fds[0], true))
		s := &socket{fd: fds[0], drainBytes: notDraining, state: stateOpen}
		s.conn = channel.NewConn(requestchannel.Peer{}, s, p.agenda, requestchannel.Established|requestchannel.LoggedIn)
		s.conn.Open()
		clients = append(clients, fds[1])
	}

	body := bytes.Repeat([]byte("0123456789abcdef"), frameBytes/16)
	unsent := kbin.AppendBytes(nil, body)
	send := func(n int) {
		for _, client := range clients {
			_, err := unix.Write(client, unsent[:n])
			require.NoError(t, err)
		}
		unsent = unsent[n:]
	}
	trickle := time.NewTicker(time.Millisecond)
	defer trickle.Stop()
	for ; r.processors[0].open.Load() < processors; <-trickle.C {
		require.NotEmpty(t, unsent, "they never gathered")
		send(1)
	}
	send(len(unsent))
	taker := channel.NewTaker()
	for range clients {
		c, _ := taker.Take()
		frame, _ := c.Peek()
		assert.Equal(t, body, frame)
	}
}
