package suite

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"

	"github.com/sluice/sluice/bench/internal/burn"
	"github.com/sluice/sluice/bench/internal/report"
)

// Run carries out the plan, calling onTurn before each turn. It stops at the
// first wrong reply or failed server.
func (p *Plan) Run(ctx context.Context, onTurn func(name string)) (report.Report, error) {
	if p.opts.ProfileDir != "" {
		if err := os.MkdirAll(p.opts.ProfileDir, 0o755); err != nil {
			return report.Report{}, err
		}
	}
	result := report.Report{Machine: report.ThisMachine()}
	for _, w := range p.workloads {
		series, err := p.runWorkload(ctx, w, onTurn)
		if err != nil {
			return report.Report{}, err
		}
		result.Workloads = append(result.Workloads, report.Workload{
			Name:        w.name,
			Description: w.description,
			Series:      series,
			Verdicts:    report.Judge(w.targets, series),
		})
	}
	return result, nil
}

func (p *Plan) runWorkload(ctx context.Context, w workload, onTurn func(string)) ([]report.Series, error) {
	flags, err := w.serveFlags()
	if err != nil {
		return nil, err
	}
	samples := make([][]report.Sample, len(w.contenders))
	for round := range p.rounds(w) {
		// Alternate the order, so that a drift in the machine's speed favours nobody.
		order := slices.All(w.contenders)
		if round%2 == 1 {
			order = slices.Backward(w.contenders)
		}
		for i, c := range order {
			name := fmt.Sprintf("%s.%s.%d", w.name, c, round+1)
			onTurn(name)
			sample, err := p.runTurn(ctx, w, c, slices.Concat(flags, p.profileFlags(name)))
			if err != nil {
				return nil, fmt.Errorf("workload %s, server %s: %w", w.name, c, err)
			}
			samples[i] = append(samples[i], sample)
		}
	}
	series := make([]report.Series, len(w.contenders))
	for i, c := range w.contenders {
		series[i] = report.NewSeries(c.name, c.threads, samples[i])
	}
	return series, nil
}

// runTurn uses a new process, so that no turn inherits another's heap and no
// server runs in the background of another's turn.
func (p *Plan) runTurn(ctx context.Context, w workload, c contender, flags []string) (report.Sample, error) {
	s, err := startServer(ctx, c, flags)
	if err != nil {
		return nil, err
	}
	sample, err := w.measure(ctx, s, p.opts.Duration)
	return sample, errors.Join(err, s.Stop())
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

func (p *Plan) profileFlags(turn string) []string {
	if p.opts.ProfileDir == "" {
		return nil
	}
	return []string{"--cpu-profile", filepath.Join(p.opts.ProfileDir, turn+".pprof")}
}
