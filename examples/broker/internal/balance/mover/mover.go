// Package mover carries out a balancer's plan on any Kafka cluster, through the standard APIs.
package mover

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/sluice/sluice/examples/broker/internal/balance/balancer"
	"github.com/sluice/sluice/examples/broker/internal/balance/survey"
)

const (
	pollInterval = 100 * time.Millisecond
	sizeInterval = time.Second

	// perRequest is the most partitions that one request names.
	perRequest = 1000

	// finishTimeout bounds each thing that is done after the moves, or after an interruption.
	finishTimeout = 30 * time.Second
)

// Options paces the moves.
type Options struct {
	// PerBroker is how many partitions a broker may be receiving at once, and how many it may be sending.
	PerBroker int
	// Throttle is the bytes a second that each broker may copy in each direction, or 0 for any.
	Throttle int64
	// StallTimeout is how long the moves may go without progress.
	StallTimeout time.Duration
	// Report is called after each look at the cluster.
	Report func(Progress)
}

// Progress counts the partitions that are done and moving, and the bytes copied, which reach the plan's at the end.
type Progress struct {
	Done, Moving int
	Bytes        int64
}

type mover struct {
	Options
	client *kgo.Client

	waiting, done []balancer.Change
	moving        map[survey.Key]balancer.Change
	// asked has every change that the cluster may have begun, and is not known to have ended.
	asked map[survey.Key]balancer.Change

	doneBytes, movingBytes int64
	stored                 int64 // by the new replicas, which can be more than was planned
	sizedAt                time.Time
}

// Run makes the changes and then holds preferred elections. If it fails or ctx ends, it cancels the
// moves under way and keeps those that are complete. Either way it puts the throttles back as they were.
func Run(ctx context.Context, client *kgo.Client, c *balancer.Cluster, changes []balancer.Change, o Options) (err error) {
	m := &mover{Options: o, client: client, waiting: slices.Clone(changes), moving: map[survey.Key]balancer.Change{}, asked: map[survey.Key]balancer.Change{}}
	finish := func(step func(context.Context) error) {
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), finishTimeout)
		defer cancel()
		err = errors.Join(err, step(ctx))
	}
	limits := &throttles{client: client}
	defer finish(limits.restore)
	// A request given up half way could take effect after the one that undoes it, so only this loop heeds ctx.
	steady := context.WithoutCancel(ctx)
	if err := limits.set(steady, c, changes, o.Throttle); err != nil {
		return err
	}
	if err = m.move(steady, ctx.Done()); err != nil {
		finish(m.cancel)
		return err
	}
	return m.elect(ctx)
}

// ErrInterrupted is wrapped by Run's error if its context ended.
var ErrInterrupted = errors.New("interrupted")

func (m *mover) move(ctx context.Context, interrupted <-chan struct{}) error {
	done, stored, advancedAt := 0, int64(0), time.Now()
	for len(m.waiting)+len(m.moving) > 0 {
		select {
		case <-interrupted:
			return fmt.Errorf("%w with %d partitions done and %d to go", ErrInterrupted, len(m.done), len(m.waiting)+len(m.moving))
		default:
		}
		err := m.step(ctx)
		if refusal, refused := errors.AsType[*kerr.Error](err); refused && !refusal.Retriable {
			return err
		}
		m.Report(Progress{Done: len(m.done), Moving: len(m.moving), Bytes: m.doneBytes + m.movingBytes})
		if len(m.done) != done || m.stored != stored {
			done, stored, advancedAt = len(m.done), m.stored, time.Now()
		} else if time.Since(advancedAt) > m.StallTimeout {
			return errors.Join(fmt.Errorf("no move has advanced for %v", m.StallTimeout), err)
		}
		time.Sleep(pollInterval)
	}
	return nil
}

// step notes the moves that have ended, and starts as many more as there is room for.
func (m *mover) step(ctx context.Context) (err error) {
	ctx, cancel := context.WithTimeout(ctx, finishTimeout)
	defer cancel()
	if len(m.moving) > 0 {
		active, err := survey.Reassignments(ctx, m.client)
		if err != nil {
			return err
		}
		for key, change := range m.moving {
			if active[key] == nil {
				m.ended(change)
			}
		}
		m.size(ctx)
	}
	next := m.next()
	if len(next) == 0 {
		return nil
	}
	refusals, failure := reassign(ctx, m.client, next, func(c balancer.Change) []int32 { return c.Target })
	var again []balancer.Change // asking twice does no harm
	for _, change := range next {
		key := survey.KeyOf(change.Partition)
		m.asked[key] = change
		switch refusal := cmp.Or(failure, refusals[key]); {
		case refusal == nil:
			m.moving[key] = change
		case errors.Is(refusal, kerr.UnknownTopicOrPartition): // it has been deleted
			m.ended(change)
		default:
			again, err = append(again, change), fmt.Errorf("moving %v: %w", change.Partition, refusal)
		}
	}
	m.waiting = append(again, m.waiting...)
	return err
}

func (m *mover) ended(change balancer.Change) {
	delete(m.moving, survey.KeyOf(change.Partition))
	delete(m.asked, survey.KeyOf(change.Partition))
	bytes := change.Bytes * int64(len(change.Adding()))
	m.done, m.doneBytes, m.movingBytes = append(m.done, change), m.doneBytes+bytes, max(m.movingBytes-bytes, 0)
}

// next takes from the waiting changes those that fit. One that copies nothing always does.
func (m *mover) next() (chosen []balancer.Change) {
	receiving, sending := map[int32]int{}, map[int32]int{}
	count := func(c balancer.Change) {
		for _, id := range c.Adding() {
			receiving[id]++
			sending[c.Replicas[0]]++
		}
	}
	for _, change := range m.moving {
		count(change)
	}
	m.waiting = slices.DeleteFunc(m.waiting, func(c balancer.Change) bool {
		busy := func(id int32) bool {
			return !slices.Contains(c.Replicas, id) && max(receiving[id], sending[c.Replicas[0]]) >= m.PerBroker
		}
		if len(chosen) == perRequest || slices.ContainsFunc(c.Target, busy) {
			return false
		}
		count(c)
		chosen = append(chosen, c)
		return true
	})
	return chosen
}

// size asks the receiving brokers how much they have. One that does not answer counts for nothing.
func (m *mover) size(ctx context.Context) {
	if time.Since(m.sizedAt) < sizeInterval {
		return
	}
	ctx, cancel := context.WithTimeout(ctx, 5*sizeInterval)
	defer cancel()
	logs := map[int32]map[survey.Key]survey.Log{}
	m.movingBytes, m.stored = 0, 0
	for key, change := range m.moving {
		for _, id := range change.Adding() {
			if _, asked := logs[id]; !asked {
				logs[id], _ = survey.Logs(ctx, m.client.Broker(int(id)))
			}
			m.movingBytes += min(logs[id][key].Bytes, change.Bytes)
			m.stored += logs[id][key].Bytes
		}
	}
	m.sizedAt = time.Now()
}

// cancel also puts back the order of the replicas, which a cancelled move leaves as its target had it.
func (m *mover) cancel(ctx context.Context) error {
	for some := range slices.Chunk(slices.Collect(maps.Values(m.asked)), perRequest) {
		refusals, err := reassign(ctx, m.client, some, func(balancer.Change) []int32 { return nil })
		for key, refusal := range refusals {
			if !errors.Is(refusal, kerr.NoReassignmentInProgress) && !errors.Is(refusal, kerr.UnknownTopicOrPartition) {
				err = fmt.Errorf("partition %d of %q: %w", key.Index, key.Topic, refusal)
			}
		}
		if err == nil {
			cancelled := slices.DeleteFunc(some, func(c balancer.Change) bool { return refusals[survey.KeyOf(c.Partition)] != nil })
			_, err = reassign(ctx, m.client, cancelled, func(c balancer.Change) []int32 { return c.Replicas })
		}
		if err != nil {
			return fmt.Errorf("some moves may still be running, as they could not be cancelled: %w", err)
		}
	}
	return nil
}
