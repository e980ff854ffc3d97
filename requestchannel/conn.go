package requestchannel

import (
	"context"
	"crypto/tls"
	"net"
	"sync"
	"sync/atomic"

	"github.com/sluice/sluice/internal/clock"
	"github.com/sluice/sluice/protocol"
)

// Peer says who is at the other end of a connection. It does not change once a request has been read.
type Peer struct {
	Listener      string
	Local, Remote net.Addr
	TLS           *tls.ConnectionState // nil without TLS
}

// Flag is something that has happened to a connection. Flags are never lowered.
type Flag uint32

const (
	// Established means that any PROXY header and TLS handshake are over.
	Established Flag = 1 << iota
	// LoggedIn means that SASL has succeeded, or is not required.
	LoggedIn
	// PeerClosed means that the client has closed or half-closed. It may still be reading.
	PeerClosed
	// Draining means that the server is stopping, or the connection's listener has been removed.
	Draining
	// Disconnected means that no reply can be delivered. Requests already received still run.
	Disconnected
	// Refusing means that no further request is to be run.
	Refusing
	// Aborted means that the connection is over, and only cleaning up remains.
	Aborted
	// Expelled means that a shutdown has run out of time, so even a gentle close must end.
	Expelled
)

// Session is the workers' own state for a connection.
type Session interface{ Pipe() *Conn }

// Conn is what a processor and the workers share of one connection. Its methods are in three
// groups: for the processor that owns the socket (inbound.go), for the one worker that has taken
// it from the queue (worker.go), and for anyone.
//
// Locks are taken in the order budget or decode gate, Conn, queue, response queue.
type Conn struct {
	Peer Peer

	// Session belongs to the worker that holds the connection.
	Session Session

	ch        *Channel
	transport Transport
	openedAt  clock.Instant
	responses atomic.Pointer[ResponseQueue]

	flags         atomic.Uint32
	owners        atomic.Int32 // of the processor and the workers, how many are not yet done
	held          atomic.Int64 // bytes of the budget
	slot          atomic.Int32
	posted        atomic.Bool   // it is in its response queue
	kicked        atomic.Bool   // something has woken it since it was last taken
	paused        atomic.Bool   // its last read was put off
	decodeAwaited atomic.Bool   // it is in the decode gate's line, or has yet to use its turn
	blocked       atomic.Bool   // the socket refused the last write
	writableEdges atomic.Uint32 // counts the socket's reports that it has room
	entryHasSlot  bool          // set before it is queued, and cleared as it is taken
	place         place
	decode        decodeClaim

	framer        protocol.Framer // the processor's
	screened      bool            // the processor's: the incomplete frame has passed the screen
	inBudgetLine  bool            // the processor's: it may still be waiting for memory
	inDialogue    bool            // the processor's
	current       *batch          // the worker's: the batch that it is partway through
	askedToDecode bool            // the worker's: it called BeginDecode in this run
	chunks        [][]byte        // the writer's: reused for each write
	sending       segmentList     // the writer's

	mu            sync.Mutex
	scheduled     bool // it is in the queue or with a worker
	started       bool // it has been scheduled at least once
	hungry        bool // a new request could start
	unfinished    bool // the last run left a call unanswered or a batch half used
	inputEnded    bool
	inbox         batchList
	outbox        segmentList
	writing       bool // some goroutine is the writer, and the descriptor must stay open
	wakeOnSent    bool
	activeAt      clock.Instant // the last read, run or write
	readAt        clock.Instant // the last progress on the incomplete frame; Never if the client is not awaited
	wroteAt       clock.Instant // the last progress on a write that has blocked; else 0
	sinceWrote    int           // bytes written since then
	hadLastChance bool          // it has been retried for its deadline since then
	probed        bool          // and for eviction
	reason        Reason
	cause         error
	cancel        context.CancelFunc
}

// NewConn returns a connection for the processor that owns responses. Nothing sees it until Open.
func (ch *Channel) NewConn(peer Peer, transport Transport, responses *ResponseQueue, flags Flag) *Conn {
	now := clock.Now()
	c := &Conn{Peer: peer, ch: ch, transport: transport, openedAt: now, hungry: true, activeAt: now, readAt: clock.Never}
	c.flags.Store(uint32(flags))
	c.responses.Store(responses)
	c.owners.Store(2)
	return c
}

// Open adds the connection to its channel and introduces it to its processor.
func (c *Conn) Open() {
	c.ch.live.Add(1)
	c.ch.mu.Lock()
	c.ch.conns[c] = struct{}{}
	c.ch.mu.Unlock()
	c.Notify()
}

// SetPeer records what the PROXY header or the TLS handshake has shown. Only the processor may call
// it, before Establish.
func (c *Conn) SetPeer(peer Peer) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.Peer = peer
}

// Establish is called by the processor when requests can begin.
func (c *Conn) Establish() { c.flags.Or(uint32(Established)) }

// LogIn is called by a worker when SASL has succeeded. It lifts the login's size cap and deadline.
func (c *Conn) LogIn() {
	c.flags.Or(uint32(LoggedIn))
	c.ch.logins.Add(1)
}

// Transport returns what was passed to Open.
func (c *Conn) Transport() Transport { return c.transport }

// Flags returns what has happened to the connection so far.
func (c *Conn) Flags() Flag { return Flag(c.flags.Load()) }

// raise sets flags, and lets a worker see them if it has calls that they may concern.
func (c *Conn) raise(flags Flag) {
	if Flag(c.flags.Or(uint32(flags)))&flags != flags {
		c.wakeIfConcerned()
	}
}

func (c *Conn) wakeIfConcerned() {
	c.mu.Lock()
	concerned := c.scheduled || c.unfinished || !c.hungry
	c.mu.Unlock()
	if concerned {
		c.Wake()
	}
}

// Wake has a worker look at the connection soon. It never blocks and needs no slot in the queue.
func (c *Conn) Wake() {
	if c.kicked.Swap(true) {
		return
	}
	c.mu.Lock()
	schedule := !c.scheduled
	c.scheduled, c.started = true, true
	c.mu.Unlock()
	if schedule {
		c.ch.queue.push(&c.ch.queue.woken, c)
	}
}

// Ring is Wake, for an alarm.
func (c *Conn) Ring() { c.Wake() }

// Disconnect records that the client can no longer receive. Replies are dropped from now on.
func (c *Conn) Disconnect(reason Reason) {
	c.mu.Lock()
	if c.flags.Or(uint32(Disconnected))&uint32(Disconnected) != 0 {
		c.mu.Unlock()
		return
	}
	if c.reason == ClientClosed {
		c.reason = reason
	}
	cancel, started := c.cancel, c.started
	c.mu.Unlock()
	if started {
		if cancel != nil {
			cancel()
		}
		c.flush(false)
		c.Wake()
	}
}

// Refuse drops the requests that have not started, and closes the connection once the earlier
// ones have been answered. The cause of an earlier Refuse or Abort stands.
func (c *Conn) Refuse(reason Reason, cause error) {
	c.mu.Lock()
	dropped := c.refuseLocked(reason, cause)
	c.mu.Unlock()
	dropped.release()
	c.Notify()
}

func (c *Conn) refuseLocked(reason Reason, cause error) (dropped batchList) {
	if c.flags.Or(uint32(Refusing))&uint32(Refusing) == 0 {
		c.reason, c.cause = reason, cause
	}
	c.inputEnded = true
	dropped, c.inbox = c.inbox, batchList{}
	return dropped
}

// Abort closes the connection at once, dropping its requests and replies.
func (c *Conn) Abort(reason Reason, cause error) {
	c.mu.Lock()
	if c.flags.Or(uint32(Aborted|Disconnected))&uint32(Aborted) != 0 {
		c.mu.Unlock()
		return
	}
	dropped := c.refuseLocked(reason, cause)
	peer, reason, cause := c.Peer, c.reason, c.cause
	cancel, started := c.cancel, c.started
	if !started {
		c.scheduled = true // for good: no worker will ever see it
	}
	c.mu.Unlock()

	c.ch.RecordClose(peer, reason, cause)
	dropped.release()
	if cancel != nil {
		cancel()
	}
	c.flush(false)
	c.Notify()
	if started {
		c.Wake()
	} else {
		c.disown()
	}
}

func (c *Conn) disown() {
	if c.owners.Add(-1) > 0 {
		return
	}
	c.ch.mu.Lock()
	delete(c.ch.conns, c)
	c.ch.mu.Unlock()
	c.ch.live.Done()
}

// CloseReason returns why the connection is closing, and the cause if there is one. Both are final
// once it has been Aborted.
func (c *Conn) CloseReason() (Reason, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.reason, c.cause
}
