package suite

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"time"

	"github.com/sluice/sluice/bench/internal/load"
	"github.com/sluice/sluice/bench/internal/report"
)

// mostCreations in a turn keeps a cluster that began with no topics small.
const mostCreations = 200

// relayed passes records through the first topic of the stock.
func relayed(ctx context.Context, s *server, d time.Duration) (report.Sample, error) {
	relay, err := load.NewRelay(ctx, s.addrs.Data, stockTopic(0))
	if err != nil {
		return nil, err
	}
	defer relay.Close()
	return warmUpAndSample(ctx, s, relay.Run, d)
}

// atRest finds what the busiest node uses while no client is connected.
func atRest(ctx context.Context, s *server, d time.Duration) (report.Sample, error) {
	before, err := s.cluster.ProcessCPU()
	if err != nil {
		return nil, err
	}
	start := time.Now()
	select {
	case <-ctx.Done():
		return nil, ctx.Err()
	case <-time.After(d):
	}
	after, err := s.cluster.ProcessCPU()
	if err != nil {
		return nil, err
	}
	elapsed := time.Since(start)
	var busiest time.Duration
	for pid, cpu := range after {
		busiest = max(busiest, cpu-before[pid])
	}
	used, err := s.usage()
	return report.Sample{report.Cores: busiest.Seconds() / elapsed.Seconds(), report.Memory: float64(used.ResidentBytes)}, err
}

// creations makes topics of one partition, a request for each, and deletes them after the measurement.
func creations(ctx context.Context, s *server, d time.Duration) (_ report.Sample, err error) {
	admin, err := newAdmin(s.addrs.Data)
	if err != nil {
		return nil, err
	}
	defer admin.Close()
	var topics []string
	defer func() {
		deleted, failure := admin.DeleteTopics(ctx, topics...)
		err = errors.Join(err, cmp.Or(failure, deleted.Error()))
	}()
	create := func(ctx context.Context) (time.Duration, error) {
		topic, start := rand.Text(), time.Now()
		if _, err := admin.CreateTopic(ctx, 1, 1, nil, topic); err != nil {
			return 0, err
		}
		topics = append(topics, topic)
		return time.Since(start), nil
	}
	if _, err := create(ctx); err != nil { // which also connects
		return nil, err
	}
	return sampleRun(ctx, s, func(ctx context.Context, d time.Duration) (load.Result, error) {
		result, err := load.Repeat(ctx, d, mostCreations, create)
		if err != nil {
			return result, err
		}
		// A broker may reply before it has opened the log, and that is part of the cost.
		ctx, cancel := context.WithTimeout(ctx, stockTimeout)
		defer cancel()
		return result, awaitLeaders(ctx, admin, topics[len(topics)-1:])
	}, d)
}
