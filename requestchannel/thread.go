package requestchannel

import (
	"runtime"
	"sync/atomic"
	"time"

	"github.com/sluice/sluice/internal/clock"
	"github.com/sluice/sluice/internal/machine"
)

// Waking a worker's thread costs more than a quick request does. So when nothing is queued, a
// processor lends its own thread to an idle worker for one run. If that run turns out to be slow,
// the loan is recalled: the worker keeps the thread, and the processor goes on with another.

const (
	// recallAfter is how long a loan's calls may take. It is checked as often, so a slow handler holds
	// up the processor's other connections for twice this, if the runtime has a P for the timer.
	recallAfter = time.Millisecond

	// writeAllowance is the extra time for writing the replies. That is where the kernel most often
	// gives the CPU to another thread, and a recall helps only if a hook has blocked.
	writeAllowance = 20 * time.Millisecond
)

// Thread is a processor's thread, and decides where the requests that it reads are run. It belongs
// to one goroutine.
//
// Deprecated: This is plumbing between Sluice's own packages, which a program has no need of.
type Thread struct {
	ch      *Channel
	standIn StandIn
	replace func()

	borrower *Taker // of the last loan; asking it again needs no lock
	credit   credit

	loan    atomic.Int64 // from when the current one is timed, or noLoan or recalled
	watched atomic.Bool  // the timer is set
	timer   *time.Timer
}

const noLoan, recalled = 0, -1

// NewThread returns the thread of the processor that owns agenda. StandIn may be nil. When a loan is
// recalled, replace is called on a new goroutine, which must take over with the thread's Successor.
// The old goroutine ends with runtime.Goexit, and touches nothing of the processor's on its way.
func (ch *Channel) NewThread(agenda *Agenda, standIn StandIn, replace func()) *Thread {
	agenda.tab = uint8(ch.threads.Add(1))
	return newThread(ch, standIn, replace, mostCredit)
}

func newThread(ch *Channel, standIn StandIn, replace func(), balance time.Duration) *Thread {
	t := &Thread{ch: ch, standIn: standIn, replace: replace, credit: credit{balance, clock.Now()}}
	t.timer = time.AfterFunc(time.Hour, t.checkLoan)
	t.timer.Stop()
	return t
}

// Successor returns the thread for the goroutine that takes over from t's, after the given delay
// besides that of the loan.
func (t *Thread) Successor(delay time.Duration) *Thread {
	return newThread(t.ch, t.standIn, t.replace, -stallPrice*(2*recallAfter+delay))
}

// Retire is for the thread's goroutine as it ends. It reports whether the processor has already
// gone on without it.
func (t *Thread) Retire() (replaced bool) { return t.loan.Swap(recalled) == recalled }

// Worked records time that the processor has spent on its sockets, loans included.
func (t *Thread) Worked(d time.Duration) {
	if machine.CPUs() > t.ch.Limits().Processors {
		t.credit.spend(d * busyPricePercent / 100)
	}
}

// dispatch gets a connection with new requests run: here if it can be, or else through the queue.
func (t *Thread) dispatch(c *Conn, s slot, unanswered, mayLend bool, now clock.Instant) {
	frame, arrived := c.Peek()
	switch {
	case arrived && !unanswered && t.standIn != nil && t.standIn.Takes(frame):
		s.free()
		t.standIn.Run(c, now)
	case arrived && mayLend && expectsQuick(c.Session, frame) && t.credit.remains(now) && t.findBorrower(now):
		s.free()
		t.lend(c)
	default:
		t.ch.queue.pushRead(c, s)
	}
}

// paceKeeper is a Session that remembers which of its requests were quick.
type paceKeeper interface{ ExpectsQuick(frame []byte) bool }

// expectsQuick asks the workers' state for a connection, which is nil until one has seen it.
func expectsQuick(s Session, frame []byte) bool {
	keeper, ok := s.(paceKeeper)
	return ok && keeper.ExpectsQuick(frame)
}

func (t *Thread) findBorrower(now clock.Instant) bool {
	q := &t.ch.queue
	if q.length.Load() > 0 { // those came first
		return false
	}
	if t.borrower == nil || !t.borrower.borrow(now) {
		t.borrower = q.findBorrower(now)
	}
	return t.borrower != nil
}

// lend ends the goroutine if the loan is recalled.
func (t *Thread) lend(c *Conn) {
	borrower, began := t.borrower, clock.Now()
	t.loan.Store(int64(began))
	t.watch()
	defer borrower.endLoan() // deferred, since a handler may end the goroutine

	stalled := borrower.worker.RunCalls(c, began)
	writing := int64(began.Add(writeAllowance))
	t.loan.CompareAndSwap(int64(began), writing)
	borrower.worker.EndRun(c)
	if kept := t.loan.CompareAndSwap(writing, noLoan); !kept {
		runtime.Goexit()
	}
	t.credit.spend(stallPrice * stalled)
}

func (t *Thread) watch() {
	if !t.watched.Load() && !t.watched.Swap(true) {
		t.timer.Reset(recallAfter)
	}
}

// checkLoan runs on the timer's goroutine.
func (t *Thread) checkLoan() {
	t.watched.Store(false) // first, so that a loan which begins from here on sets the timer
	switch began := t.loan.Load(); {
	case began == noLoan || began == recalled:
	case clock.Now().Sub(clock.Instant(began)) < recallAfter:
		t.watch()
	case t.loan.CompareAndSwap(began, recalled):
		t.replace()
	default: // it has ended, or has gone on to write
		t.watch()
	}
}
