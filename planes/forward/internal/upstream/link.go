package upstream

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/sluice/sluice/internal/fifo"
	"github.com/sluice/sluice/reactor/client"
)

const (
	// stallTimeout is how long a write or a reply may take, beyond any wait that was asked for.
	stallTimeout = 30 * time.Second

	// windowBytes is how far requests without replies may run ahead of the socket.
	windowBytes = 64 << 10

	// exchangeBytes is added to each request's size, so that a bound on bytes bounds their count as well.
	exchangeBytes = 256

	// maxHeldBytes is how much a connection holds back under [client.RawRequest.More].
	maxHeldBytes = 128 << 10

	// linkBytes is about what a link costs by itself.
	linkBytes = 16 << 10
)

var (
	errClosed  = errors.New("the link is closed")
	errStalled = errors.New("the broker has stopped reading or answering")
)

// A Link is a queue in front of one connection to a broker. Its own goroutines dial, write and
// read, so none of its methods waits for the network.
type Link struct {
	dialer   *Dialer
	ctx      context.Context
	cut      context.CancelCauseFunc
	work     chan struct{} // tells the writer to look at unsent and closed
	admitted chan struct{} // tells the reader that the reply it has announced has room

	mu          sync.Mutex
	unsent      fifo.Queue[*Exchange] // the first is being written
	unsentBytes int
	heldBytes   int // what the connection may be holding back to share a write
	unsettled   fifo.Queue[*Exchange]
	watchdog    *time.Timer // times the oldest unsettled exchange, since a broker serves one at a time
	unconfirmed bool        // a request without a reply may not have been read yet
	closed      bool
}

// Open starts to connect to a broker. If the link ends before it is closed, broken is told why.
func (d *Dialer) Open(broker Broker, broken func(error)) *Link {
	l := &Link{dialer: d, work: make(chan struct{}, 1), admitted: make(chan struct{}, 1)}
	l.ctx, l.cut = context.WithCancelCause(d.ctx)
	d.open.Add(1)
	d.links.Go(func() {
		defer d.open.Add(-1)
		l.run(broker)
		if wasClosed := l.failRemaining(); !wasClosed {
			d.broken.Add(1)
			broken(l.failure())
		}
	})
	return l
}

// Send queues req, which has been encoded as body and is not kept. Wake is called when the exchange has
// made [Exchange.Progress], perhaps before Send returns, and must not block. A request without a
// reply is done when there is room for another. The sender bounds the queue by bounding its
// exchanges that are not done.
func (l *Link) Send(req kmsg.Request, body Body, clientID string, wake func()) *Exchange {
	x := newExchange(l, req, body, clientID, wake)
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.ctx.Err() != nil {
		x.freeBody()
		x.finish(l.failure())
		return x
	}
	l.unsent.Push(x)
	l.unsentBytes += x.cost
	l.unsettled.Push(x)
	if l.unsettled.Len() == 1 {
		l.timeOldest()
	}
	if !x.expectsReply {
		l.unconfirmed = true
		if l.unsentBytes <= windowBytes {
			x.finish(nil)
		}
	}
	signal(l.work)
	return x
}

// Close ends the link once all that was sent has been written. After acks=0 writes it also waits
// for the broker to hang up: a reply that met a closed socket would reset the connection, and
// destroy unread writes that their producer counts as delivered.
func (l *Link) Close() {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.closed = true
	// Any more than the window was charged when it was abandoned.
	cost := int64(max(linkBytes, min(l.unsentBytes, windowBytes)+min(l.heldBytes, maxHeldBytes)))
	if l.ctx.Err() != nil || !l.dialer.lingering.TryAcquire(cost) {
		l.cut(errClosed)
		return
	}
	deadline := time.AfterFunc(stallTimeout, func() { l.cut(errClosed) })
	context.AfterFunc(l.ctx, func() {
		deadline.Stop()
		l.dialer.lingering.Release(cost)
	})
	signal(l.work)
}

func signal(ch chan<- struct{}) {
	select {
	case ch <- struct{}{}:
	default:
	}
}

// run returns with the link cut, and its connection closed.
func (l *Link) run(broker Broker) {
	conn, err := l.dialer.dial(l.ctx, broker)
	if err != nil {
		l.cut(err)
		return
	}
	context.AfterFunc(l.ctx, conn.Close)
	l.startWatchdog()
	defer l.watchdog.Stop()

	var writer sync.WaitGroup
	writer.Go(func() { l.writeRequests(conn) })
	l.cut(conn.Watch())
	writer.Wait()
}

func (l *Link) writeRequests(conn *client.Conn) {
	for {
		x, request, closed := l.nextRequest()
		switch {
		case x != nil:
			// The link's end closes the connection, so no request need pay for watching its context.
			if _, err := conn.SendRaw(context.Background(), request); err != nil {
				return // the reader meets the failure too, after the replies that came before it
			}
			l.written(x, request.More)
		case closed:
			l.endOutput(conn)
			return
		default:
			select {
			case <-l.work:
			case <-l.ctx.Done():
				return
			}
		}
	}
}

func (l *Link) nextRequest() (x *Exchange, request client.RawRequest, closed bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.unsent.Len() == 0 {
		return nil, request, l.closed
	}
	x = l.unsent.At(0)
	request = x.request
	request.Body, request.More = x.body.Bytes, l.unsent.Len() > 1
	return x, request, l.closed
}

func (l *Link) written(x *Exchange, perhapsHeld bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.unsent.Pop()
	l.unsentBytes -= x.cost
	l.heldBytes += x.cost
	if !perhapsHeld {
		l.heldBytes = 0
	}
	x.freeBody()
	if !x.expectsReply {
		l.settle(x)
	}
}

func (l *Link) endOutput(conn *client.Conn) {
	l.mu.Lock()
	unconfirmed := l.unconfirmed
	l.mu.Unlock()
	if unconfirmed {
		_ = conn.CloseWrite() // a failure ends the reader too
	} else {
		l.cut(errClosed)
	}
}

func (l *Link) startWatchdog() {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.watchdog = time.AfterFunc(stallTimeout, func() { l.cut(errStalled) })
	l.timeOldest()
}

// settle needs the mutex.
func (l *Link) settle(x *Exchange) {
	x.settled = true
	x.finish(nil)
	if l.unsettled.At(0) != x {
		return
	}
	for l.unsettled.Len() > 0 && l.unsettled.At(0).settled {
		l.unsettled.Pop()
	}
	l.timeOldest()
}

// timeOldest needs the mutex.
func (l *Link) timeOldest() {
	switch {
	case l.watchdog == nil: // dialling has its own limits
	case l.unsettled.Len() == 0:
		l.watchdog.Stop()
	default:
		l.watchdog.Reset(l.unsettled.At(0).patience)
	}
}

func (l *Link) failRemaining() (wasClosed bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for l.unsent.Len() > 0 {
		l.unsent.Pop().freeBody()
	}
	for l.unsettled.Len() > 0 {
		l.unsettled.Pop().finish(l.failure())
	}
	return l.closed
}

func (l *Link) failure() error { return fmt.Errorf("upstream: %w", context.Cause(l.ctx)) }
