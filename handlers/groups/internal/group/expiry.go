package group

import (
	"math"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"
)

// expiryOf is when a commit asks to be forgotten, or zero. Only versions 2 to 4 can ask.
func expiryOf(req *kmsg.OffsetCommitRequest, now time.Time) int64 {
	if req.RetentionTimeMillis <= 0 {
		return 0
	}
	return now.UnixMilli() + min(req.RetentionTimeMillis, math.MaxInt64-now.UnixMilli())
}

// sweep forgets a group's old offsets (KIP-211), and then the group if nothing is left of it.
// Whatever cannot be written is tried again at the next sweep.
func (s *Shard) sweep(g *group, now time.Time) {
	if g.state == preparing || g.state == completing {
		return // the next generation's subscriptions are not settled
	}
	subscribes := g.subscriptions()
	doomed := slices.DeleteFunc(g.sortedPartitions(), func(at topicPartition) bool {
		o := g.offsets[at]
		return len(s.pending[g.id][at]) > 0 ||
			!s.orphaned(at, o) && (now.UnixMilli() < s.keptUntil(g, o) || subscribes(at.topic))
	})
	if s.eraseOffsets(g, doomed) == nil && len(g.offsets)+len(s.pending[g.id])+len(g.invited) == 0 {
		_ = s.Delete(g.id)
	}
}

// keptUntil is when an offset expires if nobody subscribes to its topic, in Unix milliseconds.
func (s *Shard) keptUntil(g *group, o offset) int64 {
	if o.expires != 0 {
		return o.expires
	}
	used := o.committed
	if g.isEmpty() && g.protocolType != "" {
		used = max(used, g.since.UnixMilli())
	}
	return used + s.Retention.Milliseconds()
}
