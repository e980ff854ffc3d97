package api

import (
	"math/rand/v2"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/sluice/sluice/examples/broker/internal/metadata"
	"github.com/sluice/sluice/examples/broker/internal/placement"
	"github.com/sluice/sluice/examples/broker/internal/reject"
	"github.com/sluice/sluice/handlers/logs/topicconfig"
)

// maxNewReplicas bounds the work of one request, and the size of its command.
const maxNewReplicas = 100_000

// A placer chooses the replicas of one request's new partitions.
type placer struct {
	modulo bool
	placed int
}

func candidates(image *metadata.Image) (brokers []placement.Broker) {
	for _, b := range image.Brokers() {
		if !b.ShuttingDown || b.Fenced {
			brokers = append(brokers, placement.Broker{ID: b.ID, Rack: b.Rack, Fenced: b.Fenced})
		}
	}
	return brokers
}

// place assigns the partitions from first up to total.
func (p *placer) place(image *metadata.Image, first, total, replicationFactor int) (assignment [][]int32, err error) {
	if err := topicconfig.CheckPartitionCount(total); err != nil {
		return nil, err
	}
	brokers, count := candidates(image), total-first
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
