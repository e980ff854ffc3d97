package requestchannel

import (
	"errors"
	"os"
	"sync/atomic"

	"github.com/sluice/sluice/internal/budget"
	"github.com/sluice/sluice/internal/buffer"
	"github.com/sluice/sluice/internal/clock"
	"github.com/sluice/sluice/protocol"
)

// Transport is the write side of a socket. One goroutine at a time calls it. Neither method waits
// for the client: when the socket is full they return 0 and ErrWouldBlock, and are later called
// with the same bytes first. They return ErrPeerGone if the socket has failed.
//
// Deprecated: This is plumbing between Sluice's own packages, which a program has no need of.
type Transport interface {
	// Write sends a prefix of the chunks. More says that a file region follows at once.
	Write(chunks [][]byte, more bool) (int, error)

	// SendFile sends a prefix of a file's range. Any other error is the file's fault.
	SendFile(file *os.File, offset int64, length int) (int, error)
}

// The errors of a Transport.
//
// Deprecated: This is plumbing between Sluice's own packages, which a program has no need of.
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

// output is a connection's unsent replies. One goroutine at a time is its writer.
type output struct {
	queued      segmentList
	writing     bool // there is a writer, so the descriptor must stay open
	workerWaits bool // to be woken once everything has gone

	blocked atomic.Bool   // the socket refused the last write
	edges   atomic.Uint32 // counts the socket's reports that it has room

	// These are the writer's, which uses them outside the lock.
	transport Transport
	sending   segmentList
	chunks    [][]byte // reused for each write
}

// Send takes over a sealed reply, and reports whether the worker must Flush before it runs anything else.
// The receipt may be nil.
func (c *Conn) Send(reply *protocol.Reply, receipt *Receipt) (mustFlush bool) {
	buf, splices, unused := reply.Take()
	for _, region := range unused {
		c.releaseRegion(region)
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	out := &c.out.queued
	if len(splices) == 0 && len(buf.B) <= joinBytes && out.tail != nil {
		c.join(buf.B)
		reply.Recycle(buf)
	} else {
		from, lentBytes, regionsCost := 0, 0, len(splices)*RegionCostBytes
		for _, s := range splices {
			lentBytes += len(s.Lent())
		}
		kind := budget.Results.Sized(len(buf.B) + lentBytes + regionsCost)
		for _, s := range splices {
			out.add(segment{data: buf.B[from:s.At]})
			lent := s.Lent()
			out.add(segment{data: lent, region: s.FileRegion, isFile: lent == nil, cost: RegionCostBytes, kind: kind})
			from = s.At
		}
		// Lent bytes go back to their owner only once the whole reply has gone.
		out.add(segment{data: buf.B[from:], buf: buf, cost: cap(buf.B) + lentBytes, kind: kind})
		c.charge(kind, cap(buf.B)+lentBytes+regionsCost)
	}
	if receipt != nil {
		out.tail.addReceipt(receipt)
	}
	return len(splices) > 0 || out.bytes >= flushBytes
}

// join copies a small reply to the end of the outbox, whose last segment always owns its buffer.
func (c *Conn) join(reply []byte) {
	out := &c.out.queued
	if last := out.tail.data; cap(last)-len(last) < len(reply) {
		buf := buffer.Get(max(len(reply), min(4*cap(last), joinedBytes)))
		out.add(segment{data: buf.B, buf: buf, cost: cap(buf.B), kind: budget.Results})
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
	c.out.edges.Add(1)
	if c.out.blocked.Load() {
		c.flush(false)
	}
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
	if c.out.writing || (c.out.queued.head == nil && c.out.sending.head == nil) {
		sent = !c.out.writing
		c.out.workerWaits = c.out.workerWaits || (onWorker && !sent)
		c.mu.Unlock()
		return sent
	}
	c.out.writing = true
	var stop writeStop
	var total int
	for again := true; again; {
		c.out.sending.append(c.out.queued)
		c.out.queued = segmentList{}
		edges, before := c.out.edges.Load(), total
		c.mu.Unlock()
		stop = c.write(onWorker, &total)
		c.mu.Lock()
		if stop == stopBlocked || c.life.wroteAt != 0 {
			c.life.wrote(clock.Now(), total-before, stop == stopEmpty)
			c.out.blocked.Store(stop == stopBlocked)
		}
		// An edge that came before blocked was set found nothing to resume, and will not come again.
		missedEdge := stop == stopBlocked && c.out.edges.Load() != edges
		left := stop != stopEmpty || c.out.queued.head != nil
		again = left && (stop == stopEmpty || missedEdge || c.life.has(Disconnected))
	}
	c.out.writing = false
	sent = stop == stopEmpty
	needsWorker := stop == stopNeedsWorker || (sent && c.out.workerWaits && !onWorker)
	c.out.workerWaits = !sent && (onWorker || c.out.workerWaits)
	needsProcessor := c.life.has(inputEnded) || stop == stopBlocked // to close it, or to time the stall
	c.mu.Unlock()
	if needsWorker {
		c.WakeWorker()
	}
	if needsProcessor {
		c.WakeProcessor()
	}
	return sent
}

// write sends the writer's segments and adds the bytes written to total.
func (c *Conn) write(onWorker bool, total *int) writeStop {
	for c.out.sending.head != nil {
		head := c.out.sending.head
		var n int
		var err error
		switch {
		case c.life.has(Disconnected):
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
	n, err := c.out.transport.SendFile(s.region.File, s.region.Offset, int(min(s.region.Length, turnBytes)))
	s.region.Offset += int64(n)
	s.region.Length -= int64(n)
	return n, err
}

// maxChunks bounds a vectored write.
const maxChunks = 16

// writeBytes sends the leading byte segments in one call.
func (c *Conn) writeBytes() (int, error) {
	chunks, s := c.out.chunks[:0], c.out.sending.head
	for ; s != nil && !s.isFile && len(chunks) < maxChunks; s = s.next {
		if s.began == 0 && (s.receipts != nil || s.buf == nil) {
			s.began = clock.Now()
		}
		chunks = append(chunks, s.data)
	}
	n, err := c.out.transport.Write(chunks, s != nil && s.region.Length > 0)
	clear(chunks)
	c.out.chunks = chunks

	for s, left := c.out.sending.head, n; left > 0; s = s.next {
		taken := min(left, len(s.data))
		s.data, left = s.data[taken:], left-taken
	}
	return n, err
}
