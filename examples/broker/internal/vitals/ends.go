package vitals

import (
	"cmp"
	"context"
	"slices"
	"sync"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/sluice/sluice/examples/broker/internal/cluster/metadata"
	"github.com/sluice/sluice/examples/broker/internal/replica"
	"github.com/sluice/sluice/handlers/groups"
)

const (
	unknownEnd = -1

	// latestOffset is the timestamp with which ListOffsets asks for the high watermark.
	latestOffset = -1

	// partitionsPerRequest keeps a leader's worker free for its clients.
	partitionsPerRequest = 5000
)

// ends holds high watermarks. One stands while its leader cannot be asked, so that an outage does not
// make a group seem to have caught up.
type ends map[partition]int64

type partition struct {
	topicID [16]byte
	index   int32
}

// partitionOf returns the zero value if the image has no such partition.
func partitionOf(image *metadata.Image, c groups.Committed) partition {
	if t := image.Topic(c.Topic); t != nil && c.Partition >= 0 && int(c.Partition) < len(t.Partitions) {
		return partition{t.ID, c.Partition}
	}
	return partition{}
}

// keptFor returns an entry for each partition that has a commit, and for no other.
func (e ends) keptFor(image *metadata.Image, commits []groups.Committed) ends {
	kept := make(ends, len(e))
	for _, c := range commits {
		p := partitionOf(image, c)
		if end, known := e[p]; known {
			kept[p] = end
		} else if p != (partition{}) {
			kept[p] = unknownEnd
		}
	}
	return kept
}

// A query asks a leader for the end of one partition.
type query struct {
	topic *metadata.Topic
	index int32
	end   int64
}

// refresh asks all the leaders at once.
func (e ends) refresh(ctx context.Context, n Node, image *metadata.Image) {
	byLeader := map[int32][]query{}
	for p, end := range e {
		t := image.TopicByID(p.topicID)
		leader := t.Partitions[p.index].Leader
		byLeader[leader] = append(byLeader[leader], query{t, p.index, end})
	}
	ctx, cancel := context.WithTimeout(ctx, peerTimeout)
	defer cancel()
	var asking sync.WaitGroup
	for id, queries := range byLeader {
		if id == n.ID {
			readEnds(n.Replicas, queries)
		} else if leader, known := image.Broker(id); known {
			asking.Go(func() { askForEnds(ctx, n.Broker(leader), queries) })
		}
	}
	asking.Wait()
	for _, queries := range byLeader {
		for _, q := range queries {
			e[partition{q.topic.ID, q.index}] = q.end
		}
	}
}

func readEnds(replicas *replica.Manager, queries []query) {
	for i, q := range queries {
		p, err := replicas.TopicByID(q.topic.ID).Partition(q.index)
		if err != nil {
			continue
		}
		if standing, err := p.Leading(replica.AnyEpoch); err == nil && standing.Settled {
			queries[i].end = standing.HighWatermark
		}
	}
}

func askForEnds(ctx context.Context, leader kmsg.Requestor, queries []query) {
	type name struct {
		topic string
		index int32
	}
	slices.SortFunc(queries, func(a, b query) int { return cmp.Compare(a.topic.Name, b.topic.Name) })
	for some := range slices.Chunk(queries, partitionsPerRequest) {
		req, asked := newListOffsets(), make(map[name]*query, len(some))
		for i, q := range some {
			if i == 0 || q.topic != some[i-1].topic {
				req.Topics = append(req.Topics, kmsg.ListOffsetsRequestTopic{Topic: q.topic.Name})
			}
			t := &req.Topics[len(req.Topics)-1]
			t.Partitions = append(t.Partitions, kmsg.ListOffsetsRequestTopicPartition{
				Partition: q.index, CurrentLeaderEpoch: replica.AnyEpoch, Timestamp: latestOffset,
			})
			asked[name{q.topic.Name, q.index}] = &some[i]
		}
		resp, err := req.RequestWith(ctx, leader)
		if err != nil {
			return
		}
		for _, t := range resp.Topics {
			for _, p := range t.Partitions {
				if q := asked[name{t.Topic, p.Partition}]; q != nil && p.ErrorCode == 0 {
					q.end = p.Offset
				}
			}
		}
	}
}
