package planes_test

import (
	"context"
	"io"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/sluice/sluice/planes"
)

const shortDeadline = 100 * time.Millisecond

func TestIdleConnectionIsClosed(t *testing.T) {
	srv := serve(t, planes.Limits{IdleTimeout: 3 * shortDeadline})
	began := time.Now()
	silent, used := srv.dial(), srv.dial()
	used.expectServed()
	silent.expectEOF()
	assert.GreaterOrEqual(t, time.Since(began), 3*shortDeadline)
	used.expectEOF()
	srv.awaitCloses("idle_timeout", 2)
}

func TestStalledFrameIsClosedAfterEarlierReplies(t *testing.T) {
	for name, sent := range map[string]int{"in the prefix": 2, "in the header": 9, "in the body": 100 << 10} {
		t.Run(name, func(t *testing.T) {
			srv := serve(t, planes.Limits{ReadTimeout: shortDeadline})
			w := srv.dial()
			w.send(request(echoKey, 1, ""), request(echoKey, 2, strings.Repeat("x", 200<<10))[:sent])
			w.reply(1)
			w.expectEOF()
			srv.awaitCloses("read_timeout", 1)
		})
	}
}

func TestTrickleDoesNotKeepAFrameAlive(t *testing.T) {
	srv := serve(t, planes.Limits{ReadTimeout: shortDeadline})
	w := srv.dial()
	w.send(request(echoKey, 1, strings.Repeat("x", 1<<20))[:100])
	require.Eventually(t, func() bool {
		_, _ = w.Write([]byte{0})
		return srv.Snapshot().Data.Closes["read_timeout"] == 1
	}, patience, pollInterval)
}

func TestStalledWriteIsClosed(t *testing.T) {
	srv := serve(t, planes.Limits{WriteTimeout: shortDeadline}, raw(testKey, replyWithZeros(beyondSocketBuffers)))
	w := srv.dial()
	w.send(request(testKey, 1, ""))
	srv.awaitCloses("write_timeout", 1)
	srv.awaitEmpty()
	n, _ := io.Copy(io.Discard, w)
	assert.Less(t, n, int64(beyondSocketBuffers))
}

func TestConnectionWaitingOnItsHandlerIsNotIdle(t *testing.T) {
	g, lot := newGate(t), newParkingLot()
	srv := serve(t, planes.Limits{Workers: 1, IdleTimeout: 3 * shortDeadline}, g.route(), lot.route())
	parked := srv.dial()
	parked.send(request(parkKey, 1, ""))
	call := receive(t, lot)
	running := srv.dial()
	running.send(request(blockKey, 1, ""))
	receive(t, g.entered)
	queued := srv.dial()
	queued.send(request(echoKey, 1, ""))

	srv.dial().expectEOF() // a later connection's timeout shows that theirs has passed
	call.wake()
	g.open()
	for _, w := range []*wire{parked, running, queued} {
		w.reply(1)
		w.expectServed()
	}
}

func TestPausedFrameIsNotStalled(t *testing.T) {
	const frames = 32
	g := newGate(t)
	srv := serve(t, planes.Limits{ReadTimeout: 3 * shortDeadline}, g.route())
	w := srv.dial()
	w.sendInBackground([]byte(strings.Repeat(string(request(blockKey, 1, strings.Repeat("x", 10_000))), frames)))
	srv.await("it is paused", func(p planes.PlaneStats) bool { return p.PausedConnections == 1 })

	stalled := srv.dial() // its timeout shows that the paused one's has passed
	stalled.send([]byte{0})
	stalled.expectEOF()
	g.open()
	for range frames {
		assert.Empty(t, w.reply(1))
	}
}

func endedContext() context.Context {
	ctx, cancel := context.WithCancel(context.Background())
	cancel()
	return ctx
}
