package requestchannel

import (
	"fmt"
	"sync/atomic"
	"time"

	"github.com/sluice/sluice/internal/clock"
)

// Flag is something that has happened to a connection. Flags are never lowered.
//
// Deprecated: This is plumbing between Sluice's own packages, which a program has no need of.
type Flag uint32

// The flags.
//
// Deprecated: This is plumbing between Sluice's own packages, which a program has no need of.
const (
	Established  Flag = 1 << iota // any PROXY header and TLS handshake are over
	LoggedIn                      // SASL has succeeded, or is not required
	PeerClosed                    // the client has closed or half-closed; it may still be reading
	Draining                      // the server is stopping, or the listener has been removed
	Disconnected                  // no reply can be delivered; requests already received still run
	Refusing                      // no further request is to be run
	Aborted                       // the connection is over, and only cleaning up remains
	Expelled                      // a shutdown has run out of time, so even a gentle close must end
	inputEnded                    // nothing more will be read
)

// Phase is what a processor should do with a connection's socket.
//
// Deprecated: This is plumbing between Sluice's own packages, which a program has no need of.
type Phase uint8

// The phases.
//
// Deprecated: This is plumbing between Sluice's own packages, which a program has no need of.
const (
	Reading   Phase = iota // the ordinary state
	Finishing              // discard input while the last replies are made and sent
	Finished               // every reply is in the socket, so close it gently
	Dead                   // close it at once
)

// actions is what must be done about an event.
type actions uint8

const (
	recordClose   actions = 1 << iota // count and log it, and have the workers let go of the connection
	dropRequests                      // those that have not started
	dropReplies                       // and cancel the calls' context
	tellCalls                         // wake a worker, if a call or a request is waiting
	tellProcessor                     // wake the processor
)

// events is the table of closing. An event is named by the flag that it raises, and happens once.
var events = map[Flag]struct {
	implies Flag
	actions actions
}{
	PeerClosed:   {0, tellCalls},
	Draining:     {0, tellCalls | tellProcessor},
	inputEnded:   {0, 0},
	Disconnected: {0, dropReplies},
	Refusing:     {inputEnded, dropRequests | tellProcessor},
	Aborted:      {inputEnded | Disconnected | Refusing, recordClose | dropRequests | dropReplies | tellProcessor},
	Expelled:     {0, tellProcessor},
}

// ending is an event, with the reason that it gives for closing. One that gives none has ClientClosed.
type ending struct {
	event  Flag
	reason Reason
	cause  error
}

// gravity is the one rule for which reason a connection closes with: the gravest, and of equals the first.
func (e ending) gravity() int {
	switch {
	case e.event == Refusing || e.event == Aborted:
		return 3 // the server's decision
	case e.cause != nil:
		return 2 // a fault in the input
	case e.reason != ClientClosed:
		return 1
	default:
		return 0
	}
}

const (
	// progressBytes is the least that counts as progress against a deadline, so that a trickle does not.
	progressBytes = 64 << 10

	// lastChanceTime is how far a write's deadline moves for its one retry. The kernel reports room
	// only once a third of its buffer is free, which can take a steady reader longer than the deadline.
	lastChanceTime = 50 * time.Millisecond
)

// lifecycle is a connection's way from open to closed: events and the time go in, and actions, a
// phase and the next deadline come out. It does no IO and reads no clock. The connection's lock
// guards it, except that flags may be read without.
type lifecycle struct {
	flags atomic.Uint32
	why   ending

	openedAt   clock.Instant
	activeAt   clock.Instant // the last read, run or write
	readAt     clock.Instant // the last progress on the incomplete frame; Never if the client is not awaited
	wroteAt    clock.Instant // the last progress on a write that has blocked; else 0
	sinceWrote int32         // bytes written since then
	retried    struct{ forDeadline, forEviction bool }
}

func (l *lifecycle) open(flags Flag, now clock.Instant) {
	l.flags.Store(uint32(flags))
	l.openedAt, l.activeAt, l.readAt = now, now, clock.Never
}

// has reports whether all the flags are raised.
func (l *lifecycle) has(flags Flag) bool { return Flag(l.flags.Load())&flags == flags }

// apply records an event, and returns what is to be done about it.
func (l *lifecycle) apply(e ending) actions {
	if l.has(e.event) {
		return 0
	}
	row := events[e.event]
	l.flags.Or(uint32(e.event | row.implies))
	if e.gravity() > l.why.gravity() {
		l.why = e
	}
	return row.actions
}

// read notes a read, which progressed if it completed a frame or the next progressBytes of one.
func (l *lifecycle) read(now clock.Instant, progressed, midFrame bool) {
	if progressed || (midFrame && l.readAt == clock.Never) {
		l.readAt, l.activeAt = now, now
	}
	if !midFrame {
		l.readAt = clock.Never
	}
}

// wrote keeps the clock of a write that is, or was, blocked.
func (l *lifecycle) wrote(now clock.Instant, bytes int, finished bool) {
	l.activeAt = now
	l.sinceWrote += int32(min(bytes, progressBytes))
	if l.sinceWrote >= progressBytes || l.wroteAt == 0 {
		l.wroteAt, l.sinceWrote = now, 0
		l.retried.forDeadline, l.retried.forEviction = false, false
	}
	if finished {
		l.wroteAt = 0
	}
}

// activity is what the rest of a connection is doing.
type activity struct {
	busy    bool // a request, a call or a reply is unfinished
	reading bool // a frame is incomplete, or reading is paused
	writing bool // a writer is using the socket
	blocked bool // the socket refused the last write
}

// verdict is the outcome of a look at the deadlines. After an ending or a retry, look again.
type verdict struct {
	phase      Phase
	next       clock.Instant // when to look again at the latest
	ending     ending        // to apply, if it has an event
	retryWrite bool
}

func (l *lifecycle) check(now clock.Instant, limits *Limits, a activity) verdict {
	idleBy, readBy := l.activeAt.Add(limits.IdleTimeout), l.readAt.Add(limits.ReadTimeout)
	writeBy, loginBy := clock.Never, clock.Never
	if a.busy || a.reading {
		idleBy = now.Add(limits.IdleTimeout)
	}
	if a.blocked {
		writeBy = l.wroteAt.Add(limits.WriteTimeout)
	}
	if !l.has(Established | LoggedIn) {
		loginBy = l.openedAt.Add(limits.LoginTimeout)
	}
	timeout := func(event Flag, reason Reason, format string, limit time.Duration) verdict {
		return verdict{ending: ending{event, reason, fmt.Errorf(format, limit)}}
	}

	switch {
	case l.has(Aborted) && a.writing:
		return verdict{phase: Finishing, next: clock.Never} // the writer wakes the processor as it leaves
	case l.has(Aborted):
		return verdict{phase: Dead, next: clock.Never}
	case l.has(inputEnded) && !a.busy:
		return verdict{phase: Finished, next: clock.Never, ending: ending{Aborted, l.why.reason, l.why.cause}}
	case now >= writeBy && !l.retried.forDeadline:
		l.retried.forDeadline = true
		l.wroteAt = now.Add(lastChanceTime - limits.WriteTimeout)
		return verdict{retryWrite: true}
	case now >= writeBy:
		return timeout(Aborted, WriteTimeout, "the client did not read its replies for %v", limits.WriteTimeout)
	case l.has(inputEnded):
		return verdict{phase: Finishing, next: writeBy}
	case now >= loginBy:
		const format = "the client did not finish its handshake and login in %v"
		return timeout(Aborted, LoginTimeout, format, limits.LoginTimeout)
	case now >= readBy:
		return timeout(inputEnded, ReadTimeout, "the client left a frame unfinished for %v", limits.ReadTimeout)
	case now >= idleBy:
		return verdict{ending: ending{inputEnded, IdleTimeout, nil}}
	default:
		return verdict{phase: Reading, next: min(idleBy, readBy, writeBy, loginBy)}
	}
}
