package handlers

import (
	"context"
	"crypto/tls"
	"net"
	"sync/atomic"

	"github.com/sluice/sluice/internal/clock"
	"github.com/sluice/sluice/internal/fifo"
	"github.com/sluice/sluice/requestchannel"
)

// Conn is a client's connection as handlers see it. Only its handlers, their delayed functions and
// its close hooks may use it. They never run at the same time, so what they keep here needs no lock.
// The pointer may be kept anywhere, as the connection's identity or to call Close.
type Conn struct {
	pipe   *requestchannel.Conn
	pool   *Pool
	ctx    context.Context
	worker *worker // that holds it, or last did

	pending fifo.Queue[*Call] // parked, or answered behind one that is; in request order
	alarm   clock.Alarm
	graceBy clock.Instant // when to give up on parked calls, once the client has closed; else 0

	principal  Principal
	respelling *respelling   // nil unless Go would write the principal's name differently
	login      *login        // nil unless the listener requires SASL
	quota      *allowance    // nil unless the plane has quotas
	resumeAt   clock.Instant // when a throttled connection may start its next request
	heldUntil  clock.Instant // the part of that which is due to Call.Throttle

	smallReplies keySet // the APIs whose last reply needed no forecast
	quickCalls   keySet // the APIs whose last call would have been worth a loan

	backlogged bool // the socket has not taken all that was sent
	mute       bool // no more replies can be delivered
	cutOff     bool // and the reason is that the client is gone

	slowHooks atomic.Bool // those of its last finished call were, on whichever goroutine wrote the reply

	origin                        *origin // of the last request
	softwareName, softwareVersion string
	values                        []connValue
	closeHooks                    []func()
}

// session is how a Conn is stored in its pipe, which keeps Pipe out of Conn's methods.
type session Conn

func (s *session) Pipe() *requestchannel.Conn { return s.pipe }

// Listener returns the name of the listener that accepted the connection.
func (c *Conn) Listener() string { return c.pipe.Peer.Listener }

// LocalAddr returns the address that the client connected to.
func (c *Conn) LocalAddr() net.Addr { return c.pipe.Peer.Local }

// RemoteAddr returns the client's address. Behind a trusted proxy, this and LocalAddr are the ones
// in its PROXY header.
func (c *Conn) RemoteAddr() net.Addr { return c.pipe.Peer.Remote }

// TLS returns the result of the connection's TLS handshake, or nil. The caller must not change it.
func (c *Conn) TLS() *tls.ConnectionState { return c.pipe.Peer.TLS }

// Software returns the client's name and version from ApiVersions v3 or later, or empty strings.
func (c *Conn) Software() (name, version string) { return c.softwareName, c.softwareVersion }

// Close drops the requests that have not started, and closes the connection once the others have
// been answered. The cause, which may be nil, is logged. Any goroutine may call it, at any time.
func (c *Conn) Close(cause error) {
	c.pipe.Refuse(requestchannel.HandlerClosed, cause)
	c.pipe.WakeWorker()
}

// OnClose adds a hook that runs once, on a worker, after the connection has closed and its last
// handler has returned. Hooks run in the reverse of the order added, like deferred calls.
func (c *Conn) OnClose(hook func()) { c.closeHooks = append(c.closeHooks, hook) }

// CloseReason tells an OnClose hook why the connection ended. The reason is one of the names that
// logs and metrics use, such as "client_closed" or "idle_timeout". The cause may be nil.
func (c *Conn) CloseReason() (reason string, cause error) {
	why, cause := c.pipe.CloseReason()
	return why.String(), cause
}

// Local is a variable of type T that each connection has its own copy of. Declare one and use it
// by its address:
//
//	var requests handlers.Local[int]
//	...
//	*requests.Of(call.Conn())++
type Local[T any] struct {
	_ byte // distinct variables need distinct addresses
}

type connValue struct{ local, value any }

// Of returns the connection's copy, which starts as T's zero value.
func (l *Local[T]) Of(c *Conn) *T {
	for _, v := range c.values {
		if v.local == l {
			return v.value.(*T)
		}
	}
	value := new(T)
	c.values = append(c.values, connValue{l, value})
	return value
}
