package drive

import (
	"context"
	"fmt"
	"math"
	"runtime"
	"sync"
	"time"

	"github.com/HdrHistogram/hdrhistogram-go"

	"github.com/sluice/sluice/bench/internal/usage"
)

// Counts is what became of a step's requests.
type Counts struct {
	Requests  int64 `json:"requests"` // answered rightly or, with acks=0, stored
	Errors    int64 `json:"errors"`
	Unsent    int64 `json:"unsent"` // due, but still held back at the end
	Throttled int64 `json:"throttled"`
	Records   int64 `json:"records"`
	Bytes     int64 `json:"bytes"` // of the records' values

	Redirected     int64 `json:"redirected,omitempty"`     // refusals after which a request went to look for its leader
	Unacknowledged int64 `json:"unacknowledged,omitempty"` // sent with acks=0, whether stored or not
}

// Latency is some percentiles, in nanoseconds.
type Latency struct {
	P50  time.Duration `json:"p50"`
	P90  time.Duration `json:"p90"`
	P99  time.Duration `json:"p99"`
	P999 time.Duration `json:"p99.9"`
	Max  time.Duration `json:"max"`
}

// Percentile is a point on a step's latency curve.
type Percentile struct {
	Percent float64       `json:"percent"`
	Latency time.Duration `json:"latency_ns"`
}

// Moment is a short stretch of a step.
type Moment struct {
	At     time.Duration `json:"at_ns"` // its end, from the step's start
	Rate   float64       `json:"requests_per_second"`
	P50    time.Duration `json:"p50_ns"`
	P99    time.Duration `json:"p99_ns"`
	Errors int64         `json:"errors"` // so far
}

// Step is what happened at one rate.
type Step struct {
	TargetRate float64       `json:"target_rate"` // 0 is closed-loop
	Rate       float64       `json:"requests_per_second"`
	Elapsed    time.Duration `json:"elapsed_ns"`
	Counts
	ErrorsByCause map[string]int64 `json:"errors_by_cause,omitempty"`
	Latency       Latency          `json:"latency_ns"`
	SendLag       Latency          `json:"send_lag_ns,omitzero"`    // how late the generator itself was
	NetLatency    Latency          `json:"net_latency_ns,omitzero"` // with each request's own lag taken off
	GeneratorCPUs float64          `json:"generator_cpus"`
	Warnings      []string         `json:"warnings,omitempty"`
	Curve         []Percentile     `json:"curve"`
	Timeline      []Moment         `json:"timeline"`
}

// PerSecond turns one of the step's counts into a rate.
func (s Step) PerSecond(count int64) float64 { return float64(count) / s.Elapsed.Seconds() }

// Run sends rate requests a second for d, or as many as are answered if rate is 0, and waits for
// the replies. If ctx ends, the step holds what was measured until then. Watch may be nil.
func (t *Test) Run(ctx context.Context, rate float64, d time.Duration, watch func(Moment)) (Step, error) {
	cpuBefore, err := usage.CPU()
	if err != nil {
		return Step{}, err
	}
	tally := newTally()
	plan := schedule{start: now(), rate: rate, lanes: len(t.lanes)}
	plan.end = plan.start + d
	timeline := make(chan []Moment, 1)
	watching, stopWatching := context.WithCancel(ctx)
	go func() { timeline <- tally.watch(watching, plan, watch) }()
	t.play(ctx, plan, tally)
	stopWatching()

	step := Step{TargetRate: rate, Timeline: <-timeline}
	step.Elapsed = max(d, tally.lastReply-plan.start)
	if ctx.Err() != nil {
		step.Elapsed = now() - plan.start
	}
	step.Counts, step.ErrorsByCause = tally.counts, tally.errors
	step.Rate = step.PerSecond(step.Requests)
	step.Latency, step.SendLag, step.Curve = summarise(tally.latency), summarise(tally.lag), curve(tally.latency)
	if plan.paced() && len(t.consumers) == 0 { // a consumer does not know how late a batch was sent
		step.NetLatency = summarise(tally.net)
	}
	cpuAfter, err := usage.CPU()
	step.GeneratorCPUs = float64(cpuAfter-cpuBefore) / float64(step.Elapsed)
	step.Warnings = step.warnings(min(runtime.GOMAXPROCS(0), len(t.lanes)+len(t.consumers)), t.sharesCPUs())
	return step, err
}

func (t *Test) play(ctx context.Context, plan schedule, tally *tally) {
	deadline := epoch.Add(plan.end + t.opts.Timeout)
	producing, finish := context.WithCancel(ctx)
	var lanes, others sync.WaitGroup
	for _, c := range t.consumers {
		others.Go(func() { c.run(ctx, producing, &notebook{tally: tally}, deadline) })
	}
	for i, l := range t.lanes {
		lanes.Go(func() {
			c, notes := &cursor{schedule: plan, next: int64(i)}, &notebook{tally: tally}
			l.run(ctx, c, notes, deadline)
			notes.flush()
			if ctx.Err() == nil {
				c.abandon(now(), tally)
			}
		})
	}
	if plan.paced() {
		others.Go(func() { plan.pace(producing, t.lanes) })
	}
	lanes.Wait()
	if t.opts.unacknowledged() {
		t.audit(ctx, tally)
	}
	finish()
	others.Wait()
}

// watch takes a moment every quarter of a second, or 400 in a long step, until ctx ends.
func (t *tally) watch(ctx context.Context, plan schedule, report func(Moment)) []Moment {
	ticker := time.NewTicker(max(250*time.Millisecond, (plan.end-plan.start)/400))
	defer ticker.Stop()
	timeline := []Moment{}
	for last := plan.start; ; {
		select {
		case <-ctx.Done():
			return timeline
		case <-ticker.C:
		}
		t.mu.Lock()
		at, latency := now(), summarise(t.recent)
		m := Moment{
			At: at - plan.start, Rate: float64(t.recent.TotalCount()) / (at - last).Seconds(),
			P50: latency.P50, P99: latency.P99, Errors: t.counts.Errors,
		}
		t.recent.Reset()
		t.mu.Unlock()
		if last, timeline = at, append(timeline, m); report != nil {
			report(m)
		}
	}
}

func summarise(h *hdrhistogram.Histogram) Latency {
	if h.TotalCount() == 0 {
		return Latency{}
	}
	at := func(percent float64) time.Duration { return time.Duration(h.ValueAtPercentile(percent)) }
	return Latency{P50: at(50), P90: at(90), P99: at(99), P999: at(99.9), Max: at(100)}
}

// curve has ten points for each further nine, as far as there are samples to support them.
func curve(h *hdrhistogram.Histogram) []Percentile {
	points := []Percentile{}
	for tenths := 1.0; math.Pow(10, tenths/10) <= float64(h.TotalCount()); tenths++ {
		percent := 100 * (1 - math.Pow(10, -tenths/10))
		points = append(points, Percentile{percent, time.Duration(h.ValueAtPercentile(percent))})
	}
	return points
}

// warnings says when the figures describe something other than the server. The generator can keep
// up to usable CPUs busy.
func (s Step) warnings(usable int, sharesCPUs bool) (warnings []string) {
	saturated := s.TargetRate == 0 || s.Rate < 0.98*s.TargetRate
	switch {
	case s.GeneratorCPUs >= 0.85*float64(usable):
		warnings = append(warnings, fmt.Sprintf(
			"the generator is the bottleneck: it kept %.1f of its %d usable CPUs busy", s.GeneratorCPUs, usable))
	case sharesCPUs && saturated && s.GeneratorCPUs >= 0.35*float64(runtime.NumCPU()):
		warnings = append(warnings, fmt.Sprintf(
			"the generator took %.1f of the %d CPUs that it shares with the server", s.GeneratorCPUs, runtime.NumCPU()))
	}
	if s.SendLag.P99 > 500*time.Microsecond && s.SendLag.P99 > s.Latency.P99/2 {
		warnings = append(warnings, fmt.Sprintf(
			"the generator sent late, by %v at p99, which is over half of the latency shown", s.SendLag.P99.Round(time.Microsecond)))
	}
	if s.Throttled > 0 {
		warnings = append(warnings, fmt.Sprintf("a quota throttled %d replies", s.Throttled))
	}
	return warnings
}
