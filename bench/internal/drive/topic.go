package drive

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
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
	layout     atomic.Pointer[layout]

	lookingUp sync.Mutex
	lookedUp  time.Duration // when the leaders were last asked for
}

type partition struct {
	index int32
	end   atomic.Int64 // the offset after the last acknowledged record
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
	for i := range int32(o.Partitions) {
		t.partitions = append(t.partitions, &partition{index: i})
	}
	for {
		err := t.locate(ctx, o.Connections)
		if err == nil {
			return nil
		}
		select {
		case <-ctx.Done():
			return fmt.Errorf("topic %s was not ready within --timeout: %w", t.name, err)
		case <-time.After(lookUpPause):
		}
	}
}

func (t *topic) locate(ctx context.Context, connections int) error {
	leaders, err := t.leaders(ctx)
	if err != nil {
		return err
	}
	if i := slices.Index(leaders, ""); i >= 0 {
		return fmt.Errorf("partition %d has no leader", i)
	}
	t.layout.Store(t.deal(leaders, connections))
	return t.readEnds(ctx) // a leader can be in the metadata before it has opened its log
}

// readEnds asks the leaders where the partitions end.
func (t *topic) readEnds(ctx context.Context) error {
	ends := kmsg.ListOffsetsRequestTopic{Topic: t.name}
	for _, p := range t.partitions {
		ends.Partitions = append(ends.Partitions, kmsg.ListOffsetsRequestTopicPartition{
			Partition: p.index, CurrentLeaderEpoch: -1, Timestamp: -1, MaxNumOffsets: 1,
		})
	}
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
			if p.Partition < 0 || int(p.Partition) >= len(t.partitions) {
				return errWrongPartition
			}
			t.partitions[p.Partition].acknowledged(p.Offset)
		}
	}
	return nil
}

// records is how many the topic is known to have been given.
func (t *topic) records() (count int64) {
	for _, p := range t.partitions {
		count += p.end.Load()
	}
	return count
}

func (t *topic) remove(ctx context.Context) error {
	defer t.client.Close()
	_, err := kadm.NewClient(t.client).DeleteTopic(ctx, t.name)
	if err != nil && !errors.Is(err, kerr.UnknownTopicOrPartition) {
		return fmt.Errorf("topic %s may be left behind: %w", t.name, err)
	}
	return nil
}
