package requestchannel

import (
	"errors"
	"os"
	"time"

	"github.com/sluice/sluice/internal/buffer"
	"github.com/sluice/sluice/internal/clock"
	"github.com/sluice/sluice/protocol"
)

// Transport is the write side of a socket. One goroutine at a time calls it. Neither method waits
// for the client: when the socket is full they return 0 and ErrWouldBlock, and are later called
// with the same bytes first. They return ErrPeerGone if the socket has failed.
type Transport interface {
	// Write sends a prefix of the chunks. More says that a file region follows at once.
	Write(chunks [][]byte, more bool) (int, error)

	// SendFile sends a prefix of a file's range. Any other error is the file's fault.
	SendFile(file *os.File, offset int64, length int) (int, error)
}

// The errors of a Transport.
var (
	ErrWouldBlock = errors.New("the socket is not ready")
	ErrPeerGone   = errors.New("the client is gone")
)

const (
	// flushBytes is how much output a worker gathers before it must write.
	flushBytes = 64 << 10

	// Replies up to joinBytes are copied together, so that a run of them is one small write.
	joinBytes, joinedBytes = 2 << 10, 16 << 10

	// turnBytes is how much one flush writes before the connection goes to the back of the queue.
	turnBytes = 4 << 20
)

// Send takes over a sealed reply, and reports whether the worker must Flush before it runs anything else.
// The receipt may be nil.
func (c *Conn) Send(reply *protocol.Reply, receipt *Receipt) (mustFlush bool) {
	buf, splices, unused := reply.Take()
	for _, region := range unused {
		c.releaseRegion(region)
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	out := &c.outbox
	if len(splices) == 0 && len(buf.B) <= joinBytes && out.tail != nil {
		c.join(buf.B)
		reply.Recycle(buf)
	} else {
		from := 0
		for _, s := range splices {
			out.add(segment{data: buf.B[from:s.At]})
			out.add(segment{region: s.FileRegion, isFile: true, cost: RegionCostBytes})
			from = s.At
		}
		out.add(segment{data: buf.B[from:], buf: buf, cost: cap(buf.B)})
		c.Charge(cap(buf.B) + len(splices)*RegionCostBytes)
	}
	if receipt != nil {
		out.tail.addReceipt(receipt)
	}
	return len(splices) > 0 || out.bytes >= flushBytes
}

// join copies a small reply to the end of the outbox, whose last segment always owns its buffer.
func (c *Conn) join(reply []byte) {
	out := &c.outbox
	if last := out.tail.data; cap(last)-len(last) < len(reply) {
		buf := buffer.Get(max(len(reply), min(4*cap(last), joinedBytes)))
		out.add(segment{data: buf.B, buf: buf, cost: cap(buf.B)})
		c.Charge(cap(buf.B))
	}
	out.tail.data = append(out.tail.data, reply...)
	out.bytes += int64(len(reply))
}

// Flush writes what the socket will take, file regions included, and so is for workers only. It
// reports whether everything has gone. If not, the connection is woken when a worker is next needed.
func (c *Conn) Flush() (sent bool) { return c.flush(true) }

// FlushBytes writes what the socket will take without touching a disk. Any goroutine may call it.
func (c *Conn) FlushBytes() { c.flush(false) }

// Writable is called by the processor when the socket reports room.
func (c *Conn) Writable() {
	c.writableEdges.Add(1)
	if c.blocked.Load() {
		c.flush(false)
	}
}

// lastChance retries a write that has reached its deadline, unless that has been done. The kernel
// reports room only once a third of its buffer is free, which can take a slow but steady reader
// longer than the deadline.
func (c *Conn) lastChance(now clock.Instant) bool {
	const extension = 50 * time.Millisecond
	c.mu.Lock()
	granted := !c.hadLastChance
	if granted && c.wroteAt != 0 {
		c.hadLastChance, c.wroteAt = true, now.Add(extension-c.ch.Limits().WriteTimeout)
	}
	c.mu.Unlock()
	c.flush(false)
	return granted
}

// writeStop says why a writer stopped.
type writeStop uint8

const (
	stopEmpty       writeStop = iota
	stopBlocked               // the socket is full
	stopNeedsWorker           // a file region is next, or the turn is over
)

// flush makes the caller the connection's writer, unless there is one. The writer works outside
// the lock, and looks again before it leaves, so that whoever found it busy need not wait.
func (c *Conn) flush(onWorker bool) (sent bool) {
	c.mu.Lock()
	if c.writing || (c.outbox.head == nil && c.sending.head == nil) {
		sent = !c.writing
		c.wakeOnSent = c.wakeOnSent || (onWorker && !sent)
		c.mu.Unlock()
		return sent
	}
	c.writing = true
	var stop writeStop
	var total int
	for again := true; again; {
		c.sending.append(c.outbox)
		c.outbox = segmentList{}
		edges, before := c.writableEdges.Load(), total
		c.mu.Unlock()
		stop = c.write(onWorker, &total)
		c.mu.Lock()
		if stop == stopBlocked || c.wroteAt != 0 {
			c.noteProgress(stop, total-before)
		}
		// An edge that came before blocked was set found nothing to resume, and will not come again.
		missedEdge := stop == stopBlocked && c.writableEdges.Load() != edges
		left := stop != stopEmpty || c.outbox.head != nil
		again = left && (stop == stopEmpty || missedEdge || c.Flags()&Disconnected != 0)
	}
	c.writing = false
	sent = stop == stopEmpty
	wake := stop == stopNeedsWorker || (sent && c.wakeOnSent && !onWorker)
	c.wakeOnSent = !sent && (onWorker || c.wakeOnSent)
	notify := c.inputEnded || stop == stopBlocked // to close it, or to time the stall
	c.mu.Unlock()
	if wake {
		c.Wake()
	}
	if notify {
		c.Notify()
	}
	return sent
}

// noteProgress keeps the clock of a write that is, or was, blocked.
func (c *Conn) noteProgress(stop writeStop, written int) {
	c.activeAt = clock.Now()
	c.sinceWrote += written
	if c.sinceWrote >= progressBytes || c.wroteAt == 0 {
		c.wroteAt, c.sinceWrote, c.hadLastChance, c.probed = c.activeAt, 0, false, false
	}
	if stop == stopEmpty {
		c.wroteAt = 0
	}
	c.blocked.Store(stop == stopBlocked)
}

// write sends the writer's segments and adds the bytes written to total.
func (c *Conn) write(onWorker bool, total *int) writeStop {
	for c.sending.head != nil {
		head := c.sending.head
		var n int
		var err error
		switch {
		case c.Flags()&Disconnected != 0:
			c.settleHead(false)
		case head.remaining() == 0:
			c.settleHead(true)
		case *total >= turnBytes, head.isFile && !onWorker:
			return stopNeedsWorker
		case head.isFile:
			n, err = c.writeRegion(head)
		default:
			n, err = c.writeBytes()
		}
		*total += n
		switch {
		case err == nil:
		case errors.Is(err, ErrWouldBlock):
			return stopBlocked
		case errors.Is(err, ErrPeerGone):
			c.Disconnect(ClientReset)
		default:
			c.Refuse(FileFailed, err)
			c.Disconnect(FileFailed)
		}
	}
	return stopEmpty
}

func (c *Conn) writeRegion(s *segment) (int, error) {
	n, err := c.transport.SendFile(s.region.File, s.region.Offset, int(min(s.region.Length, turnBytes)))
	s.region.Offset += int64(n)
	s.region.Length -= int64(n)
	return n, err
}

// maxChunks bounds a vectored write.
const maxChunks = 16

// writeBytes sends the leading byte segments in one call.
func (c *Conn) writeBytes() (int, error) {
	chunks, s := c.chunks[:0], c.sending.head
	for ; s != nil && !s.isFile && len(chunks) < maxChunks; s = s.next {
		if s.began == 0 && (s.receipts != nil || s.buf == nil) {
			s.began = clock.Now()
		}
		chunks = append(chunks, s.data)
	}
	n, err := c.transport.Write(chunks, s != nil && s.region.Length > 0)
	clear(chunks)
	c.chunks = chunks

	for s, left := c.sending.head, n; left > 0; s = s.next {
		taken := min(left, len(s.data))
		s.data, left = s.data[taken:], left-taken
	}
	return n, err
}
