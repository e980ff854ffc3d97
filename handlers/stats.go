package handlers

import (
	"maps"
	"math"
	"math/bits"
	"reflect"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"
)

// APIStats adds up the outcomes of one route's calls. Whatever clients send, its maps stay small.
type APIStats struct {
	// Results counts the calls by how they ended.
	Results map[Result]int64

	// Versions counts them by version, with any outside 0 to 31 under -1.
	Versions map[int16]int64

	// Errors counts typed replies by [Outcome.ErrorCode], leaving out 0, with any outside -1 to 255 under -1.
	Errors map[int16]int64

	// RequestBytes and ReplyBytes are the sums of the frames' sizes.
	RequestBytes, ReplyBytes int64

	// The time spent in each stage, as in [Outcome].
	Queue, Local, Delayed, ResponseQueue, Send, Throttle, Total time.Duration

	// Latency counts the calls by Total, in rising order. The last bucket has no upper bound.
	Latency []Bucket
}

// Bucket is the number of calls that took at most UpTo, and longer than the bucket before allows.
type Bucket struct {
	UpTo  time.Duration
	Count int64
}

const (
	countedVersions = 32
	firstBucket     = 16 * time.Microsecond // and doubling from there to about a minute
	latencyBuckets  = 24
)

// routeStats is APIStats in a form that is quick to add to.
type routeStats struct {
	mu       sync.Mutex
	sums     APIStats
	results  [Abandoned + 1]int64
	versions [1 + countedVersions]int64
	latency  [latencyBuckets]int64
}

func (s *routeStats) add(o *Outcome) {
	version := int(o.Version)
	if version < 0 || version >= countedVersions {
		version = -1
	}
	bucket := min(bits.Len64(uint64(max(o.Total-1, 0)/firstBucket)), latencyBuckets-1)
	s.mu.Lock()
	defer s.mu.Unlock()
	s.results[o.Result]++
	s.versions[version+1]++
	s.latency[bucket]++
	if code := o.ErrorCode; code != 0 {
		if code < -1 || code > 255 {
			code = -1
		}
		if s.sums.Errors == nil {
			s.sums.Errors = make(map[int16]int64)
		}
		s.sums.Errors[code]++
	}
	s.sums.RequestBytes += int64(o.RequestBytes)
	s.sums.ReplyBytes += int64(o.ReplyBytes)
	s.sums.Queue += o.Queue
	s.sums.Local += o.Local
	s.sums.Delayed += o.Delayed
	s.sums.ResponseQueue += o.ResponseQueue
	s.sums.Send += o.Send
	s.sums.Throttle += o.Throttle
	s.sums.Total += o.Total
}

// snapshot returns false if the route has had no call.
func (s *routeStats) snapshot() (APIStats, bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	stats := s.sums
	stats.Errors, stats.Results, stats.Versions = maps.Clone(stats.Errors), make(map[Result]int64), make(map[int16]int64)
	for result, count := range s.results {
		stats.Results[Result(result)] = count
	}
	for i, count := range s.versions {
		if count > 0 {
			stats.Versions[int16(i-1)] = count
		}
	}
	for i, count := range s.latency {
		stats.Latency = append(stats.Latency, Bucket{UpTo: firstBucket << i, Count: count})
	}
	stats.Latency[latencyBuckets-1].UpTo = math.MaxInt64
	return stats, len(stats.Versions) > 0
}

// errorFinder returns the first error code that is set in a struct or in the lists within it.
type errorFinder func(reflect.Value) int16

// newErrorFinder works out once where a response type keeps its codes. It returns nil if it has none.
func newErrorFinder(t reflect.Type) errorFinder {
	var finders []errorFinder
	for i := range t.NumField() {
		switch field := t.Field(i); {
		case field.Name == "ErrorCode" && field.Type.Kind() == reflect.Int16:
			finders = append(finders, func(v reflect.Value) int16 { return int16(v.Field(i).Int()) })
		case field.Type.Kind() == reflect.Slice && field.Type.Elem().Kind() == reflect.Struct:
			if inner := newErrorFinder(field.Type.Elem()); inner != nil {
				finders = append(finders, func(v reflect.Value) (code int16) {
					for list, j := v.Field(i), 0; j < list.Len() && code == 0; j++ {
						code = inner(list.Index(j))
					}
					return code
				})
			}
		}
	}
	if len(finders) == 0 {
		return nil
	}
	return func(v reflect.Value) (code int16) {
		for i := 0; i < len(finders) && code == 0; i++ {
			code = finders[i](v)
		}
		return code
	}
}

func (r *route) errorCode(resp kmsg.Response) int16 {
	if resp == nil || r.findError == nil {
		return 0
	}
	return r.findError(reflect.ValueOf(resp).Elem())
}
