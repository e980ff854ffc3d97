package requestchannel

import (
	"sync"
	"sync/atomic"

	"github.com/sluice/sluice/internal/fifo"
)

// Agenda is one processor's list of connections that need it: they have replies that the
// socket would not take, may be read again, are new, or are closing. A connection is listed at
// most once, which bounds the list, and the processor works out the rest with [Conn.Poll].
//
// Deprecated: This is plumbing between Sluice's own packages, which a program has no need of.
type Agenda struct {
	wake func()
	tab  uint8 // at the budget, for its connections

	mu     sync.Mutex
	conns  fifo.Queue[*Conn]
	awake  bool // wake has been called since the list was last emptied
	closed bool
}

// listing is a connection's place on its processor's agenda.
type listing struct {
	agenda atomic.Pointer[Agenda]
	listed atomic.Bool
}

// NewAgenda returns an agenda that calls wake, which must not block, when it needs a Take.
//
// Deprecated: This is plumbing between Sluice's own packages, which a program has no need of.
func NewAgenda(wake func()) *Agenda { return &Agenda{wake: wake} }

func (a *Agenda) add(c *Conn) bool {
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.closed {
		return false
	}
	a.conns.Push(c)
	if !a.awake {
		a.awake = true
		a.wake() // under the lock, so that it cannot follow Close
	}
	return true
}

// Take fills dst, up to its capacity, with connections to attend to. If more remain, it asks for
// another Take by way of wake, so that the processor's sockets get a turn in between.
func (a *Agenda) Take(dst []*Conn) []*Conn {
	a.mu.Lock()
	defer a.mu.Unlock()
	for len(dst) < cap(dst) && a.conns.Len() > 0 {
		c := a.conns.Pop()
		c.listing.listed.Store(false)
		dst = append(dst, c)
	}
	a.awake = a.conns.Len() > 0
	if a.awake {
		a.wake()
	}
	return dst
}

// Close ends the calls to wake and returns the connections still listed. Those that remain open
// must be moved to another agenda.
func (a *Agenda) Close() (listed []*Conn) {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.closed = true
	for a.conns.Len() > 0 {
		c := a.conns.Pop()
		c.listing.listed.Store(false)
		listed = append(listed, c)
	}
	return listed
}

// WakeProcessor asks the connection's processor to attend to it. It may be called from any goroutine.
func (c *Conn) WakeProcessor() {
	for c.listing.listed.CompareAndSwap(false, true) {
		a := c.listing.agenda.Load()
		if a.add(c) {
			return
		}
		c.listing.listed.Store(false)
		if c.listing.agenda.Load() == a {
			return // a MoveTo is still to come, or the connection is gone
		}
	}
}

// MoveTo gives the connection to the processor that owns a.
func (c *Conn) MoveTo(a *Agenda) {
	c.listing.agenda.Store(a)
	c.WakeProcessor()
}

// TryMoveTo is MoveTo for a processor that goes on running. It does nothing while the connection is
// on that processor's agenda. Otherwise it calls letGo, after which only the new processor sees it.
// The agenda a must not be closed meanwhile.
func (c *Conn) TryMoveTo(a *Agenda, letGo func()) {
	if c.listing.listed.CompareAndSwap(false, true) {
		letGo()
		c.listing.agenda.Store(a)
		a.add(c)
	}
}
