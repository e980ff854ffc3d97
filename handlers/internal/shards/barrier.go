package shards

import (
	"context"
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/sluice/sluice/handlers"
	"github.com/sluice/sluice/handlers/journal"
)

// A Barrier is the end of a shard's journal at one moment. An answer made then waits until that is
// safe, so that no client hears of what a failover could undo.
type Barrier[M Machine] struct {
	Shard   *Shard[M]
	receipt journal.Receipt
}

// passed reports whether the wait is over, and the refusal if it ended badly.
func (b Barrier[M]) passed() (bool, *kerr.Error) {
	safe, err := b.receipt()
	if safe || err != nil {
		return true, b.Shard.forClient(err)
	}
	if b.Shard.ctx.Err() != nil {
		return true, kerr.NotCoordinator
	}
	return false, nil
}

// Wait blocks until the barrier has been passed, or else says what to tell the client. It is not for workers.
func (b Barrier[M]) Wait(ctx context.Context) *kerr.Error {
	for {
		changed := b.Shard.nextChange()
		if passed, err := b.passed(); passed {
			return err
		}
		select {
		case <-changed:
		case <-ctx.Done():
			return kerr.CoordinatorNotAvailable
		}
	}
}

// An Outcome is what a shard made of one part of a request, and how to turn that part's answer into a refusal.
type Outcome[M Machine] struct {
	Barrier[M]
	Err    *kerr.Error
	Refuse func(*kerr.Error)
}

// Reply sends the response once every outcome has passed its barrier, or been refused.
func (set *Set[M]) Reply(ctx context.Context, call *handlers.Call, outcomes ...Outcome[M]) error {
	var shards []*Shard[M]
	for _, o := range outcomes {
		if o.Err == nil && !slices.Contains(shards, o.Shard) {
			shards = append(shards, o.Shard)
		}
	}
	call.ReleaseFrame()
	return set.waiting.Await(ctx, call, shards, set.config.CommitTimeout,
		func(_ context.Context, last bool) (bool, error) {
			outcomes = slices.DeleteFunc(outcomes, func(o Outcome[M]) bool { return o.settle(last) })
			return len(outcomes) == 0, nil
		})
}

func (o Outcome[M]) settle(last bool) (final bool) {
	if o.Err == nil {
		passed, err := o.passed()
		if !passed && !last {
			return false
		}
		o.Err = err
		if !passed {
			o.Err = kerr.CoordinatorNotAvailable
		}
	}
	if o.Err != nil {
		o.Refuse(o.Err)
	}
	return true
}
