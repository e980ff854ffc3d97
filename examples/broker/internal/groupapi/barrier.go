package groupapi

import (
	"context"
	"fmt"
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/sluice/sluice/examples/broker/internal/replica"
	"github.com/sluice/sluice/handlers"
)

// A barrier is the end of a shard's log at one moment. An answer made then waits until that is
// committed, so that no client hears of what a failover could undo.
type barrier struct {
	shard *shard
	write replica.Write
}

func (b barrier) passed() (bool, error) {
	standing, err := b.shard.partition.Leading(b.shard.leaderEpoch)
	if err != nil || !standing.Settled {
		return err != nil, err
	}
	return b.write.Done()
}

// An outcome is what a shard made of one part of a request, and how to turn that part's answer into a refusal.
type outcome struct {
	barrier
	err    *kerr.Error
	refuse func(*kerr.Error)
}

// reply sends the response once every outcome has passed its barrier, or been refused.
func (c *Coordinator) reply(ctx context.Context, call *handlers.Call, outcomes ...outcome) error {
	var partitions []*replica.Partition
	for _, o := range outcomes {
		if o.err == nil && !slices.Contains(partitions, o.shard.partition) {
			partitions = append(partitions, o.shard.partition)
		}
	}
	call.ReleaseFrame()
	return c.opts.Replicas.Committed.Await(ctx, call, partitions, c.opts.CommitTimeout, func(_ context.Context, last bool) (bool, error) {
		outcomes = slices.DeleteFunc(outcomes, func(o outcome) bool { return o.settle(last) })
		return len(outcomes) == 0, nil
	})
}

func (o outcome) settle(last bool) (final bool) {
	if o.err == nil {
		passed, err := o.passed()
		if !passed && !last {
			return false
		}
		if o.err = forClient(err); !passed {
			o.err = kerr.CoordinatorNotAvailable
		}
	}
	if o.err != nil {
		o.refuse(o.err)
	}
	return true
}

// checkEntries returns an error, which closes the connection, if a request is too large to answer.
func checkEntries(count int) error {
	if count > replica.MaxPartitions {
		return fmt.Errorf("the request names %d groups, members, topics or partitions; the limit is %d", count, replica.MaxPartitions)
	}
	return nil
}

// countEntries is the larger of the numbers of topics and of their partitions.
func countEntries[T any](topics []T, partitionsOf func(*T) int) (partitions int) {
	for i := range topics {
		partitions += partitionsOf(&topics[i])
	}
	return max(partitions, len(topics))
}

// distinct drops repeats, which would multiply the reply's size.
func distinct[T any](entries []T, name func(T) string) []T {
	seen := map[string]bool{}
	return slices.DeleteFunc(entries, func(entry T) (repeated bool) {
		repeated, seen[name(entry)] = seen[name(entry)], true
		return repeated
	})
}
