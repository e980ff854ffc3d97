package suite

import (
	"context"
	"errors"
	"time"

	"github.com/sluice/sluice/bench/internal/child"
	"github.com/sluice/sluice/bench/internal/load"
	"github.com/sluice/sluice/bench/internal/report"
)

// ProbeReady is what "bench probe" sends once it has connected. A load.Latency
// follows when it has finished.
type ProbeReady struct{}

// controlLatency probes the control listener while the data listener is saturated. An idle server
// is probed meanwhile: what its replies wait for is the machine's doing, and so is the floor.
func controlLatency(shape load.Shape) measureFunc {
	return func(ctx context.Context, s *server, d time.Duration) (_ report.Sample, err error) {
		idle, err := startServer(ctx, sluice, []string{"--control-listen", anyLoopbackPort})
		if err != nil {
			return nil, err
		}
		defer func() { err = errors.Join(err, idle.endTurn()) }()

		// The round that Connect makes is long enough to serve as the warm-up.
		fleet, err := load.Connect(ctx, s.addrs.Data, heartbeat(s.contender), shape)
		if err != nil {
			return nil, err
		}
		defer fleet.Close()

		var probes []*child.Process
		for _, addr := range []string{s.addrs.Control, idle.addrs.Control} {
			probe, failure := startProbe(ctx, addr, d)
			if failure != nil {
				return nil, failure
			}
			defer func() { err = errors.Join(err, probe.Stop()) }()
			probes = append(probes, probe)
		}
		for _, probe := range probes {
			child.Prompt(probe)
		}
		sample, err := sampleRun(ctx, s, fleet.Run, d)
		if err != nil {
			return nil, err
		}
		control, controlErr := child.Receive[load.Latency](probes[0])
		floor, floorErr := child.Receive[load.Latency](probes[1])
		sample[report.ControlP50], sample[report.FloorP50] = micros(control.P50), micros(floor.P50)
		sample[report.ControlP99], sample[report.FloorP99] = micros(control.P99), micros(floor.P99)
		sample[report.ControlP999] = micros(control.P999)
		return sample, errors.Join(controlErr, floorErr)
	}
}

// startProbe returns a probe that has connected, and will run for d once prompted. It is a process
// of its own: as a goroutine it would wait in the load generator's run queue, and that wait would
// be blamed on the server.
func startProbe(ctx context.Context, addr string, d time.Duration) (*child.Process, error) {
	probe, err := child.Start(ctx, "probe", "--addr", addr, "--duration", d.String())
	if err != nil {
		return nil, err
	}
	_, err = child.Receive[ProbeReady](probe) // which stops it on a failure
	return probe, err
}
