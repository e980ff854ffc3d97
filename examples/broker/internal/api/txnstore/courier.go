package txnstore

import (
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	rules "github.com/sluice/sluice/handlers/logs/recordapi"
	"github.com/sluice/sluice/reactor/client"
)

const (
	// maxSenders is how many requests may be on their way to one broker. Each has a connection to itself, since
	// replies keep their order, and one that waits for a slow partition would hold up all that followed it.
	maxSenders = 8

	// maxBatch is the most errands that share a request.
	maxBatch = 256

	// requestTimeout covers dialling too. It is longer than a coordinator waits for its journal.
	requestTimeout = 8 * time.Second
)

var errMismatch = errors.New("the reply does not match the request")

// A courier takes errands of one kind to other brokers. All that has gathered for a broker goes in one request.
type courier[T any] struct {
	dial func(ctx context.Context, addr string) (*client.Conn, error)
	// send returns a code for each partition of each errand, in order.
	send func(context.Context, *client.Conn, []T) ([]int16, error)

	ctx     context.Context // ends at close
	cancel  context.CancelFunc
	running sync.WaitGroup

	mu    sync.Mutex
	lanes map[int32]*lane[T]
}

// A lane is the traffic to one broker. Its fields are guarded by the courier's mu.
type lane[T any] struct {
	addr    string
	queue   []*errand[T] // each has a goroutine that waits for it, which bounds them
	senders int
	idle    []*client.Conn
}

type errand[T any] struct {
	body       T
	partitions int
	codes      chan []int16 // is closed if the broker cannot be reached
}

func newCourier[T any](dial func(context.Context, string) (*client.Conn, error),
	send func(context.Context, *client.Conn, []T) ([]int16, error),
) *courier[T] {
	c := &courier[T]{dial: dial, send: send, lanes: map[int32]*lane[T]{}}
	c.ctx, c.cancel = context.WithCancel(context.Background())
	return c
}

// deliver returns the broker's code for each of an errand's partitions, or false if it gave no answer.
func (c *courier[T]) deliver(ctx context.Context, to peer, body T, partitions int) (codes []int16, ok bool) {
	e := &errand[T]{body: body, partitions: partitions, codes: make(chan []int16, 1)}
	l := c.enqueue(to, e)
	if l == nil {
		return nil, false
	}
	select {
	case codes, ok = <-e.codes:
	case <-ctx.Done():
		c.mu.Lock()
		defer c.mu.Unlock()
		l.queue = slices.DeleteFunc(l.queue, func(other *errand[T]) bool { return other == e })
	}
	return codes, ok
}

func (c *courier[T]) enqueue(to peer, e *errand[T]) *lane[T] {
	c.mu.Lock()
	defer c.mu.Unlock()
	if to.addr == "" || c.ctx.Err() != nil {
		return nil
	}
	l := c.lanes[to.id]
	if l == nil {
		l = &lane[T]{}
		c.lanes[to.id] = l
	}
	if l.addr != to.addr {
		l.addr = to.addr
		l.hangUp()
	}
	l.queue = append(l.queue, e)
	if l.senders < maxSenders {
		l.senders++
		c.running.Go(func() { c.drain(l) })
	}
	return l
}

// drain sends batches until the queue is empty.
func (c *courier[T]) drain(l *lane[T]) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for len(l.queue) > 0 {
		batch, addr := l.takeBatch(), l.addr
		var conn *client.Conn
		if last := len(l.idle) - 1; last >= 0 {
			conn, l.idle = l.idle[last], l.idle[:last]
		}
		c.mu.Unlock()
		conn = c.carry(conn, addr, batch)
		c.mu.Lock()
		if conn != nil {
			l.idle = append(l.idle, conn)
		}
		if l.addr != addr {
			l.hangUp()
		}
	}
	l.senders--
}

func (l *lane[T]) takeBatch() []*errand[T] {
	count, partitions := 1, l.queue[0].partitions
	for ; count < min(len(l.queue), maxBatch) && partitions+l.queue[count].partitions <= rules.MaxEntries; count++ {
		partitions += l.queue[count].partitions
	}
	batch := slices.Clone(l.queue[:count])
	l.queue = slices.Delete(l.queue, 0, count)
	return batch
}

func (l *lane[T]) hangUp() {
	for _, conn := range l.idle {
		conn.Close()
	}
	l.idle = nil
}

// carry answers a batch, and returns a connection that can be used again, if there is one. The one that it is given may
// be nil, or may have been closed while idle. Every errand is safe to repeat.
func (c *courier[T]) carry(conn *client.Conn, addr string, batch []*errand[T]) *client.Conn {
	ctx, cancel := context.WithTimeout(c.ctx, requestTimeout)
	defer cancel()
	if conn != nil && c.exchange(ctx, conn, batch) == nil {
		return conn
	}
	if conn, err := c.dial(ctx, addr); err == nil && c.exchange(ctx, conn, batch) == nil {
		return conn
	}
	for _, e := range batch {
		close(e.codes)
	}
	return nil
}

// exchange closes the connection if it fails.
func (c *courier[T]) exchange(ctx context.Context, conn *client.Conn, batch []*errand[T]) error {
	bodies, partitions := make([]T, len(batch)), 0
	for i, e := range batch {
		bodies[i], partitions = e.body, partitions+e.partitions
	}
	codes, err := c.send(ctx, conn, bodies)
	if err == nil && len(codes) != partitions {
		err = errMismatch
	}
	if err != nil {
		conn.Close()
		return err
	}
	for _, e := range batch {
		e.codes <- codes[:e.partitions]
		codes = codes[e.partitions:]
	}
	return nil
}

func (c *courier[T]) close() {
	c.mu.Lock()
	c.cancel()
	c.mu.Unlock()
	c.running.Wait()
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, l := range c.lanes {
		l.hangUp()
	}
}
