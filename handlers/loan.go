package handlers

import (
	"time"

	"github.com/sluice/sluice/internal/clock"
	"github.com/sluice/sluice/protocol"
	"github.com/sluice/sluice/requestchannel"
)

// A worker on a processor's thread runs only calls that it expects to be quick: those whose API was
// quick on that connection last time. The rest go through the queue.
const (
	quickCallTime   = 20 * time.Microsecond // about what waking another thread costs
	quickFrameBytes = 128 << 10
	quickReplyBytes = 64 << 10
	loanRunTime     = 200 * time.Microsecond
)

// loan is a worker's state during a run on a processor's thread.
type loan struct {
	active  bool
	stalled time.Duration // in calls that were not quick after all
	last    step
}

// borrower is a worker as a processor sees it.
type borrower struct{ *worker }

// RunCalls implements requestchannel.Borrower.
func (b borrower) RunCalls(pipe *requestchannel.Conn, now clock.Instant) (stalled time.Duration) {
	defer b.failActive()
	c := b.pool.connOf(pipe)
	c.worker, b.now = b.worker, now
	b.loan = loan{active: true}
	b.loan.last = b.runCalls(c)
	return b.loan.stalled
}

// EndRun implements requestchannel.Borrower.
func (b borrower) EndRun(pipe *requestchannel.Conn) { b.endRun(b.pool.connOf(pipe), b.loan.last) }

func (w *worker) onProcessor() bool { return w.loan.active || w.standsIn() }

// mayRunHere is for a worker on a processor's thread.
func (w *worker) mayRunHere(c *Conn, r *route, frame []byte) bool {
	return r.runsOnProcessor(frame) || (w.loan.active && (*session)(c).ExpectsQuick(frame))
}

// ExpectsQuick reports whether the request in frame is worth a loan.
func (s *session) ExpectsQuick(frame []byte) bool {
	key, _, err := protocol.PeekAPI(frame)
	return err == nil && s.quickCalls&keyBit(key) != 0 && len(frame) <= quickFrameBytes && !s.slowHooks.Load()
}

func (w *worker) runTime() time.Duration {
	if w.loan.active {
		return loanRunTime
	}
	return runTime
}

// notePace records how long a call's code took.
func (w *worker) notePace(call *Call, took time.Duration) {
	switch c := call.conn; {
	case took > quickCallTime:
		c.quickCalls &^= keyBit(call.key)
		w.loan.stalled += took
	case call.state == running:
		c.quickCalls |= keyBit(call.key)
	}
}

// noteReplyPace counts a reply that is slow to encode, or that only a worker may send.
func (c *Conn) noteReplyPace(call *Call) {
	if call.reply.Len() > quickReplyBytes || call.reply.Regions() > 0 {
		c.quickCalls &^= keyBit(call.key)
	}
}

// noteHookPace records how long a finished call's OnDone hooks and observers took.
func (c *Conn) noteHookPace(took time.Duration) { c.slowHooks.Store(took > quickCallTime) }
