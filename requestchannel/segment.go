package requestchannel

import (
	"fmt"
	"log/slog"
	"sync"

	"github.com/sluice/sluice/internal/budget"
	"github.com/sluice/sluice/internal/buffer"
	"github.com/sluice/sluice/internal/clock"
	"github.com/sluice/sluice/protocol"
)

// RegionCostBytes is what a file region is charged to the budget. The charge is what caps their number.
//
// Deprecated: This is plumbing between Sluice's own packages, which a program has no need of.
const RegionCostBytes = 4 << 10

// Receipt asks to be told what became of a reply.
//
// Deprecated: This is plumbing between Sluice's own packages, which a program has no need of.
type Receipt struct {
	Holder ReceiptHolder
	next   *Receipt
}

// ReceiptHolder is told once, on any goroutine, whether the socket took the whole reply and when
// writing it began. It must not block.
//
// Deprecated: This is plumbing between Sluice's own packages, which a program has no need of.
type ReceiptHolder interface {
	Settled(written bool, began clock.Instant)
}

// segment is a stretch of unsent output: bytes, or a file region.
type segment struct {
	next     *segment
	data     []byte
	region   protocol.FileRegion
	isFile   bool
	buf      *buffer.Buffer // freed with this segment, the last that points into it
	cost     int
	kind     budget.Kind
	began    clock.Instant // the first attempt to write it, if a receipt may want to know
	receipts *Receipt      // of the replies that end here, in order
	last     *Receipt
}

var segments = sync.Pool{New: func() any { return new(segment) }}

func (s *segment) remaining() int64 { return int64(len(s.data)) + s.region.Length }

func (s *segment) addReceipt(r *Receipt) {
	if s.receipts == nil {
		s.receipts = r
	} else {
		s.last.next = r
	}
	s.last = r
}

type segmentList struct {
	head, tail *segment
	bytes      int64 // when added
}

func (l *segmentList) add(s segment) {
	node := segments.Get().(*segment)
	*node = s
	l.append(segmentList{head: node, tail: node, bytes: s.remaining()})
}

func (l *segmentList) append(other segmentList) {
	switch {
	case other.head == nil:
	case l.head == nil:
		*l = other
	default:
		l.tail.next, l.tail = other.head, other.tail
		l.bytes += other.bytes
	}
}

// settleHead is the one exit for output, sent or not: it frees the writer's first segment.
func (c *Conn) settleHead(written bool) {
	s := c.out.sending.head
	c.out.sending.head = s.next
	if s.next == nil {
		c.out.sending = segmentList{}
	}
	if s.buf != nil {
		buffer.Put(s.buf)
	} else {
		s.next.began = s.began // the same reply goes on there
	}
	c.releaseRegion(s.region)
	c.charge(s.kind, -s.cost)
	for s.receipts != nil {
		r := s.receipts
		s.receipts = r.next // first, as the holder may reuse the receipt
		r.Holder.Settled(written, s.began)
	}
	*s = segment{}
	segments.Put(s)
}

func (c *Conn) releaseRegion(region protocol.FileRegion) {
	if region.Release != nil {
		c.RunHook("a file region's Release", region.Release)
	}
}

// Discard frees a reply that will not be sent.
func (c *Conn) Discard(reply *protocol.Reply) {
	buf, splices, unused := reply.Take()
	if buf != nil {
		buffer.Put(buf)
	}
	for _, s := range splices {
		c.releaseRegion(s.FileRegion)
	}
	for _, region := range unused {
		c.releaseRegion(region)
	}
}

// RunHook calls user code whose panic must be logged and must not spread.
func (c *Conn) RunHook(name string, hook func()) { c.ch.runHook(name, hook) }

func (ch *Channel) runHook(name string, hook func()) {
	defer func() {
		if p := recover(); p != nil {
			ch.Report(HandlerFailed, "hook panicked", slog.String("hook", name), slog.String("cause", fmt.Sprint(p)))
		}
	}()
	hook()
}
