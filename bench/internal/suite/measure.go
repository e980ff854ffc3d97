package suite

import (
	"bytes"
	"cmp"
	"context"
	"encoding/binary"
	"math"
	"time"

	"github.com/sluice/sluice/bench/internal/load"
	"github.com/sluice/sluice/bench/internal/report"
	"github.com/sluice/sluice/bench/internal/servers"
	"github.com/sluice/sluice/bench/internal/usage"
)

// warmUpDivisor makes the warm-up a fifth of the measured time.
const warmUpDivisor = 5

// measureFunc takes one sample from a server, in about d.
type measureFunc func(ctx context.Context, s *server, d time.Duration) (report.Sample, error)

// throughput keeps every connection busy. A shape with no connections has the contender's size.
func throughput(shape load.Shape, exchange func(contender) load.Exchange) measureFunc {
	return func(ctx context.Context, s *server, d time.Duration) (report.Sample, error) {
		e, err := s.secure(exchange(s.contender))
		if err != nil {
			return nil, err
		}
		fleet, err := load.Connect(ctx, s.addrs.Data, e, load.Shape{Connections: cmp.Or(shape.Connections, s.size), Depth: shape.Depth})
		if err != nil {
			return nil, err
		}
		defer fleet.Close()
		return warmUpAndSample(ctx, s, fleet.Run, d)
	}
}

// crowded leaves nine in ten of the connections idle. Memory is also given as growth, because most
// of a new process is the parts of this program that a server does not use.
func crowded(connections int) measureFunc {
	active := connections / 10
	return func(ctx context.Context, s *server, d time.Duration) (report.Sample, error) {
		before, err := s.usage()
		if err != nil {
			return nil, err
		}
		idle, err := load.Connect(ctx, s.addrs.Data, heartbeat(s.contender), load.Shape{Connections: connections - active, Depth: 1})
		if err != nil {
			return nil, err
		}
		defer idle.Close()
		sample, err := throughput(load.Shape{Connections: active, Depth: 1}, heartbeat)(ctx, s, d)
		if err == nil {
			sample[report.MemoryPerConnection] = (sample[report.Memory] - float64(before.ResidentBytes)) / float64(connections)
		}
		return sample, err
	}
}

// sink sends large requests that get small replies. With no size it uses the contender's.
func sink(size int) measureFunc {
	return func(ctx context.Context, s *server, d time.Duration) (report.Sample, error) {
		body := bytes.Repeat([]byte{'x'}, cmp.Or(size, s.size))
		receipt := append(binary.BigEndian.AppendUint32(nil, uint32(len(body))), 'x')
		exchange := func(contender) load.Exchange { return load.Raw(servers.SinkKey, body, receipt) }
		sample, err := throughput(load.Shape{Connections: 8, Depth: 1}, exchange)(ctx, s, d)
		if err == nil {
			addBytes(sample, float64(len(body)))
		}
		return sample, err
	}
}

func addBytes(sample report.Sample, perRequest float64) {
	sample[report.Bytes] = sample[report.Rate] * perRequest
	sample[report.CPUPerMiB] = sample[report.ServerCPU] / perRequest * (1 << 20)
}

// wakeUps keeps as many replies parked as the contender's size.
func wakeUps(ctx context.Context, s *server, d time.Duration) (report.Sample, error) {
	parked, err := load.Park(ctx, s.addrs.Data, servers.ParkKey, servers.ReleaseKey, s.size)
	if err != nil {
		return nil, err
	}
	defer parked.Close()
	return warmUpAndSample(ctx, s, parked.Run, d)
}

// idleMemory finds how much the server grows for each connection. No collection
// is forced, so garbage counts, as it would for an operator.
func idleMemory(connections int) measureFunc {
	return func(ctx context.Context, s *server, _ time.Duration) (report.Sample, error) {
		var resident [2]int64
		// The first connection pays for paging in the code that serves them all.
		for i, n := range [...]int{1, connections} {
			fleet, err := load.Connect(ctx, s.addrs.Data, heartbeat(s.contender), load.Shape{Connections: n, Depth: 1})
			if err != nil {
				return nil, err
			}
			defer fleet.Close()
			used, err := s.usage()
			if err != nil {
				return nil, err
			}
			resident[i] = used.ResidentBytes
		}
		return report.Sample{
			report.Memory:              float64(resident[1]),
			report.MemoryPerConnection: float64(resident[1]-resident[0]) / float64(connections),
		}, nil
	}
}

type runFunc func(ctx context.Context, d time.Duration) (load.Result, error)

func warmUpAndSample(ctx context.Context, s *server, run runFunc, d time.Duration) (report.Sample, error) {
	if _, err := run(ctx, d/warmUpDivisor); err != nil {
		return nil, err
	}
	return sampleRun(ctx, s, run, d)
}

// sampleRun runs a load for d and charges what both processes used to its requests.
func sampleRun(ctx context.Context, s *server, run runFunc, d time.Duration) (report.Sample, error) {
	before, err := readUsage(s)
	if err != nil {
		return nil, err
	}
	result, err := run(ctx, d)
	if err != nil {
		return nil, err
	}
	after, err := readUsage(s)
	if err != nil {
		return nil, err
	}
	requests := float64(result.Requests)
	sample := report.Sample{
		report.Rate:         requests / result.Elapsed.Seconds(),
		report.P50:          micros(result.Latency.P50),
		report.P99:          micros(result.Latency.P99),
		report.P999:         micros(result.Latency.P999),
		report.ServerCPU:    micros(after.server.CPU-before.server.CPU) / requests,
		report.GeneratorCPU: micros(after.generator.CPU-before.generator.CPU) / requests,
		report.Memory:       float64(after.server.ResidentBytes),
	}
	if !s.isBroker() {
		// The count is of the whole process. Rounding drops the few objects
		// that the runtime and the snapshot itself allocate.
		sample[report.Allocations] = math.Round(float64(after.server.Allocations-before.server.Allocations)/requests*100) / 100
	}
	return sample, nil
}

type usages struct {
	server, generator usage.Snapshot
}

func readUsage(s *server) (u usages, err error) {
	if u.server, err = s.usage(); err != nil {
		return u, err
	}
	u.generator, err = usage.Read()
	return u, err
}

func micros(d time.Duration) float64 {
	return float64(d) / float64(time.Microsecond)
}
