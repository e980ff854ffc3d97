package recordapi

import (
	"context"
	"time"

	"github.com/sluice/sluice/examples/broker/internal/replica"
	"github.com/sluice/sluice/examples/broker/internal/replica/throttle"
	"github.com/sluice/sluice/handlers"
	rules "github.com/sluice/sluice/handlers/logs/recordapi"
)

// followers lets the library's Fetch serve replication.
type followers struct {
	replicas  *replica.Manager
	isBroker  func(*handlers.Conn) bool
	throttled throttle.Bucket // for what is sent to those that are catching up
}

func (f *followers) Admits(c *handlers.Conn) bool { return f.isBroker(c) }

func (f *followers) Acknowledge(p rules.Partition, from rules.Progress) (*rules.EpochEnd, error) {
	return p.(partition).Acknowledge(from)
}

func (f *followers) InSync(p rules.Partition, followerID int32) bool {
	return p.(partition).InSync(followerID)
}

func (f *followers) Watchers(p rules.Partition) *rules.Watchers {
	return &p.(partition).FollowerSessions
}

func (f *followers) Await(ctx context.Context, c *handlers.Call, partitions []rules.Partition, timeout time.Duration,
	try rules.Attempt,
) error {
	return f.replicas.Appended.Await(ctx, c, replicasOf(partitions), timeout, try)
}

func (f *followers) Wake(p rules.Partition) { f.replicas.Appended.Notify(p.(partition).Partition) }

func (f *followers) Throttle(p rules.Partition, followerID int32) int64 {
	return p.(partition).LeaderThrottle(followerID)
}

func (f *followers) Allowance(rate int64) (int64, time.Duration) {
	return f.throttled.Allowance(time.Now(), rate)
}

func (f *followers) Spend(bytes int64) { f.throttled.Spend(bytes) }
