package load

import (
	"cmp"
	"context"
	"fmt"
	"runtime"
	"time"

	"golang.org/x/sync/errgroup"
)

// Shape is how many connections there are and how many requests each keeps in
// flight.
type Shape struct {
	Connections, Depth int
}

// Fleet is a set of open connections to one server.
type Fleet struct {
	conns []*conn
	depth int
}

// Result is what one run achieved.
type Result struct {
	Requests int64
	Elapsed  time.Duration
	Latency  Latency // of whole rounds
}

// Connect opens the connections and completes one round on each, so that the
// server has accepted them all. The caller must call Close.
func Connect(ctx context.Context, addr string, exchange Exchange, shape Shape) (*Fleet, error) {
	f := &Fleet{conns: make([]*conn, shape.Connections), depth: shape.Depth}
	group, ctx := errgroup.WithContext(ctx)
	// A burst beyond the listen backlog would wait a second for a SYN to be resent.
	group.SetLimit(min(8*runtime.GOMAXPROCS(0), 64))
	for i := range f.conns {
		group.Go(func() (err error) {
			if f.conns[i], err = connect(ctx, addr, exchange, shape.Depth); err != nil {
				return fmt.Errorf("connection %d of %d: %w", i+1, shape.Connections, err)
			}
			return nil
		})
	}
	if err := group.Wait(); err != nil {
		f.Close()
		return nil, err
	}
	return f, nil
}

// Run has every connection send rounds back to back for d, then waits for the
// rounds in flight. The server is therefore idle before and after, and all that
// it consumed in between belongs to the requests counted. After an error the
// fleet is closed.
func (f *Fleet) Run(ctx context.Context, d time.Duration) (Result, error) {
	defer context.AfterFunc(ctx, f.Close)()

	latencies := newRecorder()
	start := time.Now()
	failures := make(chan error, len(f.conns))
	for _, c := range f.conns {
		go func() { failures <- c.repeat(start, d, latencies) }()
	}
	var first error
	for range f.conns {
		if err := <-failures; err != nil && first == nil {
			first = err
			f.Close()
		}
	}
	elapsed := time.Since(start)
	if first != nil {
		return Result{}, cmp.Or(ctx.Err(), first)
	}
	latency, rounds := latencies.summary()
	return Result{Requests: rounds * int64(f.depth), Elapsed: elapsed, Latency: latency}, nil
}

// Close closes every connection. It may be called more than once.
func (f *Fleet) Close() {
	for _, c := range f.conns {
		if c != nil {
			c.Close()
		}
	}
}

// connect returns a connection that has completed one round.
func connect(ctx context.Context, addr string, exchange Exchange, depth int) (*conn, error) {
	c, err := dial(ctx, addr, exchange, depth)
	if err != nil {
		return nil, err
	}
	defer context.AfterFunc(ctx, func() { c.Close() })()
	if err = c.SetDeadline(time.Now().Add(replyTimeout)); err == nil {
		err = c.round()
	}
	if err != nil {
		c.Close()
		return nil, cmp.Or(ctx.Err(), err)
	}
	return c, nil
}

// repeat sends at least one round, and more until d has passed since start.
func (c *conn) repeat(start time.Time, d time.Duration, latencies *recorder) error {
	if err := c.SetDeadline(start.Add(d + replyTimeout)); err != nil {
		return err
	}
	batch := make([]time.Duration, 0, 128)
	// One clock reading ends a round and begins the next.
	for sent := time.Since(start); ; {
		if err := c.round(); err != nil {
			return err
		}
		now := time.Since(start)
		batch, sent = append(batch, now-sent), now
		if now >= d {
			latencies.add(batch...)
			return nil
		}
		if len(batch) == cap(batch) {
			latencies.add(batch...)
			batch = batch[:0]
		}
	}
}
