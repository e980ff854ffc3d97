package handlers

import (
	"context"
	"hash/maphash"
	"slices"
	"sync"
	"time"

	"github.com/sluice/sluice/internal/clock"
)

// Waitlist parks calls until something that they depend on changes: a Fetch until one of its
// partitions grows, say, or an acks=all Produce until the high watermark moves. Kafka calls it a
// purgatory. K names what can change. The zero value is ready, and safe for concurrent use.
type Waitlist[K comparable] struct {
	shards [64]waitShard[K]
}

type waitShard[K comparable] struct {
	mu      sync.Mutex
	waiters map[K]map[*delay]struct{}
}

var waitSeed = maphash.MakeSeed()

// Await calls try at once, and again on a worker after each Notify of one of the keys, until it
// reports that the reply is complete. When the timeout passes or the server stops, try is called
// with last set, and the reply is sent whatever it reports. No change between a try and the wait
// is missed, but try may be called when nothing has changed.
//
// A handler returns Await's result. It is built on [Call.Delay], whose rules apply.
func (w *Waitlist[K]) Await(ctx context.Context, c *Call, keys []K, timeout time.Duration,
	try func(ctx context.Context, last bool) (done bool, err error),
) error {
	deadline := clock.Now().Add(timeout)
	if done, err := try(ctx, timeout <= 0); done || err != nil || timeout <= 0 {
		return err
	}

	d, keys := c.ensureDelay(), slices.Clone(keys)
	d.stopWatching()
	w.watch(d, keys)
	d.unwatch = func() { w.unwatch(d, keys) }
	const keyBytes = 256 // a set of waiters, if the key has no others
	c.recharge(&d.watchCost, len(keys)*keyBytes)

	var retry func(context.Context, WakeReason) error
	retry = func(ctx context.Context, reason WakeReason) error {
		last := reason != Woken || clock.Now() >= deadline
		done, err := try(ctx, last)
		if !done && !last && err == nil {
			c.delayUntil(deadline, retry)
		}
		return err
	}
	return retry(ctx, Woken) // for a change made before the watch began
}

// Notify wakes the calls that wait on key. Call it after making the change. It runs none of their
// code and never waits for them.
func (w *Waitlist[K]) Notify(key K) {
	s := w.shard(key)
	s.mu.Lock()
	defer s.mu.Unlock()
	for d := range s.waiters[key] {
		d.wake()
	}
}

func (w *Waitlist[K]) shard(key K) *waitShard[K] {
	return &w.shards[maphash.Comparable(waitSeed, key)%uint64(len(w.shards))]
}

func (w *Waitlist[K]) watch(d *delay, keys []K) {
	for _, key := range keys {
		s := w.shard(key)
		s.mu.Lock()
		if s.waiters == nil {
			s.waiters = make(map[K]map[*delay]struct{})
		}
		if s.waiters[key] == nil {
			s.waiters[key] = make(map[*delay]struct{})
		}
		s.waiters[key][d] = struct{}{}
		s.mu.Unlock()
	}
}

func (w *Waitlist[K]) unwatch(d *delay, keys []K) {
	for _, key := range keys {
		s := w.shard(key)
		s.mu.Lock()
		if delete(s.waiters[key], d); len(s.waiters[key]) == 0 {
			delete(s.waiters, key)
		}
		s.mu.Unlock()
	}
}
