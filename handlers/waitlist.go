package handlers

import (
	"context"
	"hash/maphash"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/sluice/sluice/internal/clock"
	"github.com/sluice/sluice/requestchannel"
)

// Waitlist parks calls until something that they depend on changes: a Fetch until one of its
// partitions grows, say, or an acks=all Produce until the high watermark moves. Kafka calls it a
// purgatory. K names what can change. The zero value is ready, and safe for concurrent use.
type Waitlist[K comparable] struct {
	shards [64]waitShard[K]
}

type waitShard[K comparable] struct {
	mu      sync.Mutex
	waiters map[K]map[*waiter]struct{}
}

var waitSeed = maphash.MakeSeed()

// waiter is one Await's place on its keys. It has a flag of its own, so that a Notify can never
// wake a later wait of the same call.
type waiter struct {
	pipe     *requestchannel.Conn
	notified atomic.Bool
	leave    func()
}

// Await calls try at once, and again on a worker after each Notify of one of the keys, until it
// reports that the reply is complete. When the timeout or the deadline of ctx passes, or the server
// stops, try is called with last set, and the reply is sent whatever it reports. No change between
// a try and the wait is missed, but try may be called when nothing has changed.
//
// Try may hand the call on to [Go], [Call.Delay] or another Await. That ends this wait, whatever
// try reports.
//
// A handler or a delayed function returns Await's result. The rules of [Call.Delay] apply.
func (w *Waitlist[K]) Await(ctx context.Context, c *Call, keys []K, timeout time.Duration,
	try func(ctx context.Context, last bool) (done bool, err error),
) error {
	now := clock.Now()
	deadline := c.limit(ctx, now.Add(timeout))
	last := deadline <= now
	done, err := try(ctx, last)
	if done || last || err != nil || c.delayed() {
		return err
	}

	self := w.join(c, slices.Clone(keys))
	c.keepValues(ctx)
	var retry func(context.Context, WakeReason) error
	retry = func(ctx context.Context, reason WakeReason) error {
		last := reason != Woken || clock.Now() >= deadline
		done, err := try(ctx, last)
		switch {
		case !done && !last && err == nil && !c.delayed():
			c.delayUntil(deadline, retry)
		case c.delay.waiter == self:
			c.delay.stopWatching()
			c.recharge(&c.delay.watchCost, 0)
		}
		return err
	}
	return retry(ctx, Woken) // for a change made before the watch began
}

func (w *Waitlist[K]) join(c *Call, keys []K) *waiter {
	const keyBytes = 256 // a set of waiters, if the key has no others
	d := c.ensureDelay()
	d.stopWatching()
	self := &waiter{pipe: d.pipe}
	self.leave = func() { w.unwatch(self, keys) }
	w.watch(self, keys)
	d.waiter = self
	c.recharge(&d.watchCost, len(keys)*keyBytes)
	return self
}

// Notify wakes the calls that wait on key. Call it after making the change. It runs none of their
// code and never waits for them.
func (w *Waitlist[K]) Notify(key K) {
	s := w.shard(key)
	s.mu.Lock()
	defer s.mu.Unlock()
	for who := range s.waiters[key] {
		if !who.notified.Load() && !who.notified.Swap(true) {
			who.pipe.WakeWorker()
		}
	}
}

func (w *Waitlist[K]) shard(key K) *waitShard[K] {
	return &w.shards[maphash.Comparable(waitSeed, key)%uint64(len(w.shards))]
}

func (w *Waitlist[K]) watch(who *waiter, keys []K) {
	for _, key := range keys {
		s := w.shard(key)
		s.mu.Lock()
		if s.waiters == nil {
			s.waiters = make(map[K]map[*waiter]struct{})
		}
		if s.waiters[key] == nil {
			s.waiters[key] = make(map[*waiter]struct{})
		}
		s.waiters[key][who] = struct{}{}
		s.mu.Unlock()
	}
}

func (w *Waitlist[K]) unwatch(who *waiter, keys []K) {
	for _, key := range keys {
		s := w.shard(key)
		s.mu.Lock()
		delete(s.waiters[key], who)
		if len(s.waiters[key]) == 0 {
			delete(s.waiters, key)
		}
		s.mu.Unlock()
	}
}
