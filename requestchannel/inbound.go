package requestchannel

import (
	"errors"
	"fmt"
	"io"

	"github.com/sluice/sluice/internal/buffer"
	"github.com/sluice/sluice/internal/clock"
	"github.com/sluice/sluice/protocol"
)

const (
	// readAheadBytes is how much input may wait behind the running request before reading pauses.
	readAheadBytes = 64 << 10

	// progressBytes is the least that counts as progress against a deadline, so that a trickle does not.
	progressBytes = 64 << 10

	// An incomplete frame's buffer is this many times what has arrived. The larger factor saves
	// copying, and is used while the budget is mostly free.
	thriftyGrowth, eagerGrowth = 2, 16
)

// The errors of Fill.
var (
	ErrPaused     = errors.New("reading is paused") // the processor is notified when that may have changed
	ErrInputEnded = errors.New("the input has ended")
)

// StandIn does a worker's job on a processor, for requests that never block.
type StandIn interface {
	// Takes reports whether the request in frame is one of those.
	Takes(frame []byte) bool

	// Run borrows a connection as [Taker.Take] would lend it, and returns it.
	Run(c *Conn, now clock.Instant)
}

// Fill reads from src once, if there is room, and queues the requests that this completes, unless
// standIn, which may be nil, takes them. It returns ErrPaused, ErrInputEnded or src's error.
func (c *Conn) Fill(src io.Reader, scratch []byte, standIn StandIn, now clock.Instant) error {
	q, b := &c.ch.queue, &c.ch.budget
	if err := c.checkInbox(); err != nil {
		q.leaveLine(c)
		c.leaveBudgetLine()
		b.finished(c)
		return err
	}
	if !q.takeSlot(c) {
		return c.pause()
	}
	scratch, growth, ok := c.sizeRead(scratch)
	if !ok {
		q.freeSlot()
		return c.pause()
	}
	c.leaveBudgetLine()

	heldBefore := c.framer.Held()
	before, _ := c.framer.Partial()
	maxBytes, tooLarge := c.ch.Limits().MaxRequestBytes, BadFrame
	if c.Flags()&LoggedIn == 0 {
		maxBytes, tooLarge = min(maxBytes, c.ch.Limits().MaxLoginBytes), LoginFailed
	}
	frames, err := c.framer.Read(src, scratch, maxBytes, growth)
	after, _ := c.framer.Partial()
	quick := standIn != nil && frames != nil && standIn.Takes(protocol.FirstFrame(frames.B))
	switch due, unanswered := c.deliver(frames, c.framer.Held()-heldBefore, len(after)/progressBytes > len(before)/progressBytes, now); {
	case !due:
		q.freeSlot()
	case quick && !unanswered:
		q.freeSlot()
		c.inDialogue = false
		standIn.Run(c, now)
	default:
		q.pushRead(c, now)
	}

	if err == nil && !c.MidFrame() {
		return nil
	}
	if errors.Is(err, protocol.ErrBadFrame) {
		c.EndInput(tooLarge, err)
		return ErrInputEnded
	}
	if refusal := c.screenPartial(); refusal != nil {
		c.EndInput(BadRequest, refusal)
		return ErrInputEnded
	}
	return err
}

// sizeRead chooses the most generous read that the budget allows, or joins the line for one.
func (c *Conn) sizeRead(scratch []byte) (_ []byte, growth int, ok bool) {
	b := &c.ch.budget
	switch {
	case b.fits(c.framer.Cost(len(scratch), eagerGrowth), 2):
		return scratch, eagerGrowth, true
	case b.fits(c.framer.Cost(len(scratch), thriftyGrowth), 4):
		return scratch, thriftyGrowth, true
	}
	cost := c.framer.Cost(protocol.MinScratchBytes, thriftyGrowth)
	_, declared := c.framer.Partial()
	// The start of a frame that cannot be finished in the reserve would only clog it.
	light := declared <= lightBytes && c.held.Load()+int64(cost) <= lightBytes
	if ok = b.allows(c, cost, light); !ok {
		c.inBudgetLine = true
		b.waitToRead(c, cost, declared, light)
	}
	return scratch[:protocol.MinScratchBytes], thriftyGrowth, ok
}

// leaveBudgetLine keeps a connection that no longer waits from being made the finisher, a turn that it would never use.
func (c *Conn) leaveBudgetLine() {
	if c.inBudgetLine {
		c.inBudgetLine = false
		c.ch.budget.stopWaiting(c)
	}
}

func (c *Conn) checkInbox() error {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.inputEnded {
		return ErrInputEnded
	}
	if c.inbox.bytes >= readAheadBytes {
		c.paused.Store(true)
		c.readAt = clock.Never
		return ErrPaused
	}
	return nil
}

// pause stops the frame's clock, since the wait is not the client's doing.
func (c *Conn) pause() error {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.paused.Store(true)
	c.readAt = clock.Never
	return ErrPaused
}

// deliver accounts for one read and puts its frames, which may be nil, in the inbox. It reports
// whether the caller must now have the connection run, and whether an earlier call is unanswered.
func (c *Conn) deliver(frames *buffer.Buffer, partialDelta int, progressed bool, now clock.Instant) (due, unanswered bool) {
	b := &c.ch.budget
	if partialDelta != 0 {
		b.partials.Add(int64(partialDelta))
	}
	var fresh *batch
	if frames != nil {
		fresh, c.screened = newBatch(c, frames, now), false
		partialDelta += fresh.cost()
	}
	b.addFrames(c, partialDelta)

	c.inDialogue = c.inDialogue && frames != nil
	c.mu.Lock()
	if c.paused.Load() {
		c.paused.Store(false)
	}
	switch {
	case c.framer.Held() == 0:
		c.readAt = clock.Never
	case frames != nil || progressed || c.readAt == clock.Never:
		c.readAt, c.activeAt = now, now
	}
	if fresh != nil && !c.inputEnded {
		c.inbox.push(fresh)
		fresh, c.activeAt = nil, now
		if due = c.hungry && !c.scheduled; due {
			c.scheduled, c.started, unanswered = true, true, c.unfinished
		}
	}
	c.mu.Unlock()

	if fresh != nil {
		fresh.release()
	}
	if frames != nil || c.framer.Held() == 0 {
		b.finished(c)
	}
	return due, unanswered
}

func (c *Conn) screenPartial() error {
	head, declared := c.framer.Partial()
	if c.screened || len(head) < 4 || c.Flags()&LoggedIn == 0 { // a SASL token may have no header
		return nil
	}
	c.screened = true
	return c.ch.screen(head, declared)
}

// MidFrame reports whether part of a frame has been read, which gives the client a deadline.
func (c *Conn) MidFrame() bool { return c.framer.Held() > 0 }

// PeerClosed records that the client has sent all that it will, though some may be unread.
func (c *Conn) PeerClosed() { c.raise(PeerClosed) }

// EndInput records that nothing more will be read. The requests already queued still run, and
// then the connection closes for the given reason.
func (c *Conn) EndInput(reason Reason, cause error) {
	c.mu.Lock()
	if !c.inputEnded && (c.reason == ClientClosed || cause != nil) {
		c.reason, c.cause = reason, cause
	}
	c.inputEnded = true
	c.mu.Unlock()
	c.stopReading()
}

func (c *Conn) stopReading() {
	_ = c.pause()
	c.paused.Store(false)
	held := c.framer.Held()
	c.framer.Reset()
	c.ch.queue.leaveLine(c)
	c.leaveBudgetLine()
	c.ch.budget.finished(c)
	c.ch.budget.partials.Add(-int64(held))
	c.ch.budget.addFrames(c, -held)
}

// Phase is what a processor should do with a connection's socket.
type Phase uint8

const (
	// Reading is the ordinary state.
	Reading Phase = iota
	// Finishing means that input is to be discarded while the last replies are made and sent.
	Finishing
	// Finished means that every reply is in the socket, which may be closed gently.
	Finished
	// Dead means that the socket is to be closed at once.
	Dead
)

// Poll enforces the connection's deadlines and returns its phase and the moment by which to poll
// again. Once it has returned Finished or Dead, no writer will touch the socket again.
func (c *Conn) Poll(now clock.Instant) (Phase, clock.Instant) {
	limits := c.ch.Limits()
	c.mu.Lock()
	ended, writing, aborted := c.inputEnded, c.writing, c.Flags()&Aborted != 0
	busy := c.scheduled || c.unfinished || c.inbox.head != nil || c.outbox.head != nil || writing || c.sending.head != nil
	idleBy, readBy, writeBy := c.activeAt.Add(limits.IdleTimeout), c.readAt.Add(limits.ReadTimeout), clock.Never
	if c.blocked.Load() {
		writeBy = c.wroteAt.Add(limits.WriteTimeout)
	}
	c.mu.Unlock()
	if busy || c.paused.Load() || c.MidFrame() {
		idleBy = now.Add(limits.IdleTimeout)
	}
	loginBy := clock.Never
	if c.Flags()&(Established|LoggedIn) != Established|LoggedIn {
		loginBy = c.openedAt.Add(limits.LoginTimeout)
	}
	if ended {
		c.stopReading()
	}

	switch {
	case aborted && writing:
		return Finishing, clock.Never // the writer notifies the processor when it is done
	case aborted:
		return Dead, clock.Never
	case ended && !busy:
		c.mu.Lock()
		reason, cause := c.reason, c.cause
		c.mu.Unlock()
		c.Abort(reason, cause)
		return Finished, clock.Never
	case now >= writeBy && !c.lastChance(now):
		c.Abort(WriteTimeout, fmt.Errorf("the client did not read its replies for %v", limits.WriteTimeout))
	case now >= writeBy:
		return c.Poll(now)
	case ended:
		return Finishing, writeBy
	case now >= loginBy:
		c.Abort(LoginTimeout, fmt.Errorf("the client did not finish its handshake and login in %v", limits.LoginTimeout))
	case now >= readBy:
		c.EndInput(ReadTimeout, fmt.Errorf("the client left a frame unfinished for %v", limits.ReadTimeout))
	case now >= idleBy:
		c.EndInput(IdleTimeout, nil)
	default:
		return Reading, min(idleBy, readBy, writeBy, loginBy)
	}
	return c.Poll(now)
}

// Detach is the processor's last call, made after it has closed the socket.
func (c *Conn) Detach() { c.disown() }
