package vitals

import (
	"context"
	"sync/atomic"
	"time"
)

const (
	// A sample is taken after each scrape, but no more often than minSampleGap, and at least every maxSampleGap.
	minSampleGap, maxSampleGap = 500 * time.Millisecond, 5 * time.Second

	// maxSampleAge is how long a sample stands when the next has hung.
	maxSampleAge = 30 * time.Second

	// unwatchedAfter is twice the longest interval at which Prometheus can usefully scrape.
	unwatchedAfter = 10 * time.Minute

	never = 10 * 365 * 24 * time.Hour
)

// A sampler keeps the latest result of work that a scrape must not wait for.
type sampler[T any] struct {
	last    atomic.Pointer[sample[T]]
	scraped chan struct{}
}

type sample[T any] struct {
	value T
	at    time.Time
}

// startSampler calls take, on one goroutine, until ctx ends. Nothing waits for that, as take may never return.
func startSampler[T any](ctx context.Context, take func(context.Context) T) *sampler[T] {
	return startRestingSampler(ctx, never, take)
}

// startRestingSampler is for costly work, which it stops once there has been no scrape for a while.
// The scrape that wakes it finds no sample.
func startRestingSampler[T any](ctx context.Context, after time.Duration, take func(context.Context) T) *sampler[T] {
	s := &sampler[T]{scraped: make(chan struct{}, 1)}
	go func() {
		for lastScrape := time.Now(); ctx.Err() == nil; {
			value := take(ctx)
			s.last.Store(&sample[T]{value, time.Now()})
			pause(ctx, minSampleGap, nil)
			gap := maxSampleGap - minSampleGap
			if time.Since(lastScrape) >= after {
				gap = never
			}
			if pause(ctx, gap, s.scraped) {
				lastScrape = time.Now()
			}
		}
	}()
	return s
}

func pause(ctx context.Context, d time.Duration, early <-chan struct{}) (endedEarly bool) {
	select {
	case <-early:
		return true
	case <-ctx.Done():
	case <-time.After(d):
	}
	return false
}

// latest returns the zero value if there is no recent sample.
func (s *sampler[T]) latest() (value T) {
	select {
	case s.scraped <- struct{}{}:
	default:
	}
	if last := s.last.Load(); last != nil && time.Since(last.at) <= maxSampleAge {
		return last.value
	}
	return value
}
