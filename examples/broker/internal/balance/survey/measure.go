package survey

import (
	"context"
	"fmt"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
	"golang.org/x/sync/errgroup"

	"github.com/sluice/sluice/examples/broker/internal/balance/balancer"
	"github.com/sluice/sluice/examples/broker/internal/balance/loadtag"
)

const (
	// parallelBrokers is how many brokers are asked at once.
	parallelBrokers = 16

	// brokerTimeout bounds each visit to a broker.
	brokerTimeout = 30 * time.Second
)

// Brokers returns a way to ask one broker. It is called concurrently.
type Brokers func(id int32) kmsg.Requestor

// A Log is one replica at one moment.
type Log struct {
	Bytes int64
	at    time.Time
	load  loadtag.Load
}

// Logs returns the replicas that a broker holds.
func Logs(ctx context.Context, broker kmsg.Requestor) (map[Key]Log, error) {
	resp, err := (&kmsg.DescribeLogDirsRequest{Version: 4}).RequestWith(ctx, broker)
	if err == nil {
		err = kerr.ErrorForCode(resp.ErrorCode)
	}
	if err != nil {
		return nil, err
	}
	logs, now := map[Key]Log{}, time.Now()
	for _, dir := range resp.Dirs {
		for _, t := range dir.Topics {
			for _, p := range t.Partitions {
				load, counted := loadtag.Get(&p)
				if !counted { // a log's growth is its writes, unless segments have just been deleted
					load.Appended = p.Size
				}
				if !p.IsFuture {
					logs[Key{t.Topic, p.Partition}] = Log{max(p.Size, 0), now, load}
				}
			}
		}
	}
	return logs, nil
}

// Measure fills in the partitions' sizes, and their rates over a window unless that is 0. If any live
// broker fails to answer it changes nothing, since its partitions would pass for empty.
func Measure(ctx context.Context, c *balancer.Cluster, brokers Brokers, window time.Duration) error {
	first, err := sample(ctx, c, brokers)
	last := first
	if err == nil && window > 0 {
		select {
		case <-time.After(window):
		case <-ctx.Done():
		}
		last, err = sample(ctx, c, brokers)
	}
	if err != nil {
		return err
	}
	for i := range c.Partitions {
		p := &c.Partitions[i]
		for _, id := range p.Replicas {
			was, seen := first[id][KeyOf(p)]
			now := last[id][KeyOf(p)]
			p.Bytes = max(p.Bytes, now.Bytes)
			// A counter that has fallen has started again, and says nothing.
			if seconds := now.at.Sub(was.at).Seconds(); seen && seconds > 0 {
				p.WriteRate = max(p.WriteRate, int64(float64(now.load.Appended-was.load.Appended)/seconds))
				p.ReadRate += max(int64(float64(now.load.Consumed-was.load.Consumed)/seconds), 0)
			}
		}
	}
	measureRecent(ctx, c, brokers)
	return nil
}

func sample(ctx context.Context, c *balancer.Cluster, brokers Brokers) (map[int32]map[Key]Log, error) {
	var mu sync.Mutex
	all := map[int32]map[Key]Log{}
	return all, eachLive(ctx, c, func(ctx context.Context, id int32) error {
		logs, err := Logs(ctx, brokers(id))
		if err != nil {
			return fmt.Errorf("describing the logs of broker %d: %w", id, err)
		}
		mu.Lock()
		defer mu.Unlock()
		all[id] = logs
		return nil
	})
}

func eachLive(ctx context.Context, c *balancer.Cluster, visit func(ctx context.Context, id int32) error) error {
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(parallelBrokers)
	for _, b := range c.Brokers {
		if !b.Fenced {
			group.Go(func() error {
				ctx, cancel := context.WithTimeout(ctx, brokerTimeout)
				defer cancel()
				return visit(ctx, b.ID)
			})
		}
	}
	return group.Wait()
}
