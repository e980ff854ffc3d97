package topicapi

import (
	"math/rand/v2"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/sluice/sluice/handlers/logs/internal/placement"
	"github.com/sluice/sluice/handlers/logs/internal/reject"
	"github.com/sluice/sluice/handlers/logs/topicconfig"
)

// maxNewReplicas bounds the work of one request, and the size of its command.
const maxNewReplicas = 100_000

// A placer chooses the replicas of one request's new partitions.
type placer struct {
	modulo bool
	placed int
}

func candidates(view View) (brokers []placement.Broker) {
	for _, n := range view.Candidates() {
		b := placement.Broker{ID: n.NodeID, Fenced: n.IsFenced}
		if n.Rack != nil {
			b.Rack = *n.Rack
		}
		brokers = append(brokers, b)
	}
	return brokers
}

// place assigns the partitions from first up to total.
func (p *placer) place(view View, first, total, replicationFactor int) (assignment [][]int32, err error) {
	if err := topicconfig.CheckPartitionCount(total); err != nil {
		return nil, err
	}
	brokers, count := candidates(view), total-first
	replicas := count * min(max(replicationFactor, 0), len(brokers))
	if p.placed+replicas > maxNewReplicas {
		return nil, reject.With(kerr.PolicyViolation, "one request may create at most %d replicas", maxNewReplicas)
	}
	p.placed += replicas
	if p.modulo {
		return placement.Modulo(brokers, first, count, replicationFactor)
	}
	return placement.Striped(rand.New(rand.NewPCG(rand.Uint64(), rand.Uint64())), brokers, count, replicationFactor)
}
