package groups

import (
	"iter"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/sluice/sluice/handlers/groups/internal/group"
)

// A Committed is how far a group has read one partition.
type Committed struct {
	Group, Topic string
	Partition    int32
	Offset       int64
}

// Committed yields the offsets of the shards that are led here and have loaded, in no particular order.
// It is for monitoring: it includes a commit whose client has not been answered yet, and it waits for
// a shard that is writing to its journal. No lock is held while it yields.
func (c *Coordinator) Committed() iter.Seq[Committed] {
	return func(yield func(Committed) bool) {
		var offsets []Committed
		for _, s := range c.shards.All() {
			offsets = offsets[:0]
			_, _ = s.Run(func(groups *group.Shard, _ time.Time) *kerr.Error {
				groups.EachOffset(func(id, topic string, partition int32, offset int64) {
					offsets = append(offsets, Committed{id, topic, partition, offset})
				})
				return nil
			})
			for _, o := range offsets {
				if !yield(o) {
					return
				}
			}
		}
	}
}
