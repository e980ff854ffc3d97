package recordapi

import (
	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/sluice/sluice/handlers/logs/internal/reject"
)

// Racks lets a consumer that names its rack read from a follower there (KIP-392).
type Racks interface {
	// Nearest returns another node that should serve a rack from an offset on, if there is one: a follower
	// there, or the leader if this follower cannot.
	Nearest(p Partition, rack string, offset int64) (nodeID int32, ok bool)

	// Serving is [Partition.Leading], but also succeeds on a follower that may serve the rack. Such a
	// one must notify its watchers, and wake [Backend.Await], as a leader does.
	Serving(p Partition, rack string, epoch int32) (Standing, error)
}

// errAskLeader stands for any answer that would make a consumer move its position. A follower may only be behind.
var errAskLeader = reject.With(kerr.NotLeaderForPartition, "this follower does not hold the offset; ask the leader")

// standing fails unless this node may serve the fetch.
func (f *fetchPlan) standing(p Partition, epoch int32) (Standing, error) {
	epoch = max(epoch, NoEpoch) // only in a fetch does Kafka take every negative epoch for none
	if f.rack == "" {
		return p.Leading(epoch)
	}
	return f.Racks.Serving(p, f.rack, epoch)
}

// A referral sends a consumer to another replica, with this one's offsets and no records.
type referral struct {
	nodeID                           int32
	start, lastStable, highWatermark int64
}

func (f *fetchPlan) refer(p Partition, standing Standing, offset int64) *referral {
	if f.rack == "" {
		return nil
	}
	nodeID, ok := f.Racks.Nearest(p, f.rack, offset)
	if !ok {
		return nil
	}
	start, _ := p.Bounds()
	return &referral{nodeID, start, standing.LastStable, standing.HighWatermark}
}
