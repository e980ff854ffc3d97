package survey

import (
	"context"
	"slices"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/sluice/sluice/examples/broker/internal/balance/balancer"
)

const (
	// recentPeriod is how long a record is taken to stay in the page cache.
	recentPeriod = 10 * time.Minute

	// offsetsPerRequest keeps a request under 1 MiB, whatever the topics' names.
	offsetsPerRequest = 2000

	earliest, latest = -2, -1
)

// measureRecent estimates each partition's recent bytes from the share of its offsets that are
// recent. Every replica is asked and only the leader answers. One that does not leaves its partitions at 0.
func measureRecent(ctx context.Context, c *balancer.Cluster, brokers Brokers) {
	var mu sync.Mutex
	held, since := map[int32][]*balancer.Partition{}, time.Now().Add(-recentPeriod).UnixMilli()
	for i := range c.Partitions {
		if p := &c.Partitions[i]; p.Bytes > 0 {
			for _, id := range p.Replicas {
				held[id] = append(held[id], p)
			}
		}
	}
	_ = eachLive(ctx, c, func(ctx context.Context, id int32) error {
		for some := range slices.Chunk(held[id], offsetsPerRequest) {
			recent, starts, ends := offsets(ctx, brokers(id), some, since), offsets(ctx, brokers(id), some, earliest), offsets(ctx, brokers(id), some, latest)
			mu.Lock()
			for _, p := range some {
				key := KeyOf(p)
				if from, found := recent[key]; found && starts[key] <= from && from < ends[key] {
					p.RecentBytes = int64(float64(p.Bytes) * float64(ends[key]-from) / float64(ends[key]-starts[key]))
				}
			}
			mu.Unlock()
		}
		return nil
	})
}

// offsets leaves out the partitions that have no answer. They must be in order of topic.
func offsets(ctx context.Context, broker kmsg.Requestor, partitions []*balancer.Partition, timestamp int64) map[Key]int64 {
	req, found := &kmsg.ListOffsetsRequest{Version: 7, ReplicaID: -1, TimeoutMillis: int32(brokerTimeout.Milliseconds())}, map[Key]int64{}
	for _, p := range partitions {
		if n := len(req.Topics); n == 0 || req.Topics[n-1].Topic != p.Topic {
			req.Topics = append(req.Topics, kmsg.ListOffsetsRequestTopic{Topic: p.Topic})
		}
		t := &req.Topics[len(req.Topics)-1]
		t.Partitions = append(t.Partitions, kmsg.ListOffsetsRequestTopicPartition{Partition: p.Index, CurrentLeaderEpoch: -1, Timestamp: timestamp})
	}
	if resp, err := req.RequestWith(ctx, broker); err == nil {
		for _, t := range resp.Topics {
			for _, p := range t.Partitions {
				if p.ErrorCode == 0 && p.Offset >= 0 {
					found[Key{t.Topic, p.Partition}] = p.Offset
				}
			}
		}
	}
	return found
}
