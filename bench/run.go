package main

import (
	"context"
	"errors"
	"os"
	"time"

	"github.com/schollz/progressbar/v3"
	"golang.org/x/term"

	"github.com/sluice/sluice/bench/internal/report"
	"github.com/sluice/sluice/bench/internal/suite"
)

type runCommand struct {
	Workload        []string      `short:"w" placeholder:"NAME" help:"Run only these workloads: ${workloads}."`
	Server          []string      `short:"s" placeholder:"NAME" help:"Run only these servers: ${servers}."`
	Rounds          int           `short:"r" default:"7" help:"Turns that each server takes at a workload."`
	Duration        time.Duration `short:"d" default:"150ms" help:"Measured time of a turn. The control workload takes eight times this."`
	IdleConnections int           `default:"10000" help:"Connections in the idle workload. Fewer than 256 also shrink the control workload."`
	CPUProfile      string        `placeholder:"DIR" help:"Write the server's CPU profile of each turn to DIR/WORKLOAD.SERVER.ROUND.pprof."`
	JSON            bool          `help:"Print JSON, with every round's figures."`
}

func (c *runCommand) Run(ctx context.Context) error {
	if c.IdleConnections <= 0 || c.IdleConnections > maxCrowd {
		return errors.New("--idle-connections must be above zero, and at most 1,000,000")
	}
	plan, err := suite.NewPlan(suite.Quick(c.IdleConnections), suite.Options{
		Workloads:  c.Workload,
		Servers:    c.Server,
		Rounds:     c.Rounds,
		Duration:   c.Duration,
		ProfileDir: c.CPUProfile,
	})
	if err != nil {
		return err
	}
	return runPlan(ctx, plan, c.JSON, func(report.Report) {})
}

// runPlan prints the workloads that were completed, whatever became of the rest.
func runPlan(ctx context.Context, plan *suite.Plan, asJSON bool, onRow func(report.Report)) error {
	// The bar is drawn between turns only, and a failure to draw it is no
	// reason to stop.
	bar := newProgressBar(plan.Turns())
	done := 0
	result, err := plan.Run(ctx, suite.Watcher{Row: onRow, Pause: bar.Describe, Turn: func(name string) {
		bar.Describe(name)
		_ = bar.Set(done)
		done++
	}})
	_ = bar.Finish()

	switch {
	case len(result.Workloads) == 0:
		return err
	case asJSON:
		return errors.Join(result.WriteJSON(os.Stdout), result.Failure(), err)
	default:
		return errors.Join(result.WriteText(os.Stdout), result.Failure(), err)
	}
}

func newProgressBar(turns int) *progressbar.ProgressBar {
	// Redrawing is free on a terminal, but piles up in a log.
	redraw := 5 * time.Second
	if term.IsTerminal(int(os.Stderr.Fd())) {
		redraw = 0
	}
	return progressbar.NewOptions(turns,
		progressbar.OptionSetWriter(os.Stderr),
		progressbar.OptionThrottle(redraw),
		progressbar.OptionSetWidth(24),
		progressbar.OptionShowCount(),
		progressbar.OptionSetPredictTime(false), // turns differ too much in length
		progressbar.OptionShowDescriptionAtLineEnd(),
		progressbar.OptionClearOnFinish(),
	)
}
