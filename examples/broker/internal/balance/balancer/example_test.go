package balancer_test

import (
	"context"
	"fmt"

	"github.com/sluice/sluice/examples/broker/internal/balance/balancer"
)

// shunned is a cost of one's own: the share of replicas on the first broker.
type shunned struct {
	layout      *balancer.Layout
	held, total int
}

func newShunned(l *balancer.Layout) balancer.Cost {
	c := &shunned{layout: l}
	for p := range l.Partitions {
		for _, broker := range l.Holders(p) {
			if c.total++; broker == 0 {
				c.held++
			}
		}
	}
	return c
}

func (c *shunned) Value() float64     { return float64(c.held) / float64(c.total) }
func (c *shunned) NeedsBalance() bool { return c.held > 0 }

func (c *shunned) Update(s balancer.Shift) {
	if s.Replica && s.From == 0 {
		c.held--
	} else if s.Replica && s.To == 0 {
		c.held++
	}
}

// Propose makes it a generator too.
func (c *shunned) Propose(s *balancer.Step) bool {
	open := c.layout.Open()
	s.Move(c.layout.Pick(0, s.Rand), open[s.Rand.IntN(len(open))])
	return c.held > 0
}

func ExampleTerm() {
	cluster := &balancer.Cluster{
		Brokers:    []balancer.Broker{{ID: 1}, {ID: 2}},
		Partitions: []balancer.Partition{{Topic: "a", Replicas: []int32{1}}, {Topic: "b", Replicas: []int32{2}}},
	}
	options := balancer.Defaults()
	options.Terms = append(options.Terms, balancer.Term{Name: "shunned", Multiplier: 1e9, New: newShunned})
	options.Generators = nil
	plan, _ := balancer.Balance(context.Background(), cluster, options)
	for _, change := range plan.Changes {
		fmt.Println(change.Topic, change.Replicas, "to", change.Target)
	}
	// Output: a [1] to [2]
}
