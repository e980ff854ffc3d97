package requestchannel

import (
	"errors"
	"io"

	"github.com/sluice/sluice/internal/budget"
	"github.com/sluice/sluice/internal/buffer"
	"github.com/sluice/sluice/internal/clock"
	"github.com/sluice/sluice/internal/waiting"
	"github.com/sluice/sluice/protocol"
)

const (
	// readAheadBytes is how much input may wait behind the running request before reading pauses.
	readAheadBytes = 64 << 10

	// An incomplete frame's buffer is this many times what has arrived. The larger factor saves
	// copying, and is used while the budget is mostly free.
	thriftyGrowth, eagerGrowth = 2, 16
)

// The errors of Receive.
//
// Deprecated: This is plumbing between Sluice's own packages, which a program has no need of.
var (
	ErrPaused     = errors.New("reading is paused") // the processor is woken when that may have changed
	ErrInputEnded = errors.New("the input has ended")
)

// StandIn does a worker's job on a processor, for requests that never block.
//
// Deprecated: This is plumbing between Sluice's own packages, which a program has no need of.
type StandIn interface {
	// Takes reports whether the request in frame is one of those.
	Takes(frame []byte) bool

	// Run holds a connection as if from [Taker.Take], and gives it back.
	Run(c *Conn, now clock.Instant)
}

// input is the processor's side of a connection.
type input struct {
	framer    protocol.Framer
	charged   uint32 // for the incomplete frame
	chargedAs budget.Kind
	screened  bool // the incomplete frame has passed the screen
}

// Receive reads from src once, if there is room, and has t get the requests that this completes
// run. It returns ErrPaused, ErrInputEnded or src's error. If mayLend is set and the loan is recalled,
// it ends the goroutine instead.
func (c *Conn) Receive(src io.Reader, scratch []byte, t *Thread, mayLend bool, now clock.Instant) error {
	limits := c.ch.Limits()
	if err := c.checkInbox(); err != nil {
		c.leaveLines()
		return err
	}
	slot, ok := c.ch.queue.takeSlot(c, limits.Processors)
	if !ok {
		return c.pause(waiting.QueueSlot)
	}
	scratch, growth, ok := c.sizeRead(scratch)
	if !ok {
		slot.free()
		return c.pause(waiting.ReadMemory)
	}
	c.leave(budget.Read) // or it might be given a turn that it would never use

	maxBytes, tooLarge := limits.MaxRequestBytes, BadFrame
	if !c.life.has(LoggedIn) {
		maxBytes, tooLarge = min(maxBytes, limits.MaxLoginBytes), LoginFailed
	}
	before, _ := c.in.framer.Partial()
	frames, err := c.in.framer.Read(src, scratch, maxBytes, growth)
	after, _ := c.in.framer.Partial()
	changingBuffers := err == nil && len(after) > 0 && len(after) == len(before) // which is no stall of the client's
	progressed := frames != nil || changingBuffers || len(after)/progressBytes > len(before)/progressBytes
	due, unanswered := c.deliver(frames, progressed, now)

	if err != nil && errors.Is(err, protocol.ErrBadFrame) {
		c.EndInput(tooLarge, err)
		err = ErrInputEnded
	} else if refusal := c.screenPartial(); refusal != nil {
		c.EndInput(BadRequest, refusal)
		err = ErrInputEnded
	}
	if due {
		t.dispatch(c, slot, unanswered, mayLend && err == nil, now)
	} else {
		slot.free()
	}
	return err
}

func (c *Conn) checkInbox() error {
	c.mu.Lock()
	defer c.mu.Unlock()
	switch {
	case c.life.has(inputEnded):
		return ErrInputEnded
	case c.inbox.bytes >= readAheadBytes:
		c.pausedFor, c.life.readAt = waiting.Backlog, clock.Never
		return ErrPaused
	default:
		return nil
	}
}

// pause stops the frame's clock, since the wait is not the client's doing.
func (c *Conn) pause(reason waiting.For) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.pausedFor, c.life.readAt = reason, clock.Never
	return ErrPaused
}

// sizeRead chooses the most generous read that the budget allows, or joins the line for one.
func (c *Conn) sizeRead(scratch []byte) (_ []byte, growth int, ok bool) {
	b, framer := &c.ch.budget, &c.in.framer
	switch {
	case int64(framer.Cost(len(scratch), eagerGrowth)) <= b.Spare(2):
		return scratch, eagerGrowth, true
	case int64(framer.Cost(len(scratch), thriftyGrowth)) <= b.Spare(4):
		return scratch, thriftyGrowth, true
	}
	_, declared := framer.Partial()
	ok = b.MayRead(&c.account, framer.Cost(protocol.MinScratchBytes, thriftyGrowth), declared)
	return scratch[:protocol.MinScratchBytes], thriftyGrowth, c.ch.granted(ok)
}

// deliver accounts for one read and puts its frames, which may be nil, in the inbox. It reports
// whether the caller must now have the connection run, and whether an earlier call is unanswered.
func (c *Conn) deliver(frames *buffer.Buffer, progressed bool, now clock.Instant) (due, unanswered bool) {
	var fresh *batch
	_, unfinished := c.in.framer.Partial()
	if frames != nil {
		fresh = newBatch(c, frames, now)
		c.in.screened, unfinished = false, 0
	}
	c.chargePartial()
	c.endTurn(unfinished)

	c.mu.Lock()
	c.pausedFor = waiting.Request
	c.life.read(now, progressed, c.MidFrame())
	accepted := fresh != nil && !c.life.has(inputEnded)
	if accepted {
		c.inbox.push(fresh)
		due = c.run.TakesRequests && c.run.schedule()
		unanswered = c.run.Unanswered
	}
	c.mu.Unlock()

	if fresh != nil && !accepted {
		fresh.release()
	}
	return due, unanswered
}

// chargePartial brings the budget up to date with the incomplete frame. The first bytes of a large
// one were read before its size was known, so they count as small, which bounds them.
func (c *Conn) chargePartial() {
	held, kind := c.in.framer.Held(), budget.Partial
	if held > budget.LightBytes {
		_, declared := c.in.framer.Partial()
		kind = kind.Sized(declared)
	}
	if uint32(held) != c.in.charged || kind != c.in.chargedAs {
		c.charge(kind, held)
		c.charge(c.in.chargedAs, -int(c.in.charged))
		c.in.charged, c.in.chargedAs = uint32(held), kind
	}
}

func (c *Conn) endTurn(unfinishedBytes int) {
	if c.ch.budget.EndTurn(&c.account, unfinishedBytes) {
		c.ch.serveBudget()
	}
}

func (c *Conn) screenPartial() error {
	head, declared := c.in.framer.Partial()
	if c.in.screened || len(head) < 4 || !c.life.has(LoggedIn) { // a SASL token may have no header
		return nil
	}
	c.in.screened = true
	return c.ch.screen(head, declared)
}

// MidFrame reports whether part of a frame has been read, which gives the client a deadline.
func (c *Conn) MidFrame() bool { return c.in.framer.Held() > 0 }

// leaveLines keeps a connection that cannot read from holding up those that can.
func (c *Conn) leaveLines() {
	c.ch.queue.leaveLine(c)
	c.leave(budget.Read)
	c.endTurn(0)
}

func (c *Conn) stopReading() {
	_ = c.pause(waiting.Request)
	c.in.framer.Reset()
	c.leaveLines()
	c.chargePartial()
}
