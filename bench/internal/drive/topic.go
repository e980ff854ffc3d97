package drive

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"net"
	"strconv"
	"strings"
	"sync/atomic"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/sluice/sluice/bench/internal/target"
)

// topic is the one topic that a test makes, uses and deletes.
type topic struct {
	name       string
	client     *kgo.Client
	partitions []*partition
}

type partition struct {
	index  int32
	leader string       // its address
	end    atomic.Int64 // the offset after the last acknowledged record
}

// acknowledged raises the partition's end, which several connections may do at once.
func (p *partition) acknowledged(end int64) {
	for known := p.end.Load(); known < end && !p.end.CompareAndSwap(known, end); {
		known = p.end.Load()
	}
}

func newTopic(server target.Target) (*topic, error) {
	client, err := kgo.NewClient(server.ClientOptions()...)
	if err != nil {
		return nil, err
	}
	return &topic{name: "sluice-load-" + strings.ToLower(rand.Text()[:12]), client: client}, nil
}

// create returns once the leader of every partition answers for it.
func (t *topic) create(ctx context.Context, o Options) error {
	ctx, cancel := context.WithTimeout(ctx, o.Timeout)
	defer cancel()
	configs := map[string]*string{}
	for name, value := range o.TopicConfig {
		configs[name] = &value
	}
	made, err := kadm.NewClient(t.client).CreateTopic(ctx, int32(o.Partitions), int16(o.ReplicationFactor), configs, t.name)
	if err != nil {
		return fmt.Errorf("create topic %s: %w %.200q", t.name, err, made.ErrMessage)
	}
	for {
		err := t.locate(ctx, o.Partitions)
		if err == nil {
			return nil
		}
		select {
		case <-ctx.Done():
			return fmt.Errorf("topic %s was not ready within --timeout: %w", t.name, err)
		case <-time.After(20 * time.Millisecond):
		}
	}
}

func (t *topic) locate(ctx context.Context, count int) error {
	metadata, err := (&kmsg.MetadataRequest{Topics: []kmsg.MetadataRequestTopic{{Topic: &t.name}}}).RequestWith(ctx, t.client)
	if err != nil {
		return err
	}
	if len(metadata.Topics) != 1 || len(metadata.Topics[0].Partitions) != count {
		return errors.New("its partitions are not in the metadata")
	}
	addrs := map[int32]string{}
	for _, b := range metadata.Brokers {
		addrs[b.NodeID] = net.JoinHostPort(b.Host, strconv.Itoa(int(b.Port)))
	}
	t.partitions = nil
	ends := kmsg.ListOffsetsRequestTopic{Topic: t.name}
	for _, p := range metadata.Topics[0].Partitions {
		if addrs[p.Leader] == "" {
			return fmt.Errorf("partition %d has no leader", p.Partition)
		}
		t.partitions = append(t.partitions, &partition{index: p.Partition, leader: addrs[p.Leader]})
		ends.Partitions = append(ends.Partitions, kmsg.ListOffsetsRequestTopicPartition{
			Partition: p.Partition, CurrentLeaderEpoch: -1, Timestamp: -1, MaxNumOffsets: 1,
		})
	}
	// A leader can be in the metadata before it has opened its log.
	req := kmsg.NewPtrListOffsetsRequest()
	req.Topics = append(req.Topics, ends)
	listed, err := req.RequestWith(ctx, t.client)
	if err != nil {
		return err
	}
	for _, topic := range listed.Topics {
		for _, p := range topic.Partitions {
			if err := kerr.ErrorForCode(p.ErrorCode); err != nil {
				return fmt.Errorf("partition %d: %w", p.Partition, err)
			}
		}
	}
	return nil
}

// deal gives each of n connections some partitions that have one leader. Connections share
// partitions only when a leader has more of the first than of the second.
func (t *topic) deal(n int) [][]*partition {
	led, connections := map[string][]*partition{}, map[string][]int{}
	for _, p := range t.partitions {
		led[p.leader] = append(led[p.leader], p)
	}
	for i := range n {
		leader := t.partitions[i%len(t.partitions)].leader
		connections[leader] = append(connections[leader], i)
	}
	hands := make([][]*partition, n)
	for leader, indexes := range connections {
		for i := range max(len(indexes), len(led[leader])) {
			hand := &hands[indexes[i%len(indexes)]]
			*hand = append(*hand, led[leader][i%len(led[leader])])
		}
	}
	return hands
}

func (t *topic) remove(ctx context.Context) error {
	defer t.client.Close()
	_, err := kadm.NewClient(t.client).DeleteTopic(ctx, t.name)
	if err != nil && !errors.Is(err, kerr.UnknownTopicOrPartition) {
		return fmt.Errorf("topic %s may be left behind: %w", t.name, err)
	}
	return nil
}
