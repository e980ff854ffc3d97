package suite

import (
	"cmp"
	"context"
	"fmt"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"
)

const (
	partitionsPerRequest = 2000 // each may be a topic, and Sluice takes no more of those at once
	stockTimeout         = 10 * time.Minute
)

// stock is the topics that a cluster is given once, before its turns. Every node has a replica
// of every partition.
type stock struct {
	partitions int
	perTopic   int // the last topic may have fewer
}

func stockTopic(i int) string { return fmt.Sprint("stock-", i) }

// create returns once every partition's leader answers for it.
func (s stock) create(ctx context.Context, addr string, nodes int) error {
	ctx, cancel := context.WithTimeout(ctx, stockTimeout)
	defer cancel()
	admin, err := newAdmin(addr)
	if err != nil {
		return err
	}
	defer admin.Close()
	for left, made := s.partitions, 0; left > 0; {
		each := min(s.perTopic, left)
		topics := make([]string, max(min(left, partitionsPerRequest)/each, 1))
		for i := range topics {
			topics[i] = stockTopic(made + i)
		}
		created, err := admin.CreateTopics(ctx, int32(each), int16(nodes), nil, topics...)
		if err = cmp.Or(err, created.Error()); err == nil {
			err = awaitLeaders(ctx, admin, topics)
		}
		if err != nil {
			return fmt.Errorf("after creating %d of %d partitions: %w", s.partitions-left, s.partitions, err)
		}
		left, made = left-each*len(topics), made+len(topics)
	}
	return nil
}

func awaitLeaders(ctx context.Context, admin *kadm.Client, topics []string) error {
	for {
		ends, err := admin.ListEndOffsets(ctx, topics...)
		if err = cmp.Or(err, ends.Error()); err == nil {
			return nil
		}
		select {
		case <-ctx.Done():
			return err
		case <-time.After(settleInterval):
		}
	}
}

// newAdmin keeps metadata only briefly, so that it soon sees what it has created.
func newAdmin(addr string) (*kadm.Client, error) {
	admin, err := kadm.NewOptClient(kgo.SeedBrokers(addr), kgo.MetadataMinAge(settleInterval))
	if err == nil {
		admin.SetTimeoutMillis(int32(stockTimeout.Milliseconds()))
	}
	return admin, err
}
