package requestchannel

import (
	"slices"
	"sync"
	"sync/atomic"

	"github.com/sluice/sluice/internal/clock"
	"github.com/sluice/sluice/internal/fifo"
)

// queue holds the connections that have work for a worker, each at most once.
//
// Its bound is kept with slots. A processor takes one before it reads a connection, and the slot
// becomes an entry if the read completes a request. A connection that is woken or returns from a
// run takes none. It brings no new input, and busy connections could otherwise keep all the slots.
type queue struct {
	capacity atomic.Int64
	slots    atomic.Int64 // taken
	waiting  atomic.Int64 // line.Len(), readable without the lock
	pushed   atomic.Bool  // for a spinning taker

	mu          sync.Mutex
	ready       fifo.Queue[*Conn] // with requests to run
	woken       fifo.Queue[*Conn] // with a delayed call, a file region or a close to attend to
	wokenNext   bool              // the two take turns
	line        fifo.Queue[*Conn] // waiting for a slot
	idle        []*Taker          // the most recently idle is last, and is woken first
	takerComing bool              // a taker has been woken and has not looked yet
	dialogue    dialogue

	takers              int
	takerTime, idleTime clock.Integral
}

// queueEntry is a connection's place at the queue.
type queueEntry struct {
	slot    atomic.Int32
	woken   atomic.Bool // something has asked for a worker since it was last taken
	hasSlot bool        // guarded by queue.mu
}

// A connection's claim on a slot, between reads.
const (
	slotNone int32 = iota
	slotAwaited
	slotGranted
)

func (q *queue) resize(capacity int) {
	q.capacity.Store(int64(capacity))
	q.serveLine()
}

func (q *queue) length() int {
	q.mu.Lock()
	defer q.mu.Unlock()
	return q.ready.Len() + q.woken.Len()
}

// takeSlot reports whether c may be read. If not, c's processor is woken when its turn comes.
func (q *queue) takeSlot(c *Conn) bool {
	switch c.entry.slot.Load() {
	case slotAwaited:
		return false
	case slotGranted:
		c.entry.slot.Store(slotNone)
		return true
	}
	if q.waiting.Load() == 0 && q.trySlot() {
		return true
	}
	q.mu.Lock()
	c.entry.slot.Store(slotAwaited)
	q.line.Push(c)
	q.waiting.Add(1)
	q.mu.Unlock()
	q.serveLine()
	return false
}

func (q *queue) trySlot() bool {
	for {
		taken := q.slots.Load()
		if taken >= q.capacity.Load() {
			return false
		}
		if q.slots.CompareAndSwap(taken, taken+1) {
			return true
		}
	}
}

func (q *queue) freeSlot() {
	q.slots.Add(-1)
	q.serveLine()
}

func (q *queue) serveLine() {
	// Waiting for an eighth of the queue to empty lets one wake-up of a processor serve many connections.
	if capacity := q.capacity.Load(); q.waiting.Load() == 0 || q.slots.Load() >= capacity-capacity/8 {
		return
	}
	q.mu.Lock()
	defer q.mu.Unlock()
	for q.line.Len() > 0 && q.trySlot() {
		c := q.line.Pop()
		q.waiting.Add(-1)
		c.entry.slot.Store(slotGranted)
		c.WakeProcessor()
	}
}

// leaveLine gives up c's place in the line, or the slot that it was granted.
func (q *queue) leaveLine(c *Conn) {
	if c.entry.slot.Load() == slotNone {
		return
	}
	q.mu.Lock()
	claim := c.entry.slot.Swap(slotNone)
	if claim == slotAwaited {
		q.line.Remove(c)
		q.waiting.Add(-1)
	}
	q.mu.Unlock()
	if claim == slotGranted {
		q.freeSlot()
	}
}

func (q *queue) push(lane *fifo.Queue[*Conn], c *Conn) {
	q.mu.Lock()
	lane.Push(c)
	q.wakeTakerAndUnlock()
}

// pushRead queues a connection that its processor has just read, turning its slot into the entry.
func (q *queue) pushRead(c *Conn, now clock.Instant) (inDialogue bool) {
	q.mu.Lock()
	q.dialogue.note(c, now)
	inDialogue = q.dialogue.active()
	c.entry.hasSlot = true
	q.ready.Push(c)
	q.wakeTakerAndUnlock()
	return inDialogue
}

// wakeTakerAndUnlock wakes one taker if there is work and none is on its way. That one wakes the next,
// so a burst costs only as many wake-ups as it can use, and a handler that blocks strands nothing.
func (q *queue) wakeTakerAndUnlock() {
	if q.takerComing && !q.pushed.Load() {
		q.pushed.Store(true)
	}
	if q.takerComing || len(q.idle) == 0 || q.ready.Len()+q.woken.Len() == 0 {
		q.mu.Unlock()
		return
	}
	last := len(q.idle) - 1
	t := q.idle[last]
	q.idle, q.takerComing = q.idle[:last], true
	q.idleTime.Set(last)
	q.mu.Unlock()
	t.wakeUp <- true
}

// Taker is one worker's place at the request queue.
//
// Deprecated: This is plumbing between Sluice's own packages, which a program has no need of.
type Taker struct {
	queue     *queue
	wakeUp    chan bool // true for work, false for dismissal
	dismissed bool      // guarded by queue.mu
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

// Take waits for a connection with work and lends it to the caller until [Conn.EndRun] or
// [Conn.Retire]. It also reports whether it had to wait. After Dismiss it returns nil.
func (t *Taker) Take() (c *Conn, waited bool) {
	q := t.queue
	q.mu.Lock()
	if q.dialogue.active() && !q.takerComing && q.ready.Len()+q.woken.Len() == 0 {
		q.spinForWork()
		waited = true
	}
	for !t.dismissed && q.ready.Len()+q.woken.Len() == 0 {
		q.idle = append(q.idle, t)
		q.idleTime.Set(len(q.idle))
		q.mu.Unlock()
		forWork := <-t.wakeUp
		q.mu.Lock()
		waited = true
		q.takerComing = q.takerComing && !forWork
	}
	hadSlot := false
	switch {
	case t.dismissed:
	case q.ready.Len() == 0, q.wokenNext && q.woken.Len() > 0:
		c, q.wokenNext = q.woken.Pop(), false
	default:
		c, q.wokenNext = q.ready.Pop(), true
		hadSlot, c.entry.hasSlot = c.entry.hasSlot, false
	}
	q.wakeTakerAndUnlock()
	if hadSlot {
		q.freeSlot()
	}
	if c != nil {
		c.entry.woken.Store(false)
	}
	return c, waited
}

// Dismiss makes the taker's current or next Take return nil. Call it once.
func (t *Taker) Dismiss() {
	q := t.queue
	q.mu.Lock()
	defer q.mu.Unlock()
	t.dismissed = true
	q.takers--
	q.takerTime.Set(q.takers)
	if i := slices.Index(q.idle, t); i >= 0 {
		q.idle = slices.Delete(q.idle, i, i+1)
		q.idleTime.Set(len(q.idle))
		t.wakeUp <- false
	}
}
