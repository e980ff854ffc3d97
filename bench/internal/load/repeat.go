package load

import (
	"context"
	"time"
)

// Repeat does one thing at a time, at least once, until d has passed or it has been done most
// times. Each step returns the part of its time that counts as latency.
func Repeat(ctx context.Context, d time.Duration, most int, step func(context.Context) (time.Duration, error)) (Result, error) {
	ctx, cancel := context.WithTimeout(ctx, d+replyTimeout)
	defer cancel()
	latencies := newRecorder()
	start := time.Now()
	for done := 0; done == 0 || done < most && time.Since(start) < d; done++ {
		took, err := step(ctx)
		if err != nil {
			return Result{}, err
		}
		latencies.add(took)
	}
	elapsed := time.Since(start)
	latency, steps := latencies.summary()
	return Result{Requests: steps, Elapsed: elapsed, Latency: latency}, nil
}
