package requestchannel

import (
	"context"
	"crypto/tls"
	"fmt"
	"net"
	"sync"
	"sync/atomic"

	"github.com/sluice/sluice/internal/budget"
	"github.com/sluice/sluice/internal/clock"
	"github.com/sluice/sluice/internal/waiting"
)

// Peer says who is at the other end of a connection. It does not change once a request has been read.
//
// Deprecated: This is plumbing between Sluice's own packages, which a program has no need of.
type Peer struct {
	Listener      string
	Local, Remote net.Addr
	TLS           *tls.ConnectionState // nil without TLS
}

// Session is the workers' own state for a connection.
//
// Deprecated: This is plumbing between Sluice's own packages, which a program has no need of.
type Session interface{ Pipe() *Conn }

// Conn is what a processor and the workers share of one connection. A request passes through
// inbound.go on the processor, queue.go, worker.go on the one worker that has taken the connection,
// and outbound.go.
//
// Locks are taken in the order Conn, queue, agenda. The budget's is never held with another.
//
// Deprecated: This is plumbing between Sluice's own packages, which a program has no need of.
type Conn struct {
	Peer    Peer
	Session Session // belongs to the worker that holds the connection

	ch      *Channel
	owners  atomic.Int32 // of the processor and the workers, how many are not yet done
	entry   queueEntry
	account budget.Account[*Conn]
	listing listing
	in      input  // the processor's
	current *batch // the worker's: the batch that it is partway through

	mu        sync.Mutex
	life      lifecycle
	run       runState
	pausedFor waiting.For // Request unless its last read was put off
	inbox     batchList
	out       output
	cancel    context.CancelFunc
}

// NewConn returns a connection for the processor that owns agenda. Nothing sees it until Open.
func (ch *Channel) NewConn(peer Peer, transport Transport, agenda *Agenda, flags Flag) *Conn {
	c := &Conn{Peer: peer, ch: ch}
	c.owners.Store(2)
	c.account.Owner, c.account.Tab = c, agenda.tab
	c.listing.agenda.Store(agenda)
	c.life.open(flags, clock.Now())
	c.run.TakesRequests = true
	c.out.transport = transport
	return c
}

// Open adds the connection to its channel and introduces it to its processor.
func (c *Conn) Open() {
	c.ch.live.Add(1)
	c.ch.mu.Lock()
	c.ch.conns[c] = struct{}{}
	c.ch.mu.Unlock()
	c.WakeProcessor()
}

// SetPeer records what the PROXY header or the TLS handshake has shown. Only the processor may call
// it, before Establish.
func (c *Conn) SetPeer(peer Peer) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.Peer = peer
}

// Transport returns what was passed to NewConn.
func (c *Conn) Transport() Transport { return c.out.transport }

// Flags returns what has happened to the connection so far.
func (c *Conn) Flags() Flag { return Flag(c.life.flags.Load()) &^ inputEnded }

// String names the client and what its connection waits for.
func (c *Conn) String() string {
	c.mu.Lock()
	defer c.mu.Unlock()
	return fmt.Sprintf("%v, waiting for %v", c.Peer.Remote, c.waitingFor())
}

// waitingFor needs the lock. What holds up a request outranks what holds up reading the next.
func (c *Conn) waitingFor() waiting.For {
	switch {
	case c.run.scheduled:
		return waiting.Worker
	case c.run.For != waiting.Request:
		return c.run.For
	default:
		return c.pausedFor
	}
}

func (c *Conn) paused() bool { return c.pausedFor != waiting.Request }
