package groups

import (
	"context"
	"fmt"
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/sluice/sluice/handlers"
	"github.com/sluice/sluice/handlers/journal"
)

// A barrier is the end of a shard's journal at one moment. An answer made then waits until that is
// safe, so that no client hears of what a failover could undo.
type barrier struct {
	shard   *shard
	receipt journal.Receipt
}

// passed reports whether the wait is over, and the refusal if it ended badly.
func (b barrier) passed() (bool, *kerr.Error) {
	safe, err := b.receipt()
	if safe || err != nil {
		return true, forClient(err)
	}
	if b.shard.ctx.Err() != nil {
		return true, kerr.NotCoordinator
	}
	return false, nil
}

// An outcome is what a shard made of one part of a request, and how to turn that part's answer into a refusal.
type outcome struct {
	barrier
	err    *kerr.Error
	refuse func(*kerr.Error)
}

// reply sends the response once every outcome has passed its barrier, or been refused.
func (c *Coordinator) reply(ctx context.Context, call *handlers.Call, outcomes ...outcome) error {
	var shards []*shard
	for _, o := range outcomes {
		if o.err == nil && !slices.Contains(shards, o.shard) {
			shards = append(shards, o.shard)
		}
	}
	call.ReleaseFrame()
	return c.waiting.Await(ctx, call, shards, c.opts.CommitTimeout, func(_ context.Context, last bool) (bool, error) {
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
		o.err = err
		if !passed {
			o.err = kerr.CoordinatorNotAvailable
		}
	}
	if o.err != nil {
		o.refuse(o.err)
	}
	return true
}

// maxEntries is the most groups, members, topics or partitions that one request may name.
const maxEntries = 20_000

// checkEntries returns an error, which closes the connection, if a request is too large to answer.
func checkEntries(count int) error {
	if count > maxEntries {
		return fmt.Errorf("the request names %d groups, members, topics or partitions; the limit is %d", count,
			maxEntries)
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
