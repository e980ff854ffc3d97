package drive

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"time"

	"github.com/sluice/sluice/bench/internal/report"
	"github.com/sluice/sluice/bench/internal/target"
)

const maxSweepSteps = 50

// Pacing says how fast and how long to run. Embed it in a kong command with `embed:""`.
type Pacing struct {
	Rate     float64       `short:"r" placeholder:"N" help:"Requests a second over all connections (default: closed-loop, as many as are answered)." json:"rate"`
	Duration time.Duration `short:"d" default:"10s" help:"Measured time, or that of each step of a sweep." json:"duration_ns"`
	WarmUp   time.Duration `default:"2s" help:"Unmeasured time before it." json:"warm_up_ns"`
	Sweep    bool          `help:"Raise the rate until latency breaks, in steps of --rate or else of a tenth of the closed-loop rate." json:"sweep"`
	MaxP99   time.Duration `name:"max-p99" default:"100ms" help:"The p99 beyond which a sweep's step counts as broken." json:"max_p99_ns"`
}

// Check names the first flag that is out of range.
func (p Pacing) Check() error {
	if p.Rate != 0 && !(p.Rate >= 0.01 && p.Rate <= 1e8) {
		return fmt.Errorf("--rate must be from 0.01 to 100,000,000, not %v", p.Rate)
	}
	return cmp.Or(
		within("--duration", p.Duration, time.Millisecond, 24*time.Hour),
		within("--warm-up", p.WarmUp, 0, time.Hour),
		within("--max-p99", p.MaxP99, time.Microsecond, time.Hour),
	)
}

// Result is a whole load test.
type Result struct {
	Server      string           `json:"server"`
	Started     time.Time        `json:"started"`
	Generator   report.Machine   `json:"generator"`
	Options     Options          `json:"options"`
	Pacing      Pacing           `json:"pacing"`
	Steps       []Step           `json:"steps"`
	Limit       *Limit           `json:"limit,omitempty"` // what a sweep found
	IdleErrors  map[string]int64 `json:"idle_errors_by_cause,omitempty"`
	Interrupted bool             `json:"interrupted,omitempty"`
}

// Limit is where latency broke. Either rate is 0 if there was no such step.
type Limit struct {
	Held   float64 `json:"held_rate"`
	Broke  float64 `json:"broken_rate"`
	Reason string  `json:"reason,omitempty"`
}

// Errors counts the failed requests.
func (r Result) Errors() (count int64) {
	for _, s := range r.Steps {
		count += s.Errors
	}
	for _, n := range r.IdleErrors {
		count += n
	}
	return count
}

// Progress is told when a stage of length d begins, and returns what watches its moments.
type Progress func(stage string, d time.Duration) func(Moment)

// Run carries out a load test. If it has any steps they are valid, whatever the error.
func Run(ctx context.Context, server target.Target, opts Options, pacing Pacing, progress Progress) (r Result, err error) {
	if err := pacing.Check(); err != nil {
		return r, err
	}
	r = Result{Server: server.Addr, Started: time.Now().Truncate(time.Second), Generator: report.ThisMachine(), Options: opts, Pacing: pacing}
	test, err := Open(ctx, server, opts)
	if err != nil {
		return r, err
	}
	defer func() { err = errors.Join(err, test.Close()) }()

	if pacing.WarmUp > 0 {
		if _, err := test.Run(ctx, pacing.Rate, pacing.WarmUp, progress("warm-up", pacing.WarmUp)); err != nil || ctx.Err() != nil {
			return r, cmp.Or(err, context.Cause(ctx))
		}
	}
	measure := func(rate float64) (Step, error) {
		step, err := test.Run(ctx, rate, pacing.Duration, progress(pace(rate), pacing.Duration))
		r.Steps = append(r.Steps, step)
		return step, cmp.Or(err, context.Cause(ctx))
	}
	if pacing.Sweep {
		r.Limit, err = pacing.sweep(measure)
	} else {
		_, err = measure(pacing.Rate)
	}
	if r.Interrupted = ctx.Err() != nil; err == nil {
		r.IdleErrors = test.CheckIdle(ctx)
	}
	return r, err
}

func (p Pacing) sweep(measure func(rate float64) (Step, error)) (*Limit, error) {
	rise := p.Rate
	if rise == 0 {
		top, err := measure(0)
		if err != nil || top.Requests == 0 {
			return nil, err
		}
		unit := math.Pow(10, math.Floor(math.Log10(top.Rate))-2) // for two significant digits
		rise = math.Round(top.Rate/10/unit) * unit
	}
	limit := &Limit{}
	for i := 1.0; i <= maxSweepSteps; i++ {
		step, err := measure(i * rise)
		if err != nil {
			return nil, err
		}
		if limit.Reason = p.broken(step); limit.Reason != "" {
			limit.Broke = step.TargetRate
			break
		}
		limit.Held = step.TargetRate
	}
	return limit, nil
}

// broken says why the step did not hold, or nothing.
func (p Pacing) broken(s Step) string {
	switch {
	case s.Errors > 0:
		return fmt.Sprintf("%d requests failed", s.Errors)
	case s.Latency.P99 > p.MaxP99:
		return fmt.Sprintf("p99 was %s, over %v", report.FormatDuration(s.Latency.P99), p.MaxP99)
	case s.Unsent > 0:
		return fmt.Sprintf("%d requests could not be sent in time", s.Unsent)
	}
	return ""
}

func pace(rate float64) string {
	if rate == 0 {
		return "closed-loop"
	}
	return report.FormatCount(rate) + "/s"
}
