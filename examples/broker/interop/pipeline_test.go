package interop

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/sluice/sluice/examples/broker/internal/testkit/clustertest"
)

const (
	feedInterval = 5 * time.Millisecond
	pollInterval = 50 * time.Millisecond
	maxBacklog   = 500 // so that a slow machine can catch up
)

// A pipeline is an application that should write exactly one result for each input, whatever is killed.
type pipeline struct {
	t      *testing.T
	addrs  []string
	output string          // the topic of the results
	start  func() *process // starts the application

	app      *process
	observer *kadm.Client
	fed      atomic.Int64 // inputs, which are numbered from 0

	mu      sync.Mutex
	results []*kgo.Record // what a read_committed consumer has seen
}

// run feeds inputs throughout, and kills each server and then the application in the middle of a transaction.
// It returns the number of inputs and all the committed results.
func (p *pipeline) run(feed func(n int64) error, servers ...victim) (inputs int64, results []*kgo.Record) {
	p.observer = admin(p.t, p.addrs...)
	stopWatching := background(p.t, p.watch())
	stopFeeding := background(p.t, func(context.Context) {
		if n := p.fed.Load(); n < int64(len(p.committed()))+maxBacklog {
			assert.NoError(p.t, feed(n))
			p.fed.Add(1)
		}
		time.Sleep(feedInterval)
	})
	p.app = p.start()
	p.catchUp()

	rounds := 1
	if full {
		rounds = 5
	}
	for range rounds {
		for _, server := range servers {
			p.freezeInTransaction()
			server.kill()
			p.signal(syscall.SIGCONT)
			if server.spare {
				p.catchUp()
			}
			server.restart()
			p.catchUp()
		}
		p.freezeInTransaction()
		p.app.kill()
		p.app = p.start()
		p.catchUp()
	}
	stopFeeding()
	p.catchUp()
	p.await(p.checkNothingIsOpen)
	stopWatching()
	seen := len(p.committed())
	require.Equal(p.t, seen, p.count(kgo.ReadCommitted()), "results came after the last that was due")
	p.t.Logf("%d results were committed, of %d written", seen, p.count(kgo.ReadUncommitted()))
	return p.fed.Load(), p.committed()
}

// A victim is a server. If it is spare, the application must carry on without it.
type victim struct {
	kill, restart func()
	spare         bool
}

// eachNode has the coordinators, the controller and every partition's leader die at some time.
func eachNode(cluster *clustertest.Cluster) (victims []victim) {
	for _, n := range cluster.Nodes {
		restart := func() {
			n.Start()
			n.AwaitReady()
			cluster.AwaitInSync("__transaction_state", len(cluster.Nodes))
		}
		victims = append(victims, victim{kill: func() { clustertest.Kill(n) }, restart: restart, spare: true})
	}
	return victims
}

// background repeats a step until the test ends or it is stopped.
func background(t *testing.T, step func(context.Context)) (stop func()) {
	ctx, cancel := context.WithCancel(t.Context())
	var running sync.WaitGroup
	running.Go(func() {
		for ctx.Err() == nil {
			step(ctx)
		}
	})
	t.Cleanup(running.Wait)
	return func() {
		cancel()
		running.Wait()
	}
}

func (p *pipeline) watch() (poll func(context.Context)) {
	consumer := connect(p.t, p.addrs, kgo.ConsumeTopics(p.output), kgo.FetchIsolationLevel(kgo.ReadCommitted()))
	return func(ctx context.Context) {
		fetches := consumer.PollFetches(ctx)
		if err := fetches.Err(); err != nil && ctx.Err() == nil {
			p.t.Errorf("reading the results: %v", err)
		}
		p.mu.Lock()
		defer p.mu.Unlock()
		p.results = append(p.results, fetches.Records()...)
	}
}

func (p *pipeline) committed() []*kgo.Record {
	p.mu.Lock()
	defer p.mu.Unlock()
	return slices.Clip(p.results)
}

// await polls until check returns nil. The application must not give up meanwhile.
func (p *pipeline) await(check func() error) {
	p.t.Helper()
	ctx := patience(p.t)
	for err := check(); err != nil; err = check() {
		select {
		case line, running := <-p.app.lines:
			require.True(p.t, running, "the application ended, and %v", err)
			p.t.Log(line)
		case <-ctx.Done():
			require.NoError(p.t, err)
		case <-time.After(pollInterval):
		}
	}
}

// catchUp waits for as many results as there are inputs now.
func (p *pipeline) catchUp() {
	p.t.Helper()
	want, began := p.fed.Load(), time.Now()
	p.await(func() error {
		if got := int64(len(p.committed())); got < max(want, 1) {
			return fmt.Errorf("there are %d results for %d inputs", got, want)
		}
		return nil
	})
	p.t.Logf("caught up with %d inputs in %v", want, time.Since(began).Round(time.Millisecond))
}

func (p *pipeline) signal(signal syscall.Signal) {
	require.NoError(p.t, p.app.cmd.Process.Signal(signal))
}

// freezeInTransaction stops the application at a moment when it has written results and not committed them.
func (p *pipeline) freezeInTransaction() {
	p.t.Helper()
	p.await(func() error {
		p.signal(syscall.SIGSTOP)
		open, err := p.openTopics(p.output)
		if len(open) > 0 {
			return nil
		}
		p.signal(syscall.SIGCONT)
		return errors.Join(errors.New("no transaction is open"), err)
	})
}

func (p *pipeline) checkNothingIsOpen() error {
	open, err := p.openTopics()
	if len(open) > 0 {
		return fmt.Errorf("transactions are open in %v", open)
	}
	return err
}

// openTopics returns those in which a transaction holds readers back, among the named topics or else all.
func (p *pipeline) openTopics(topics ...string) (open []string, _ error) {
	ends, endsErr := p.observer.ListEndOffsets(p.t.Context(), topics...)
	stable, stableErr := p.observer.ListCommittedOffsets(p.t.Context(), topics...)
	if err := errors.Join(endsErr, stableErr, ends.Error(), stable.Error()); err != nil {
		return nil, err
	}
	ends.Each(func(end kadm.ListedOffset) {
		if stable[end.Topic][end.Partition].Offset < end.Offset {
			open = append(open, end.Topic)
		}
	})
	return open, nil
}

// count reads the results afresh, to the marker that ends each partition.
func (p *pipeline) count(isolation kgo.IsolationLevel) (results int) {
	var ends kadm.ListedOffsets
	p.await(func() (err error) {
		ends, err = p.observer.ListEndOffsets(p.t.Context(), p.output)
		return errors.Join(err, ends.Error())
	})
	consumer := connect(p.t, p.addrs,
		kgo.ConsumeTopics(p.output), kgo.FetchIsolationLevel(isolation), kgo.KeepControlRecords())
	for unread, ctx := ends[p.output], patience(p.t); len(unread) > 0; {
		fetches := consumer.PollFetches(ctx)
		require.NoError(p.t, fetches.Err())
		for r := range fetches.RecordsAll() {
			if !r.Attrs.IsControl() {
				results++
			}
			if r.Offset+1 >= unread[r.Partition].Offset {
				delete(unread, r.Partition)
			}
		}
	}
	return results
}
