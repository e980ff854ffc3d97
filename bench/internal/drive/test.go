package drive

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"

	"github.com/twmb/franz-go/pkg/kmsg"
	"golang.org/x/sync/errgroup"

	"github.com/sluice/sluice/bench/internal/records"
	"github.com/sluice/sluice/bench/internal/target"
)

// Test is a workload that is connected and ready to run.
type Test struct {
	server target.Target
	opts   Options

	small     *small
	lanes     []lane
	consumers []*consumer
	idle      []*link

	topic                        *topic // nil if the workload needs none
	batch                        records.Batch
	produceVersion, fetchVersion int16
}

// Open makes the connections, and a topic if the workload needs one. The caller must call Close.
func Open(ctx context.Context, server target.Target, opts Options) (*Test, error) {
	if err := opts.Check(); err != nil {
		return nil, err
	}
	t := &Test{server: server, opts: opts}
	if err := t.open(ctx); err != nil {
		return nil, errors.Join(err, t.Close())
	}
	return t, nil
}

func (t *Test) open(ctx context.Context) error {
	first, cancel := context.WithTimeout(ctx, t.opts.Timeout)
	defer cancel()
	versions, err := t.server.Versions(first)
	if err != nil {
		return fmt.Errorf("cannot talk to %s (check the address, and whether it needs --tls): %w", t.server.Addr, err)
	}
	if t.small, err = newSmall(first, t.server, versions, t.opts.Request); err != nil {
		return err
	}
	if t.opts.Workload.usesTopic() {
		if err := t.openTopic(ctx, versions); err != nil {
			return err
		}
	}
	if err := t.openIdle(ctx); err != nil {
		return err
	}
	return t.openLanes(ctx)
}

func (t *Test) openTopic(ctx context.Context, versions target.Versions) (err error) {
	// Later versions name topics by id, and change nothing else that matters here.
	var produceErr, fetchErr error
	t.produceVersion, produceErr = versions.Highest(kmsg.Produce, target.Range{Min: 3, Max: 12})
	t.fetchVersion, fetchErr = versions.Highest(kmsg.Fetch, target.Range{Min: 4, Max: 12})
	if t.opts.Workload == Produce {
		fetchErr = nil
	}
	if err := cmp.Or(produceErr, fetchErr); err != nil {
		return err
	}
	if t.topic, err = newTopic(t.server); err != nil {
		return err
	}
	t.batch = newBatch(t.opts)
	if err := t.topic.create(ctx, t.opts); err != nil || t.opts.Workload != Fetch {
		return err
	}
	return t.fill(ctx)
}

func (t *Test) openIdle(ctx context.Context) error {
	t.idle = make([]*link, t.opts.idleConnections())
	return forEach(ctx, len(t.idle), func(ctx context.Context, i int) (err error) {
		ctx, cancel := context.WithTimeout(ctx, t.opts.Timeout)
		defer cancel()
		if t.idle[i], err = t.small.greet(ctx, t.server); err != nil {
			return fmt.Errorf("idle connection %d of %d: %w", i+1, len(t.idle), err)
		}
		return nil
	})
}

func (t *Test) openLanes(ctx context.Context) error {
	var connects []func(context.Context) error
	for i := range t.opts.Connections {
		p := &pipeline{server: t.server, seat: seat{hand: hand{leader: t.server.Addr}, topic: t.topic, index: i}, script: t.small, window: t.opts.InFlight}
		p.seat.retake()
		switch t.opts.Workload {
		case Churn:
			t.lanes = append(t.lanes, &churner{server: t.server, script: t.small, due: make(chan struct{}, 1)})
			continue
		case Produce, EndToEnd:
			p.script, p.silent = t.newProducer(), t.opts.Workload == EndToEnd
			if t.opts.unacknowledged() {
				p.fence = t.small
			}
		case Fetch:
			p.script = t.newFetcher()
		}
		t.lanes, connects = append(t.lanes, p), append(connects, p.connect)
	}
	if t.opts.Workload == EndToEnd {
		for _, p := range t.topic.partitions {
			c := &consumer{reader: t.newReader(t.opts.FetchBytes), server: t.server, topic: t.topic, at: ticket{partition: p}, carried: t.batchOutcome()}
			t.consumers, connects = append(t.consumers, c), append(connects, c.connect)
		}
	}
	return forEach(ctx, len(connects), func(ctx context.Context, i int) error {
		if err := connects[i](ctx); err != nil {
			return fmt.Errorf("connection %d of %d: %w", i+1, len(connects), err)
		}
		return nil
	})
}

func (t *Test) batchOutcome() outcome {
	return outcome{records: int64(t.opts.BatchRecords), bytes: int64(t.opts.BatchRecords * t.opts.RecordBytes)}
}

// CheckIdle makes a request on every idle connection, and counts the failures by cause.
func (t *Test) CheckIdle(ctx context.Context) map[string]int64 {
	ctx, cancel := context.WithTimeout(ctx, t.opts.Timeout)
	defer cancel()
	failures := newTally()
	_ = forEach(context.WithoutCancel(ctx), len(t.idle), func(_ context.Context, i int) error {
		if err := t.small.ask(ctx, t.idle[i]); err != nil {
			failures.addError(err, 1)
		}
		return nil
	})
	return failures.errors
}

// Close closes the connections and deletes the topic, even after an interrupt.
func (t *Test) Close() error {
	for _, l := range t.lanes {
		l.close()
	}
	for _, c := range t.consumers {
		c.close()
	}
	for _, l := range t.idle {
		if l != nil {
			l.Close()
		}
	}
	if t.topic == nil {
		return nil
	}
	ctx, cancel := context.WithTimeout(context.Background(), t.opts.Timeout)
	defer cancel()
	return t.topic.remove(ctx)
}

// forEach does n jobs, a few at a time: a burst beyond a listen backlog would wait a second for a
// SYN to be resent. It stops at the first error.
func forEach(parent context.Context, n int, job func(ctx context.Context, i int) error) error {
	group, ctx := errgroup.WithContext(parent)
	group.SetLimit(16)
	for i := 0; i < n && ctx.Err() == nil; i++ {
		group.Go(func() error { return job(ctx, i) })
	}
	return cmp.Or(group.Wait(), parent.Err())
}

// sharesCPUs reports whether the server is plainly on this machine.
func (t *Test) sharesCPUs() bool {
	host, _, _ := net.SplitHostPort(t.server.Addr)
	return host == "localhost" || net.ParseIP(host).IsLoopback()
}
