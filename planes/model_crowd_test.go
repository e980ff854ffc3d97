package planes_test

import (
	"context"
	"errors"
	"flag"
	"math/rand/v2"
	"os"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/sluice/sluice/handlers"
	"github.com/sluice/sluice/planes"
)

var crowdSeeds = flag.Int("model.crowds", 8, "how many crowds the model test plays")

// A member is one of a crowd of connections that play their scripts against one small budget.
type member struct {
	*witness
	conn           *wire
	readPauseOneIn int
	received       []byte
	readErr        error
}

func TestModelOfACrowd(t *testing.T) {
	file := newRegionFile(t, 3<<20+100)
	var contended atomic.Bool
	forEachSeed(t, *crowdSeeds, func(t *testing.T, seed uint64) { playCrowd(t, seed, file, &contended) })
	assert.True(t, contended.Load(), "some connection had to wait for memory")
}

func playCrowd(t *testing.T, seed uint64, file *regionFile, contended *atomic.Bool) {
	random := rand.New(rand.NewPCG(seed, 0))
	members, limits, largest := 16, planes.Limits{BudgetBytes: 1 << 20, CloseGrace: 2 * patience}, 200<<10
	if seed%4 >= 2 { // the least budget in which large transfers have a share of their own
		members, limits.BudgetBytes, largest = 8, 8<<20, 3<<20
	}
	limits.Processors, limits.Workers, limits.QueuedRequests = 1+random.IntN(3), 1+random.IntN(4), 1+random.IntN(members)
	limits.MaxOverlappingRequests = 1 + random.IntN(6)

	var byAddress sync.Map
	mux := modelMux(func(ctx context.Context, c *handlers.Call) error {
		found, _ := byAddress.Load(c.Conn().RemoteAddr().String())
		return found.(*member).handle(ctx, c)
	})
	listeners := []planes.Listener{{Addr: "127.0.0.1:0", SendBufferBytes: 64 << 10}}
	cfg := planes.Config{Data: planes.Plane{Mux: mux, Listeners: listeners, Limits: limits}}
	closes := make(chan planes.ClosedConn, members)
	cfg.OnClose = func(closed planes.ClosedConn) { closes <- closed }
	srv := serveForSeed(t, seed, cfg)

	var clients sync.WaitGroup
	for range members {
		m := newMember(t, random, file, largest)
		m.conn = srv.dial()
		byAddress.Store(m.conn.LocalAddr().String(), m)
		streams := random.Uint64()
		clients.Go(func() { m.play(srv, streams) })
	}
	watching, stop := context.WithCancel(t.Context())
	var watcher sync.WaitGroup
	watcher.Go(func() { watchForContention(watching, srv, contended) })
	clients.Wait()
	stop()
	watcher.Wait()

	srv.awaitEmpty()
	for range members {
		closed := receive(t, closes)
		found, _ := byAddress.Load(closed.RemoteAddr.String())
		m := found.(*member)
		// An eviction promises as little as a reset, and one that follows a failure keeps that reason.
		if closed.Reason == "memory_pressure" || closed.Reason == "handler_failed" {
			m.ending = byReset
		}
		if m.started > 0 || m.ending != byReset {
			m.judge(m.received, m.readErr)
		}
	}
	stats := srv.Snapshot().Data
	assert.Zero(t, stats.ParkedCalls+stats.QueuedRequests+stats.QueuedResponses+stats.PausedConnections, "%+v", stats)
}

func newMember(t *testing.T, random *rand.Rand, file *regionFile, largest int) *member {
	s := newScript(random, largest)
	s.steps = s.steps[:min(len(s.steps), 12)]
	s.ending = []ending{byHalfClose, byHalfClose, byGarbage, byHandlerError, byReset}[random.IntN(5)]
	for i := range s.steps {
		s.steps[i].fails = s.ending == byHandlerError && i == len(s.steps)*2/3
	}
	m := &member{witness: newWitness(t, s, file), readPauseOneIn: 16}
	switch random.IntN(4) {
	case 0:
		m.sendPause = time.Millisecond
	case 1:
		m.readPauseOneIn = 1
	}
	return m
}

func (m *member) play(srv *server, seed uint64) {
	random := func(stream uint64) *rand.Rand { return rand.New(rand.NewPCG(seed, stream)) }
	ended := make(chan struct{})
	var client sync.WaitGroup
	client.Go(func() { m.send(m.conn, random(1)) })
	client.Go(func() {
		if m.ending != byReset {
			return
		}
		for range 1 + random(3).IntN(len(m.steps)) {
			select {
			case <-m.progress:
			case <-ended:
				return
			}
		}
		_ = m.conn.Conn.(interface{ SetLinger(int) error }).SetLinger(0)
		_ = m.conn.Close()
	})
	m.received, m.readErr = readFitfully(m.conn, random(2), m.readPauseOneIn)
	if errors.Is(m.readErr, os.ErrDeadlineExceeded) {
		m.t.Errorf("the connection stalled: %+v", srv.Snapshot().Data)
	}
	close(ended)
	_ = m.conn.Close()
	client.Wait()
}

func watchForContention(ctx context.Context, srv *server, contended *atomic.Bool) {
	for ticks := time.Tick(pollInterval); ctx.Err() == nil && !contended.Load(); <-ticks {
		waiting := srv.Snapshot().Data.Waiting
		contended.Store(waiting["read_memory"]+waiting["run_memory"]+waiting["reply_memory"] > 0)
	}
}
