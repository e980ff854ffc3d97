package requestchannel

import (
	"slices"
	"sync/atomic"
	"time"

	"github.com/sluice/sluice/internal/clock"
)

// Taker is one worker's place at the request queue.
//
// Deprecated: This is plumbing between Sluice's own packages, which a program has no need of.
type Taker struct {
	queue     *queue
	worker    Borrower  // nil unless it accepts loans
	wakeUp    chan bool // true for work, false for dismissal
	dismissed atomic.Bool

	// A taker stays on the idle list during a loan, so that a loan needs no lock.
	state    atomic.Int64 // when its loan began, or takerBusy or takerIdle
	lentTime atomic.Int64 // since it joined that list

	_ [64]byte // another processor writes to the next taker
}

const takerBusy, takerIdle = 0, -1

// Borrower is an idle worker that can do a run on a processor's [Thread].
//
// Deprecated: This is plumbing between Sluice's own packages, which a program has no need of.
type Borrower interface {
	// RunCalls runs those of the connection's calls that it expects to be quick, and returns the time
	// spent in any that were not.
	RunCalls(c *Conn, now clock.Instant) (stalled time.Duration)

	// EndRun then writes their replies and gives the connection back.
	EndRun(c *Conn)
}

// NewTaker returns a place for one more worker.
func (ch *Channel) NewTaker() *Taker {
	q := &ch.queue
	q.mu.Lock()
	defer q.mu.Unlock()
	q.takers++
	q.takerTime.Set(q.takers)
	return &Taker{queue: q, wakeUp: make(chan bool, 1)}
}

// AcceptLoans lets processors call worker while Take waits. Call it before the first Take.
func (t *Taker) AcceptLoans(worker Borrower) { t.worker = worker }

// Take waits for a connection with work, which is the caller's until [Conn.EndRun] or
// [Conn.Retire]. It also reports whether it had to wait. After Dismiss it returns nil.
func (t *Taker) Take() (c *Conn, waited bool) {
	q := t.queue
	q.mu.Lock()
	for !t.dismissed.Load() && q.length.Load() == 0 {
		t.state.Store(takerIdle)
		q.idle = append(q.idle, t)
		q.idleTime.Set(len(q.idle))
		q.mu.Unlock()
		forWork := <-t.wakeUp
		q.mu.Lock()
		waited = true
		q.takerComing = q.takerComing && !forWork
	}
	if !t.dismissed.Load() {
		c = q.pop()
	}
	q.wakeTakerAndUnlock()
	if c == nil {
		return nil, waited
	}
	if c.entry.hasSlot {
		c.entry.hasSlot = false
		q.freeSlot()
	}
	c.entry.woken.Store(false)
	return c, waited
}

// Dismiss makes the taker's current or next Take return nil, once any loan has ended. Call it once.
func (t *Taker) Dismiss() {
	q := t.queue
	q.mu.Lock()
	defer q.mu.Unlock()
	t.dismissed.Store(true)
	q.takers--
	q.takerTime.Set(q.takers)
	t.wakeIfDismissed()
}

// wakeIfDismissed needs the lock.
func (t *Taker) wakeIfDismissed() {
	if t.dismissed.Load() && t.queue.claim(slices.Index(t.queue.idle, t)) {
		t.wakeUp <- false
	}
}

// claim takes a taker off the idle list, unless it is on a loan or i is negative. It needs the lock.
func (q *queue) claim(i int) bool {
	if i < 0 || !q.idle[i].state.CompareAndSwap(takerIdle, takerBusy) {
		return false
	}
	q.lentTime += time.Duration(q.idle[i].lentTime.Swap(0))
	q.idle = slices.Delete(q.idle, i, i+1)
	q.idleTime.Set(len(q.idle))
	return true
}

// wakeTakerAndUnlock wakes one taker if there is work and none is on its way. That one wakes the next,
// so a burst costs only as many wake-ups as it can use, and a handler that blocks strands nothing.
func (q *queue) wakeTakerAndUnlock() {
	if !q.takerComing && q.length.Load() > 0 {
		for i, t := range slices.Backward(q.idle) {
			if q.claim(i) {
				q.takerComing = true
				q.mu.Unlock()
				t.wakeUp <- true
				return
			}
		}
	}
	q.mu.Unlock()
}

// findBorrower starts with the taker that has been idle longest, which is the last to be woken.
func (q *queue) findBorrower(now clock.Instant) *Taker {
	q.mu.Lock()
	defer q.mu.Unlock()
	for _, t := range q.idle {
		if t.worker != nil && t.borrow(now) {
			return t
		}
	}
	return nil
}

func (t *Taker) borrow(now clock.Instant) bool {
	return !t.dismissed.Load() && t.state.CompareAndSwap(takerIdle, int64(now))
}

// endLoan makes up for a wake-up or a dismissal that passed the taker over meanwhile.
func (t *Taker) endLoan() {
	q := t.queue
	t.lentTime.Add(int64(clock.Now()) - t.state.Load())
	t.state.Store(takerIdle)
	if q.length.Load() > 0 || t.dismissed.Load() {
		q.mu.Lock()
		t.wakeIfDismissed()
		q.wakeTakerAndUnlock()
	}
}

// WorkerTime returns the time that workers have spent waiting for work, and in all.
func (ch *Channel) WorkerTime() (idle, total time.Duration) {
	q := &ch.queue
	q.mu.Lock()
	defer q.mu.Unlock()
	idle = q.idleTime.Total() - q.lentTime
	for _, t := range q.idle {
		idle -= time.Duration(t.lentTime.Load())
		if since := t.state.Load(); since != takerIdle {
			idle -= clock.Now().Sub(clock.Instant(since))
		}
	}
	q.reportedIdle = max(q.reportedIdle, idle) // a loan that ended meanwhile may have been miscounted
	return q.reportedIdle, q.takerTime.Total()
}
