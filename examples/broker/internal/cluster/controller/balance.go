package controller

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/sluice/sluice/examples/broker/internal/balance/balancer"
	"github.com/sluice/sluice/examples/broker/internal/cluster/metadata"
)

// maxMoves is how many partitions one of the balancer's commands may reassign.
const maxMoves = 1000

// Balancing is how the controller balances the cluster by itself.
type Balancing struct {
	// Interval is the pause between rounds, or 0 for no balancing.
	Interval time.Duration
	// MaxCopies is how many replicas may be being copied at once.
	MaxCopies int
	// CopyRate returns the bytes a second that each broker may copy in each direction. Nil or 0 is no limit.
	CopyRate func() int64
	// Plan is given the cluster with no sizes or rates.
	Plan func(context.Context, *metadata.Image, *balancer.Cluster) (*balancer.Plan, error)
}

// keepPreferredLeaders lasts for a term.
func (c *Controller) keepPreferredLeaders(ctx context.Context) {
	for checks := time.Tick(c.options.RebalanceInterval); ; {
		select {
		case <-checks:
			c.rebalance(ctx)
		case <-ctx.Done():
			return
		}
	}
}

// rebalance returns every partition that it can to its first replica, in as many commands as that takes.
func (c *Controller) rebalance(ctx context.Context) {
	for {
		elections := c.log.image().PreferredElections(metadata.MaxElections)
		if elections == nil {
			return
		}
		result, err := c.commit(ctx, &metadata.Command{Elect: elections})
		if err != nil { // the next check tries again
			return
		}
		c.logger.Info("returned partitions to their preferred leaders", "partitions", len(result.Items))
	}
}

// keepBalanced lasts for a term. The moves under way are in the metadata, so the next controller
// sees them through, and then plans the rest afresh.
func (c *Controller) keepBalanced(ctx context.Context) {
	for c.options.Balancing.Interval > 0 {
		select {
		case <-time.After(c.options.Balancing.Interval):
		case <-ctx.Done():
			return
		}
		if err := c.balance(ctx); err != nil && ctx.Err() == nil {
			c.logger.Warn("cannot balance the cluster", "error", err)
		}
	}
}

var errUnsettled = errors.New("the cluster changed while the plan was being carried out")

func (c *Controller) balance(ctx context.Context) error {
	o, image := &c.options.Balancing, c.log.image()
	if !isSettled(image) {
		return c.updateCopyRates(ctx)
	}
	c.rebalance(ctx)
	plan, err := o.Plan(ctx, image, clusterOf(image))
	if err != nil || len(plan.Changes) == 0 {
		return err
	}
	c.logger.Info("balancing the cluster", "partitions", len(plan.Changes), "copies", plan.Copies, "bytes", plan.Bytes)
	for rest := plan.Changes; len(rest) > 0; {
		var moves []metadata.Reassignment
		now := c.log.image()
		for copies := 0; len(rest) > 0 && len(moves) < maxMoves; rest = rest[1:] {
			change, id := rest[0], image.Topic(rest[0].Topic).ID
			if copies += len(change.Adding()); copies > o.MaxCopies && moves != nil {
				break
			}
			t, away := now.TopicByID(id), func(id int32) bool { b, _ := now.Broker(id); return !b.Active() }
			if t == nil || !slices.Equal(t.Partitions[change.Index].Replicas, change.Replicas) || slices.ContainsFunc(change.Target, away) {
				return errUnsettled
			}
			moves = append(moves, metadata.Reassignment{
				TopicID: id, Partition: change.Index, Target: change.Target, CopyRate: o.copyRate(),
			})
		}
		if err := c.move(ctx, moves); err != nil {
			return err
		}
	}
	c.logger.Info("balanced the cluster")
	return nil
}

// move returns once the moves have ended and their first replicas lead.
func (c *Controller) move(ctx context.Context, moves []metadata.Reassignment) error {
	if _, err := c.commit(ctx, &metadata.Command{Reassign: moves}); err != nil {
		return err
	}
	underWay := func(r metadata.Reassignment) bool {
		t := c.log.image().TopicByID(r.TopicID)
		return t != nil && t.Partitions[r.Partition].Reassigning()
	}
	for polls := time.Tick(c.options.HeartbeatInterval); slices.ContainsFunc(moves, underWay); {
		select {
		case <-polls:
			if err := c.updateCopyRates(ctx); err != nil {
				return err
			}
		case <-ctx.Done():
			return ctx.Err()
		}
	}
	c.rebalance(ctx)
	return nil
}

// isSettled is false while any partition is moving or lacks a replica, as in a rolling restart.
func isSettled(image *metadata.Image) bool {
	for t := range image.UnsettledTopics() {
		for _, p := range t.Partitions {
			if p.Reassigning() || p.Leader == metadata.NoLeader || len(p.ISR) < len(p.Replicas) {
				return false
			}
		}
	}
	return true
}

func clusterOf(image *metadata.Image) *balancer.Cluster {
	c := &balancer.Cluster{}
	for _, b := range image.Brokers() {
		c.Brokers = append(c.Brokers, balancer.Broker{ID: b.ID, Rack: b.Rack, Fenced: !b.Active()})
	}
	for _, t := range image.SortedTopics() {
		for i, p := range t.Partitions {
			c.Partitions = append(c.Partitions, balancer.Partition{Topic: t.Name, Index: int32(i), Replicas: p.Replicas})
		}
	}
	return c
}
