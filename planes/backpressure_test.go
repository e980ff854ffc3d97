package planes_test

import (
	"bytes"
	"context"
	"io"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kbin"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/sluice/sluice/handlers"
	"github.com/sluice/sluice/planes"
)

func replyWithZeros(size int) handlers.Handler {
	zeros := make([]byte, size)
	return func(_ context.Context, c *handlers.Call) error {
		c.Append(zeros)
		return nil
	}
}

func TestFloodIsPausedAndThenServedInFull(t *testing.T) {
	const frames = 1024
	g := newGate(t)
	srv := serve(t, planes.Limits{}, g.route())
	w := srv.dial()
	sent := w.sendInBackground(bytes.Repeat(request(blockKey, 1, strings.Repeat("x", 16<<10)), frames))
	srv.await("the flood is paused", func(p planes.PlaneStats) bool { return p.PausedConnections == 1 })
	srv.dial().expectServed()
	assert.Less(t, srv.Snapshot().Data.BudgetUsedBytes, 1<<20)
	g.open()
	for range frames {
		w.reply(1)
	}
	require.NoError(t, receive(t, sent))
}

func TestClientThatNeverReadsIsPaused(t *testing.T) {
	const frames, replyBytes = 256, 256 << 10
	var started atomic.Int64
	reply := replyWithZeros(replyBytes)
	srv := serve(t, planes.Limits{Workers: 1}, raw(testKey, func(ctx context.Context, c *handlers.Call) error {
		started.Add(1)
		return reply(ctx, c)
	}))
	w := srv.dial()
	sent := w.sendInBackground(bytes.Repeat(request(testKey, 1, strings.Repeat("x", 2<<10)), frames))
	srv.await("it is paused, and its unsent reply is counted", func(p planes.PlaneStats) bool {
		return p.PausedConnections == 1 && p.QueuedResponses == 1 && p.BudgetUsedBytes >= replyBytes
	})
	srv.dial().expectServed()
	assert.Less(t, started.Load(), int64(beyondSocketBuffers/replyBytes))
	assert.Less(t, srv.Snapshot().Data.BudgetUsedBytes, 2<<20)
	for range frames {
		require.Len(t, w.reply(1), replyBytes)
	}
	require.NoError(t, receive(t, sent))
}

// The socket fills and empties all the time, so that it also does between any two of a worker's steps.
func TestLargePipelinedRepliesNeverStall(t *testing.T) {
	const clients, frames, replyBytes = 4, 500, 128 << 10
	srv := serveConfig(t, planes.Config{Data: planes.Plane{
		Mux:       handlers.NewMux(raw(testKey, replyWithZeros(replyBytes))),
		Listeners: []planes.Listener{{Network: "unix", Addr: filepath.Join(t.TempDir(), "s")}}, // for its small buffers
	}})
	var readers []<-chan error
	for range clients {
		w := srv.dial()
		w.send(requests(testKey, frames))
		readers = append(readers, inBackground(func() error {
			_, err := io.CopyN(io.Discard, w, frames*(8+replyBytes))
			return err
		}))
	}
	for _, finished := range readers {
		require.NoError(t, <-finished)
	}
}

func TestBusyConnectionCannotStarveAnother(t *testing.T) {
	const backlog = 2000
	var served atomic.Int32
	g := newGate(t)
	srv := serve(t, planes.Limits{Workers: 1}, g.route(), raw(testKey, func(_ context.Context, c *handlers.Call) error {
		c.Append(kbin.AppendInt32(nil, served.Add(1)))
		return nil
	}))
	busy, modest := srv.dial(), srv.dial()
	busy.send(request(blockKey, 0, ""), requests(testKey, backlog))
	receive(t, g.entered)
	modest.send(request(testKey, 1, ""))
	srv.await("the second connection is queued", func(p planes.PlaneStats) bool { return p.QueuedRequests == 1 })
	g.open()
	position := kbin.Reader{Src: modest.reply(1)}
	assert.LessOrEqual(t, position.Int32(), int32(65), "it waits for one run at most")
	busy.expectReplies(0, backlog)
}

func TestBusyConnectionsThatFillTheQueueCannotStarveANewOne(t *testing.T) {
	const queue, backlog = 2, 500
	var served atomic.Int32
	var newcomerServed atomic.Bool
	g := newGate(t)
	srv := serve(t, planes.Limits{Workers: 1, QueuedRequests: queue}, g.route(),
		raw(testKey, func(context.Context, *handlers.Call) error {
			if served.Add(1); !newcomerServed.Load() {
				time.Sleep(time.Millisecond) // a slow route
			}
			return nil
		}),
		raw(otherKey, func(_ context.Context, c *handlers.Call) error {
			newcomerServed.Store(true)
			c.Append(kbin.AppendInt32(nil, served.Load()))
			return nil
		}))
	srv.dial().send(request(blockKey, 0, ""), requests(testKey, backlog))
	receive(t, g.entered)
	for queued := 1; queued <= queue; queued++ {
		srv.dial().send(requests(testKey, backlog))
		srv.await("the busy connection is queued", func(p planes.PlaneStats) bool { return p.QueuedRequests == queued })
	}
	newcomer := srv.dial()
	newcomer.send(request(otherKey, 1, ""))
	srv.await("the newcomer waits", func(p planes.PlaneStats) bool { return p.PausedConnections+p.QueuedRequests > queue })
	g.open()
	position := kbin.Reader{Src: newcomer.reply(1)}
	assert.Less(t, position.Int32(), int32(backlog), "it waits for a few runs, not for whole backlogs")
}

func TestControlAnswersWhileEveryDataWorkerIsBlockedAndTheQueueIsFull(t *testing.T) {
	const workers, queue, unread = 8, 500, 20 // the defaults, and some more
	g := newGate(t)
	mux := handlers.NewMux(raw(echoKey, echo), g.route())
	srv := serveConfig(t, planes.Config{Data: planes.Plane{Mux: mux}, Control: &planes.Plane{Mux: mux}})
	var clients []*wire
	for i := range workers + queue + unread {
		clients = append(clients, srv.dial())
		if clients[i].send(request(blockKey, 1, "")); i < workers {
			receive(t, g.entered)
		}
	}
	// Waiters are let in only once an eighth of the queue is free, so it can stop short of its length.
	srv.await("the queue is full", func(p planes.PlaneStats) bool {
		return p.QueuedRequests >= queue-queue/8 && p.QueuedRequests+p.PausedConnections == queue+unread
	})
	assert.LessOrEqual(t, srv.Snapshot().Data.QueuedRequests, queue)
	assert.Empty(t, g.entered, "no more handlers run than there are workers")

	control := dial(t, srv.Addr("control"))
	for range 50 {
		control.expectServed()
	}
	g.open()
	for _, w := range clients {
		w.reply(1)
	}
}

func TestBudgetFullOfHalfReadFramesStillProgresses(t *testing.T) {
	const budget, clients, frameBytes = 4 << 20, 16, 1 << 20
	srv := serve(t, planes.Limits{BudgetBytes: budget}, raw(testKey, replyWithZeros(1)))
	frame := request(testKey, 1, strings.Repeat("x", frameBytes))
	// Every frame is begun before any goes on, so that they compete for the budget.
	const begun = 100 << 10
	var wires []*wire
	for range clients {
		w := srv.dial()
		w.send(frame[:begun])
		wires = append(wires, w)
	}
	srv.await("the frames hold much of the budget", func(p planes.PlaneStats) bool { return p.BudgetUsedBytes >= budget/3 })
	for _, w := range wires {
		w.sendInBackground(frame[begun:])
	}
	for _, w := range wires {
		assert.Len(t, w.reply(1), 1)
	}
}

func TestStalledHoldersMakeWayForOthers(t *testing.T) {
	const budget = 4 << 20
	srv := serve(t, planes.Limits{BudgetBytes: budget})
	frame := request(echoKey, 1, strings.Repeat("x", 500<<10))
	for range 6 {
		srv.dial().sendInBackground(frame[:len(frame)-1])
	}
	srv.await("the budget pauses them", func(p planes.PlaneStats) bool { return p.PausedConnections > 0 && p.BudgetUsedBytes >= budget/3 })
	w := srv.dial()
	w.expectServed()
	w.sendInBackground(frame)
	assert.Len(t, w.reply(1), 500<<10)
	srv.awaitLog("memory_pressure")
}

func TestLengthPrefixReservesNothing(t *testing.T) {
	srv := serve(t, planes.Limits{})
	srv.dial().send(kbin.AppendInt32(nil, 100<<20), header(echoKey, 0, 1))
	srv.await("the prefix has been read", func(p planes.PlaneStats) bool { return p.BudgetUsedBytes > 0 })
	assert.LessOrEqual(t, srv.Snapshot().Data.BudgetUsedBytes, 4<<10)
}

func TestReleaseFrameLetsParkedCallsOutgrowTheBudget(t *testing.T) {
	lot := newParkingLot()
	srv := serve(t, planes.Limits{BudgetBytes: 2 << 20}, raw(parkKey, func(ctx context.Context, c *handlers.Call) error {
		c.ReleaseFrame()
		c.ReleaseFrame()
		assert.Nil(t, c.Body())
		return lot.park(ctx, c)
	}))
	calls := map[*wire]parkedCall{}
	for range 16 {
		w := srv.dial()
		w.send(request(parkKey, 1, strings.Repeat("x", 500<<10)))
		calls[w] = receive(t, lot)
	}
	assert.Less(t, srv.Snapshot().Data.BudgetUsedBytes, 64<<10)
	for w, call := range calls {
		call.wake()
		w.reply(1)
	}
}

func TestParkedCallIsChargedForItsDecodedRequest(t *testing.T) {
	for name, topics := range map[string]int{"small": 50, "through the decode gate": 5000} {
		t.Run(name, func(t *testing.T) {
			srv := serve(t, planes.Limits{}, parkMetadata())
			frame := tagStuffedMetadata(topics)
			w := srv.dial()
			w.send(frame)
			srv.await("the decoded request is counted", func(p planes.PlaneStats) bool { return p.BudgetUsedBytes > 50*len(frame) })
			w.reset()
			srv.awaitEmpty()
		})
	}
}

func parkMetadata() handlers.Route {
	return handlers.Typed(9, 9, func(_ context.Context, c *handlers.Call, _ *kmsg.MetadataRequest, _ *kmsg.MetadataResponse) error {
		c.Delay(never, replyNow)
		return nil
	})
}

// tagStuffedMetadata spends four bytes on each topic, for which kmsg makes a struct and a map.
func tagStuffedMetadata(topics int) []byte {
	namelessWithOneTag := []byte{1, 1, 0, 0}
	return prefixed(header(int16(kmsg.Metadata), 9, 1), []byte{0},
		kbin.AppendCompactArrayLen(nil, topics), bytes.Repeat(namelessWithOneTag, topics), []byte{0, 0, 0, 0})
}
