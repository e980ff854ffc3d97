package balancer

import (
	"fmt"
	"slices"
)

// The largest cluster that can be planned.
const (
	MaxBrokers  = 10_000
	MaxReplicas = 2_000_000
	// MaxReplicationFactor bounds the work of one step.
	MaxReplicationFactor = 100
)

// A Cluster is what the planner is told.
type Cluster struct {
	Brokers    []Broker
	Partitions []Partition
}

// A Broker with no Rack shares one with the others that have none.
type Broker struct {
	ID   int32
	Rack string
	// Fenced brokers are given nothing. Their partitions stay as they are, since a reassignment
	// that keeps a fenced replica could not finish.
	Fenced bool
	// Drain asks for every replica to be moved off the broker, fenced or not.
	Drain bool
}

// A Partition has its preferred leader first in Replicas. A measure that is zero throughout the
// cluster turns its cost off.
type Partition struct {
	Topic    string
	Index    int32
	Replicas []int32
	// Pinned is why the partition must stay as it is, such as "has no leader", or else empty.
	Pinned string

	Bytes, RecentBytes  int64 // of one replica
	ReadRate, WriteRate int64 // bytes a second, from the leader and to each replica
}

func (p *Partition) String() string { return fmt.Sprintf("partition %d of %.249q", p.Index, p.Topic) }

// brokerIndexes checks the cluster, and returns each broker's position in it by id.
func (c *Cluster) brokerIndexes() (map[int32]int, error) {
	if len(c.Brokers) > MaxBrokers {
		return nil, fmt.Errorf("the cluster has %d brokers and the limit is %d", len(c.Brokers), MaxBrokers)
	}
	indexes := make(map[int32]int, len(c.Brokers))
	for i, b := range c.Brokers {
		if _, repeated := indexes[b.ID]; repeated {
			return nil, fmt.Errorf("broker %d is listed twice", b.ID)
		}
		indexes[b.ID] = i
	}
	replicas := 0
	for i := range c.Partitions {
		p := &c.Partitions[i]
		if err := p.Check(func(id int32) bool { _, known := indexes[id]; return known }); err != nil {
			return nil, fmt.Errorf("%v %w", p, err)
		}
		replicas += len(p.Replicas)
	}
	if replicas > MaxReplicas {
		return nil, fmt.Errorf("the cluster has %d replicas and the limit is %d", replicas, MaxReplicas)
	}
	return indexes, nil
}

// Check says what is wrong with the partition, in words that follow its name.
func (p *Partition) Check(isBroker func(id int32) bool) error {
	if n := len(p.Replicas); n == 0 || n > MaxReplicationFactor {
		return fmt.Errorf("has %d replicas, and must have 1 to %d", n, MaxReplicationFactor)
	}
	if least := min(p.Bytes, p.RecentBytes, p.ReadRate, p.WriteRate); least < 0 {
		return fmt.Errorf("has a negative size or rate, %d", least)
	}
	for i, id := range p.Replicas {
		if !isBroker(id) {
			return fmt.Errorf("has a replica on unknown broker %d", id)
		}
		if slices.Contains(p.Replicas[:i], id) {
			return fmt.Errorf("repeats broker %d", id)
		}
	}
	return nil
}
