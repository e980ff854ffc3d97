package suite

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"time"

	"github.com/sluice/sluice/bench/internal/drive"
	"github.com/sluice/sluice/bench/internal/load"
	"github.com/sluice/sluice/bench/internal/report"
	"github.com/sluice/sluice/bench/internal/target"
)

// driven uses the load tester, on a new topic. A rate of 0 is closed-loop.
func driven(opts drive.Options, rate float64) measureFunc {
	return func(ctx context.Context, s *server, d time.Duration) (_ report.Sample, err error) {
		test, err := drive.Open(ctx, target.Target{Addr: s.addrs.Data}, opts)
		if err != nil {
			return nil, err
		}
		defer func() { err = errors.Join(err, test.Close()) }()

		var step drive.Step
		run := func(ctx context.Context, d time.Duration) (_ load.Result, err error) {
			if step, err = test.Run(ctx, rate, d, nil); err == nil && (step.Errors > 0 || step.Requests == 0) {
				err = fmt.Errorf("%d requests succeeded and %d failed: %v", step.Requests, step.Errors, step.ErrorsByCause)
			}
			latency := load.Latency{P50: step.Latency.P50, P99: step.Latency.P99, P999: step.Latency.P999}
			return load.Result{Requests: step.Requests, Elapsed: step.Elapsed, Latency: latency}, cmp.Or(ctx.Err(), err)
		}
		// A partition's first writes may have to make its files and page in its indexes.
		for requests := int64(0); requests < 10*int64(opts.Partitions); requests += step.Requests {
			if _, err := run(ctx, d/warmUpDivisor); err != nil {
				return nil, err
			}
		}
		sample, err := sampleRun(ctx, s, run, d)
		if err != nil {
			return nil, err
		}
		if rate > 0 {
			sample[report.SendLagP99], sample[report.NetP99] = micros(step.SendLag.P99), micros(step.NetLatency.P99)
		}
		if step.Records > 0 {
			sample[report.Records] = step.PerSecond(step.Records)
			addBytes(sample, float64(step.Bytes)/float64(step.Requests))
		}
		return sample, nil
	}
}

// spread is driven over as many partitions as the contender's size.
func spread(opts drive.Options) measureFunc {
	return func(ctx context.Context, s *server, d time.Duration) (report.Sample, error) {
		opts := opts
		opts.Partitions = s.size
		return driven(opts, 0)(ctx, s, d)
	}
}

// transacting has producers commit small transactions to a new topic, with a replica on every node.
func transacting(producers int) measureFunc {
	const partitions = 8
	return func(ctx context.Context, s *server, d time.Duration) (_ report.Sample, err error) {
		admin, err := newAdmin(s.addrs.Data)
		if err != nil {
			return nil, err
		}
		defer admin.Close()
		topic, nodes := rand.Text(), s.contender.cluster.nodes
		settings := map[string]*string{"min.insync.replicas": new(fmt.Sprint(min(nodes, 2)))}
		if _, err := admin.CreateTopic(ctx, partitions, int16(nodes), settings, topic); err != nil {
			return nil, err
		}
		defer func() {
			_, failure := admin.DeleteTopic(ctx, topic)
			err = errors.Join(err, failure)
		}()
		led, cancel := context.WithTimeout(ctx, stockTimeout)
		defer cancel()
		if err := awaitLeaders(led, admin, []string{topic}); err != nil {
			return nil, err
		}
		transactors, err := load.NewTransactors(ctx, s.addrs.Data, topic, partitions, producers)
		if err != nil {
			return nil, err
		}
		defer transactors.Close()
		sample, err := sampleRun(ctx, s, transactors.Run, d)
		if err != nil {
			return nil, err
		}
		return sample, transactors.Verify(ctx)
	}
}

// restart times a start on a directory that has been formatted, and holds no topic.
func restart(ctx context.Context, s *server, _ time.Duration) (report.Sample, error) {
	took, err := s.cluster.Restart(ctx)
	if err != nil {
		return nil, err
	}
	used, err := s.usage()
	return report.Sample{report.Start: micros(took), report.Memory: float64(used.ResidentBytes)}, err
}
