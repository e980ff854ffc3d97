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
	s := &sampler[T]{scraped: make(chan struct{}, 1)}
	go func() {
		for ctx.Err() == nil {
			value := take(ctx)
			s.last.Store(&sample[T]{value, time.Now()})
			pause(ctx, minSampleGap, nil)
			pause(ctx, maxSampleGap-minSampleGap, s.scraped)
		}
	}()
	return s
}

func pause(ctx context.Context, d time.Duration, early <-chan struct{}) {
	select {
	case <-ctx.Done():
	case <-early:
	case <-time.After(d):
	}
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
