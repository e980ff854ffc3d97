package requestchannel

import (
	"sync"
	"sync/atomic"
	"time"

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
	length   atomic.Int64 // ready.Len() + woken.Len(), likewise

	mu          sync.Mutex
	ready       fifo.Queue[*Conn] // with requests to run
	woken       fifo.Queue[*Conn] // with a delayed call, a file region or a close to attend to
	wokenNext   bool              // the two take turns
	line        fifo.Queue[*Conn] // waiting for a slot
	idle        []*Taker          // the most recently idle is last, and is woken first
	takerComing bool              // a taker has been woken and has not looked yet

	takers              int
	takerTime, idleTime clock.Integral
	lentTime            time.Duration // the part of idleTime that takers spent on loans, before they last woke
	reportedIdle        time.Duration
}

// queueEntry is a connection's place at the queue.
type queueEntry struct {
	slot    atomic.Int32
	woken   atomic.Bool // something has asked for a worker since it was last taken
	hasSlot bool        // belongs to whoever has scheduled the connection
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

// slot is a processor's leave to read a connection once.
type slot struct {
	queue   *queue
	counted bool
}

func (s slot) free() {
	if s.counted {
		s.queue.freeSlot()
	}
}

// takeSlot reports whether c may be read. If not, c's processor is woken when its turn comes. While
// a long queue is empty, a slot is counted only if it becomes an entry, so that processors share no write.
func (q *queue) takeSlot(c *Conn, processors int) (s slot, ok bool) {
	const longPerProcessor = 8
	isLong := q.capacity.Load() >= int64(longPerProcessor*processors)
	if isLong && q.slots.Load() == 0 && c.entry.slot.Load() == slotNone {
		return slot{queue: q}, true
	}
	return slot{queue: q, counted: true}, q.countSlot(c)
}

func (q *queue) countSlot(c *Conn) bool {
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
	q.length.Add(1)
	q.wakeTakerAndUnlock()
}

// pushRead queues a connection that its processor has just read, turning its slot into the entry.
func (q *queue) pushRead(c *Conn, s slot) {
	if !s.counted {
		q.slots.Add(1)
	}
	c.entry.hasSlot = true
	q.push(&q.ready, c)
}

// pop needs the lock and an entry.
func (q *queue) pop() (c *Conn) {
	q.length.Add(-1)
	if q.ready.Len() == 0 || (q.wokenNext && q.woken.Len() > 0) {
		q.wokenNext = false
		return q.woken.Pop()
	}
	q.wokenNext = true
	return q.ready.Pop()
}
