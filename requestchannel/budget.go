package requestchannel

import (
	"sync"
	"sync/atomic"

	"github.com/sluice/sluice/internal/fifo"
)

// budget counts a plane's bytes and decides who may take more. It has three zones:
//
//   - The first half is for anyone.
//   - The second half is the reserve. A connection may use it while it holds no more than
//     lightBytes, so a newcomer is served however much the others hoard.
//   - One connection at a time, the finisher, may pass the half to complete its frame. Without
//     it, a budget full of half-read frames would never free anything.
//
// Replies and decoded requests exist before their size is known, so they are charged regardless,
// and handlers stop being started while they keep the budget overdrawn.
type budget struct {
	limit    atomic.Int64
	used     atomic.Int64
	results  atomic.Int64 // the part of used that handlers made: all but frames
	partials atomic.Int64 // the part of used that is incomplete frames
	waiting  atomic.Int64 // in all three lines
	finisher atomic.Pointer[Conn]
	pressure chan struct{} // signalled when a connection starts to wait

	mu           sync.Mutex
	light, heavy fifo.Queue[*Conn] // waiting to read
	runners      fifo.Queue[*Conn] // waiting to run a handler
	smallestNext bool
}

const lightBytes = 16 << 10

// place is where a connection stands in the budget's lines. It is guarded by budget.mu.
type place struct {
	readLine     *fifo.Queue[*Conn]
	cost         int64 // of the read that it waits for
	frameBytes   int
	waitingToRun bool
}

func (b *budget) resize(limit int) {
	b.limit.Store(int64(limit))
	b.serveLines()
}

// eighths returns that many eighths of the limit.
func (b *budget) eighths(n int64) int64 { return b.limit.Load() / 8 * n }

// fits reports whether cost more bytes would stay within so many eighths of the limit.
func (b *budget) fits(cost int, eighths int64) bool {
	return b.used.Load()+int64(cost) <= b.eighths(eighths)
}

// overdrawn reports whether handlers must wait, leaving some bytes out of account.
func (b *budget) overdrawn(disregarded int64) bool {
	// Frames alone must not stop handlers, because only running them frees frames. The rest
	// is for modest calls and for the replies already being made.
	return b.used.Load()-disregarded > b.eighths(5) && b.results.Load() > b.eighths(2)
}

// addFrames changes the bytes of input that c holds. No lock may be held if delta is negative.
func (b *budget) addFrames(c *Conn, delta int) {
	if delta == 0 {
		return
	}
	c.held.Add(int64(delta))
	b.used.Add(int64(delta))
	if delta < 0 {
		b.serveLines()
	}
}

// addResults is addFrames for replies and decoded requests.
func (b *budget) addResults(c *Conn, delta int) {
	b.results.Add(int64(delta))
	b.addFrames(c, delta)
}

// allows reports whether c may take cost more bytes of input now.
func (b *budget) allows(c *Conn, cost int, light bool) bool {
	return cost == 0 || b.fits(cost, 4) || b.finisher.Load() == c || (light && b.fits(cost, 8))
}

// waitToRead has c's processor notified when the read is worth trying again.
func (b *budget) waitToRead(c *Conn, cost, frameBytes int, light bool) {
	line := &b.heavy
	if light {
		line = &b.light
	}
	b.mu.Lock()
	if c.place.readLine != line {
		b.leaveReadLine(c)
		c.place.readLine = line
		line.Push(c)
		b.waiting.Add(1)
	}
	c.place.cost, c.place.frameBytes = int64(cost), frameBytes
	b.mu.Unlock()
	b.startedWaiting()
}

// waitToRun has c woken when the budget is no longer overdrawn.
func (b *budget) waitToRun(c *Conn) {
	b.mu.Lock()
	if !c.place.waitingToRun {
		c.place.waitingToRun = true
		b.runners.Push(c)
		b.waiting.Add(1)
	}
	b.mu.Unlock()
	b.startedWaiting()
}

func (b *budget) startedWaiting() {
	select {
	case b.pressure <- struct{}{}:
	default:
	}
	b.serveLines() // in case the memory was freed just before the connection joined its line
}

func (b *budget) leaveReadLine(c *Conn) {
	if line := c.place.readLine; line != nil {
		line.Remove(c)
		c.place.readLine = nil
		b.waiting.Add(-1)
	}
}

func (b *budget) stopWaiting(c *Conn) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.leaveReadLine(c)
}

// finished passes on the finisher's privilege, if c has it.
func (b *budget) finished(c *Conn) {
	if b.finisher.Load() == c && b.finisher.CompareAndSwap(c, nil) {
		b.serveLines()
	}
}

// serveLines rouses the waiters that the free memory can satisfy. It reserves nothing for them.
func (b *budget) serveLines() {
	if b.waiting.Load() == 0 {
		return
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	if !b.overdrawn(0) {
		// The first to run may use up the room, and the rest then line up again. Reversing the line
		// each time serves it from both ends, so a newcomer does not wait behind every hoarder.
		for i := b.runners.Len() - 1; i >= 0; i-- {
			c := b.runners.At(i)
			c.place.waitingToRun = false
			c.Wake()
		}
		b.waiting.Add(-int64(b.runners.Len()))
		b.runners = fifo.Queue[*Conn]{}
	}
	b.serveReaders(&b.light, b.eighths(8))
	b.serveReaders(&b.heavy, b.eighths(4))
	if b.heavy.Len() > 0 && b.finisher.Load() == nil && b.admitsFinisher() {
		c := b.nextFinisher()
		b.leaveReadLine(c)
		b.finisher.Store(c)
		c.Notify()
	}
}

// admitsFinisher holds the next finisher back while whole frames pile up, since running those frees memory.
func (b *budget) admitsFinisher() bool {
	wholeFrames := b.used.Load() - b.partials.Load() - b.results.Load()
	return b.fits(0, 5) || (b.fits(0, 8) && wholeFrames <= b.eighths(1))
}

func (b *budget) serveReaders(line *fifo.Queue[*Conn], ceiling int64) {
	for room := ceiling - b.used.Load(); line.Len() > 0 && line.At(0).place.cost <= room; {
		c := line.At(0)
		room -= c.place.cost
		b.leaveReadLine(c)
		c.Notify()
	}
}

// nextFinisher alternates between the longest waiter, so that no frame starves, and the smallest
// frame, so that a modest request does not wait behind a crowd of huge ones.
func (b *budget) nextFinisher() *Conn {
	best := b.heavy.At(0)
	if b.smallestNext = !b.smallestNext; b.smallestNext {
		for i := range b.heavy.Len() {
			if c := b.heavy.At(i); c.place.frameBytes < best.place.frameBytes {
				best = c
			}
		}
	}
	return best
}

// urgent reports whether even a connection that holds nothing is being kept waiting.
func (b *budget) urgent() bool {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.light.Len()+b.runners.Len() > 0
}
