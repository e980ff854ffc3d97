package controller

import (
	"context"

	"github.com/sluice/sluice/examples/broker/internal/cluster/metadata"
)

func (b *Balancing) copyRate() int64 {
	if b.CopyRate == nil {
		return 0
	}
	return b.CopyRate()
}

// updateCopyRates brings a new limit to the limited moves that are under way, whichever controller
// began them. A move whose limit is below its partition's traffic would otherwise never end.
func (c *Controller) updateCopyRates(ctx context.Context) error {
	rate := c.options.Balancing.copyRate()
	var moves []metadata.Reassignment
	for t := range c.log.image().UnsettledTopics() {
		for i, p := range t.Partitions {
			if p.CopyRate != 0 && p.CopyRate != rate && len(moves) < maxMoves {
				moves = append(moves, metadata.Reassignment{
					TopicID: t.ID, Partition: int32(i), CopyRate: rate, OnlyRate: true,
				})
			}
		}
	}
	if moves == nil {
		return nil
	}
	_, err := c.commit(ctx, &metadata.Command{Reassign: moves})
	return err
}
