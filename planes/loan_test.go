package planes_test

import (
	"bytes"
	"context"
	"crypto/tls"
	"math/rand/v2"
	"runtime"
	"runtime/debug"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/sluice/sluice/handlers"
	"github.com/sluice/sluice/internal/testcert"
	"github.com/sluice/sluice/planes"
)

func onProcessorThread() bool { return bytes.Contains(debug.Stack(), []byte("reactor.(*processor)")) }

// ambush is a route that is quick for an empty request. For any other it calls spring, but only
// if it is on a loan, and otherwise just replies.
type ambush struct {
	sprung chan struct{}
	spring handlers.Handler
}

func newAmbush(spring handlers.Handler) *ambush { return &ambush{make(chan struct{}, 1), spring} }

func (a *ambush) route() handlers.Route {
	return raw(testKey, func(ctx context.Context, c *handlers.Call) error {
		if len(c.Body()) == 0 {
			return nil
		}
		if !onProcessorThread() {
			a.sprung <- struct{}{}
			return nil
		}
		close(a.sprung)
		return a.spring(ctx, c)
	})
}

// lure returns once request 2 has sprung the ambush, with the frames that follow it in the same write.
func (a *ambush) lure(w *wire, following ...[]byte) {
	w.t.Helper()
	for deadline := time.Now().Add(patience); time.Now().Before(deadline); {
		for range 8 { // the first run on cold caches, and may not count as quick
			w.send(request(testKey, 1, ""))
			w.reply(1)
		}
		w.send(append([][]byte{request(testKey, 2, "now")}, following...)...)
		if _, missed := <-a.sprung; !missed {
			return
		}
		w.expectReplies(2, int32(2+len(following)))
	}
	require.Fail(w.t, "no call ran on a processor's thread")
}

func TestHandlerThatBlocksOnALoanHoldsUpNobodyElse(t *testing.T) {
	ca := testcert.NewCA(t)
	for name, cfg := range map[string]*tls.Config{"plain": nil, "TLS": ca.ServerConfig(t)} {
		t.Run(name, func(t *testing.T) {
			g := newGate(t)
			a := newAmbush(g.block)
			srv := serveListener(t, planes.Listener{TLS: cfg}, planes.Limits{Processors: 1, Workers: 2}, a.route())
			dial := func() *wire {
				if cfg == nil {
					return srv.dial()
				}
				return srv.dial().secured(ca.ClientConfig())
			}
			blocked, earlier := dial(), dial()
			a.lure(blocked, request(echoKey, 3, strings.Repeat("x", 200<<10)))
			earlier.expectServed()
			dial().expectServed()
			srv.change(func(cfg *planes.Config) { cfg.Data.Limits.Processors = 2 })
			earlier.expectServed()
			g.open()
			blocked.expectReplies(2, 3)
		})
	}
}

func TestLoanTakesTheWorkersPlace(t *testing.T) {
	g := newGate(t)
	a := newAmbush(g.block)
	srv := serve(t, planes.Limits{Processors: 2, Workers: 1}, a.route())
	blocked, other := srv.dial(), srv.dial()
	other.expectServed()
	a.lure(blocked)
	other.send(request(echoKey, 1, ""))
	srv.awaitQueued(1)
	g.open()
	blocked.reply(2)
	other.reply(1)
}

func TestShutdownWaitsForAHandlerOnALoan(t *testing.T) {
	g := newGate(t)
	a := newAmbush(g.block)
	srv := serve(t, planes.Limits{Processors: 1, Workers: 1}, a.route())
	blocked, idle := srv.dial(), srv.dial()
	a.lure(blocked)
	stopped := inBackground(func() error { return srv.Shutdown(t.Context()) })
	idle.expectEOF()
	g.open()
	blocked.reply(2)
	blocked.expectEOF()
	require.NoError(t, receive(t, stopped))
}

func TestGoexitOnALoanCostsOnlyItsConnection(t *testing.T) {
	for name, recallFirst := range map[string]bool{"at once": false, "after the recall": true} {
		t.Run(name, func(t *testing.T) {
			g := newGate(t)
			a := newAmbush(func(ctx context.Context, c *handlers.Call) error {
				if recallFirst {
					_ = g.block(ctx, c)
				}
				runtime.Goexit()
				return nil
			})
			srv := serve(t, planes.Limits{Processors: 1, Workers: 2}, a.route())
			w, other := srv.dial(), srv.dial()
			a.lure(w)
			other.expectServed()
			g.open()
			w.expectEOF()
			other.expectServed()
			srv.awaitCloses("handler_failed", 1)
		})
	}
}

func TestCallThatWasSlowLastTimeIsNotLent(t *testing.T) {
	w := serve(t, planes.Limits{}, raw(testKey, func(context.Context, *handlers.Call) error {
		assert.False(t, onProcessorThread())
		time.Sleep(100 * time.Microsecond)
		return nil
	})).dial()
	for range 50 {
		w.expectServed()
		w.send(request(testKey, 1, ""))
		w.reply(1)
	}
}

// Each new processor has the credit for a recall, so resizing makes many of them.
func TestRecallsLoseNoRequestAndAddNoWorker(t *testing.T) {
	const workers, clients = 3, 8
	var running atomic.Int32
	var recalls atomic.Int32
	srv := serveListener(t, planes.Listener{}, planes.Limits{Workers: workers}, raw(testKey, func(_ context.Context, c *handlers.Call) error {
		assert.LessOrEqual(t, running.Add(1), int32(workers))
		defer running.Add(-1)
		if len(c.Body()) > 0 && onProcessorThread() {
			recalls.Add(1)
			time.Sleep(3 * time.Millisecond)
		}
		return nil
	}))
	for round := 0; recalls.Load() < 30; round++ {
		require.Less(t, round, 5000, "too few calls ran on a processor's thread")
		var group sync.WaitGroup
		for client := range clients {
			w, random := srv.dial(), rand.New(rand.NewPCG(uint64(round), uint64(client)))
			group.Go(func() {
				defer w.Close()
				for range 10 {
					w.send(request(testKey, 1, ""), request(testKey, 2, []string{"", "", "", "slow"}[random.IntN(4)]))
					w.expectReplies(1, 2)
				}
			})
		}
		srv.change(func(cfg *planes.Config) { cfg.Data.Limits.Processors = 1 + 3*(round%2) })
		group.Wait()
	}
	srv.awaitEmpty()
}

func TestHookThatBlocksOnALoanHoldsUpNobodyElse(t *testing.T) {
	g := newGate(t)
	a := newAmbush(func(ctx context.Context, c *handlers.Call) error {
		c.OnDone(func(handlers.Outcome) { _ = g.block(ctx, nil) })
		return nil
	})
	srv := serve(t, planes.Limits{Processors: 1, Workers: 2}, a.route())
	blocked := srv.dial()
	a.lure(blocked)
	blocked.reply(2)
	srv.dial().expectServed()
	g.open()
	blocked.expectServed()
}

func TestCallWhoseHooksWereSlowLastTimeIsNotLent(t *testing.T) {
	done := make(chan bool)
	w := serve(t, planes.Limits{}, raw(testKey, func(_ context.Context, c *handlers.Call) error {
		c.OnDone(func(handlers.Outcome) {
			time.Sleep(100 * time.Microsecond)
			done <- onProcessorThread()
		})
		return nil
	})).dial()
	for range 50 {
		w.send(request(testKey, 1, ""))
		w.reply(1)
		assert.False(t, receive(t, done))
		time.Sleep(200 * time.Microsecond) // a request that follows at once joins the same run
	}
}

// The first processor, on which light loads gather, is stuck in a handler that claims never to block.
func TestConnectionsDoNotGatherOnAStuckProcessor(t *testing.T) {
	g, stuck := newGate(t), make(chan struct{})
	liar := raw(testKey, func(ctx context.Context, c *handlers.Call) error {
		close(stuck)
		return g.block(ctx, c)
	})
	srv := serve(t, planes.Limits{Processors: 2}, liar.NonBlocking())
	second, first := srv.dial(), srv.dial() // the acceptor begins with the second processor
	first.send(request(testKey, 1, ""))
	receive(t, stuck)
	time.Sleep(100 * time.Millisecond) // until its last measurement is stale
	pace := time.NewTicker(time.Millisecond)
	defer pace.Stop()
	for range 200 {
		<-pace.C
		second.expectServed()
	}
	g.open()
	first.reply(1)
}
