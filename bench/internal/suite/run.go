package suite

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/sluice/sluice/bench/internal/burn"
	"github.com/sluice/sluice/bench/internal/report"
)

// Watcher follows a run.
type Watcher struct {
	Turn  func(name string)         // before each measured turn
	Pause func(why string)          // before what takes time and is no turn
	Row   func(soFar report.Report) // after each workload
}

// Run carries out the plan. A server that fails drops out of that workload, whose report says why.
// If ctx ends, the report has the workloads that were complete.
func (p *Plan) Run(ctx context.Context, watch Watcher) (result report.Report, err error) {
	result.Machine = report.ThisMachine()
	if p.opts.ProfileDir != "" {
		if err := os.MkdirAll(p.opts.ProfileDir, 0o755); err != nil {
			return result, err
		}
	}
	pool := &clusters{parent: p.opts.DataDir}
	defer func() { err = errors.Join(err, pool.close()) }()
	for _, w := range p.workloads {
		r := &row{
			workload: w, opts: p.opts, watch: watch, pool: pool,
			samples: make([][]report.Sample, len(w.contenders)), out: make([]bool, len(w.contenders)),
			result: report.Workload{Name: w.name, Description: w.description, Headline: w.headline, Growth: w.growth},
		}
		start := time.Now()
		if err := r.run(ctx, p.rounds(w)); err != nil {
			r.result.Failures = append(r.result.Failures, err.Error())
		}
		if ctx.Err() != nil {
			return result, context.Cause(ctx)
		}
		r.result.Seconds = int(time.Since(start).Seconds())
		result.Workloads = append(result.Workloads, r.result)
		watch.Row(result)
	}
	return result, nil
}

// row is one workload being run.
type row struct {
	workload
	opts    Options
	watch   Watcher
	pool    *clusters
	flags   []string          // for "bench serve"
	samples [][]report.Sample // by contender
	out     []bool            // which contenders have failed
	result  report.Workload

	unsettled int // turns that began while a broker was busy
}

func (r *row) run(ctx context.Context, rounds int) (err error) {
	if r.flags, err = r.serveFlags(); err != nil {
		return err
	}
	if err := r.prepare(ctx); err != nil {
		return err
	}
	for round := range rounds {
		// Alternate the order, so that a drift in the machine's speed favours nobody.
		order := slices.All(r.contenders)
		if round%2 == 1 {
			order = slices.Backward(r.contenders)
		}
		for i, c := range order {
			name := fmt.Sprintf("%s.%s.%d", r.name, c, round+1)
			r.watch.Turn(name)
			r.attempt(ctx, i, func() error {
				sample, err := r.turn(ctx, c, r.opts.Duration*time.Duration(max(r.stretch, 1)), r.profileFlags(name))
				r.samples[i] = append(r.samples[i], sample)
				return err
			})
		}
	}
	for i, c := range r.contenders {
		if !r.out[i] {
			series := report.NewSeries(c.name, c.threads, r.samples[i])
			series.Size = c.size
			r.result.Series = append(r.result.Series, series)
		}
	}
	if r.unsettled > 0 {
		r.result.Notes = append(r.result.Notes, fmt.Sprintf("%d turns began beside brokers that had not come to rest", r.unsettled))
	}
	r.result.Verdicts = report.Judge(r.targets, r.result.Series)
	return nil
}

// attempt puts contender i out of the row if do fails.
func (r *row) attempt(ctx context.Context, i int, do func() error) {
	if r.out[i] || ctx.Err() != nil {
		r.out[i] = true
		return
	}
	if err := do(); err != nil {
		c := r.contenders[i]
		r.out[i] = true
		r.result.Failures = append(r.result.Failures, fmt.Sprintf("%s: %v", c, errors.Join(err, r.pool.stop(c.cluster))))
	}
}

// prepare starts and warms the brokers, and finds the rate of a paced workload.
func (r *row) prepare(ctx context.Context) error {
	if r.cold {
		return r.pool.keepOnly(nil)
	}
	if err := r.pool.keepOnly(r.contenders); err != nil {
		return err
	}
	r.warmBrokers(ctx)
	if r.paced == nil {
		return nil
	}
	reference := r.contenders[len(r.contenders)-1]
	r.watch.Pause(fmt.Sprintf("%s: finding the top rate of %s", r.name, reference))
	var rates []float64
	for range 3 {
		sample, err := r.turn(ctx, reference, 2*r.opts.Duration, nil)
		if err != nil {
			return fmt.Errorf("%s: %w", reference, err)
		}
		rates = append(rates, sample[report.Rate])
	}
	slices.Sort(rates)
	r.measure = r.paced(rates[1])
	r.result.Notes = append(r.result.Notes, fmt.Sprintf("the top rate of %s was %s requests/s", reference, report.FormatCount(rates[1])))
	r.warmBrokers(ctx) // a broker that has time to sleep takes other paths, which a JVM has yet to compile
	return nil
}

func (r *row) warmBrokers(ctx context.Context) {
	for i, c := range r.contenders {
		if first := slices.IndexFunc(r.contenders, func(o contender) bool { return o.cluster == c.cluster }); !c.isBroker() || first < i {
			continue
		}
		r.watch.Pause(fmt.Sprintf("%s: preparing %s", r.name, c))
		r.attempt(ctx, i, func() error {
			s, err := r.pool.server(ctx, c)
			if err != nil {
				return err
			}
			note, warmed, err := warm(ctx, s, r.measure, r.opts.Duration*4, r.opts.WarmUp*time.Duration(c.cluster.nodes))
			if note != "" {
				r.result.Notes = append(r.result.Notes, note)
				r.result.StillWarming = r.result.StillWarming || !warmed
			}
			return err
		})
	}
}

// turn uses a new "bench serve" process, so that no turn inherits another's heap and no such
// server runs in the background of another's turn.
func (r *row) turn(ctx context.Context, c contender, d time.Duration, flags []string) (_ report.Sample, err error) {
	var s *server
	if c.isBroker() {
		s, err = r.pool.server(ctx, c)
	} else {
		s, err = startServer(ctx, c, slices.Concat(r.flags, flags))
	}
	if err != nil {
		return nil, err
	}
	if !r.pool.settle(ctx) {
		r.unsettled++
	}
	sample, err := r.measure(ctx, s, d)
	return sample, errors.Join(err, s.endTurn())
}

// serveFlags calibrates the work once, so that every server does exactly the
// same amount.
func (w workload) serveFlags() ([]string, error) {
	work, err := burn.Calibrate(w.work)
	if err != nil {
		return nil, err
	}
	flags := []string{"--work-steps", fmt.Sprint(work)}
	if w.tls {
		flags = append(flags, "--tls")
	}
	if w.control {
		flags = append(flags, "--control-listen", anyLoopbackPort)
	}
	return flags, nil
}

func (r *row) profileFlags(turn string) []string {
	if r.opts.ProfileDir == "" {
		return nil
	}
	return []string{"--cpu-profile", filepath.Join(r.opts.ProfileDir, turn+".pprof")}
}
