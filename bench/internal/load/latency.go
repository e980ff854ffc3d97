package load

import (
	"sync"
	"time"

	"github.com/HdrHistogram/hdrhistogram-go"
)

// Latency is the percentiles of a run's round trips.
type Latency struct {
	P50, P99, P999 time.Duration
}

// recorder is a histogram that many connections add to in batches. One
// histogram each would not fit in the CPU's caches.
type recorder struct {
	mu        sync.Mutex
	histogram *hdrhistogram.Histogram
}

func newRecorder() *recorder {
	const significantDigits = 3
	return &recorder{histogram: hdrhistogram.New(1, int64(time.Hour), significantDigits)}
}

func (r *recorder) add(samples ...time.Duration) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, sample := range samples {
		// Only a value out of range is refused, and min rules that out.
		_ = r.histogram.RecordValue(min(int64(sample), r.histogram.HighestTrackableValue()))
	}
}

// summary returns the percentiles and the number of samples.
func (r *recorder) summary() (Latency, int64) {
	r.mu.Lock()
	defer r.mu.Unlock()
	at := func(percentile float64) time.Duration {
		return time.Duration(r.histogram.ValueAtPercentile(percentile))
	}
	return Latency{P50: at(50), P99: at(99), P999: at(99.9)}, r.histogram.TotalCount()
}
