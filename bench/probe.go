package main

import (
	"context"
	"runtime"
	"time"

	"github.com/sluice/sluice/bench/internal/child"
	"github.com/sluice/sluice/bench/internal/load"
	"github.com/sluice/sluice/bench/internal/suite"
)

const probePause = 2 * time.Millisecond

// probeCommand is the process that times control requests for the runner.
type probeCommand struct {
	Addr     string        `required:""`
	Duration time.Duration `required:""`
}

func (c *probeCommand) Run(ctx context.Context) error {
	// With a second P, each reply would also wake a thread that has nothing to do.
	runtime.GOMAXPROCS(1)

	probe, err := load.NewProbe(ctx, c.Addr, load.Heartbeat(suite.HeartbeatVersion, 0))
	if err != nil {
		return err
	}
	defer probe.Close()
	if err := child.Send(suite.ProbeReady{}); err != nil {
		return err
	}
	latency, err := probe.Run(child.AwaitPrompt(ctx), probePause, c.Duration)
	if err != nil {
		return err
	}
	return child.Send(latency)
}
