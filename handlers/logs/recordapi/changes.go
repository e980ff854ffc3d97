package recordapi

import (
	"context"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/sluice/sluice/handlers"
	"github.com/sluice/sluice/handlers/logs/internal/reject"
)

var (
	errTimedOut = reject.With(kerr.RequestTimedOut, "the change was accepted, but not made safe in time")
	errStopping = reject.With(kerr.NotLeaderForPartition, "the change was accepted, but the server is stopping")
)

// A change is a write or a deletion that has begun, and waits for replicas or for storage.
type change struct {
	partition Partition
	pending   Pending
	fail      func(error)
}

// settle reports whether the change's answer is final.
func (ch change) settle() bool {
	done, err := ch.pending()
	if err != nil {
		ch.fail(err)
	}
	return done
}

// block waits for the answer without a call, on the caller's goroutine.
func (ch change) block(ctx context.Context) {
	if ch.settle() {
		return
	}
	changed, watchers := make(chan struct{}, 1), ch.partition.Watchers()
	watchers.listen(changed)
	defer watchers.stopListening(changed)
	for !ch.settle() {
		select {
		case <-changed:
		case <-ctx.Done():
			ch.fail(errTimedOut)
			return
		}
	}
}

func (s *server) awaitChanges(ctx context.Context, c *handlers.Call, changes []change, timeoutMillis int32) error {
	if len(changes) == 0 {
		return nil
	}
	partitions := make([]Partition, len(changes))
	for i, ch := range changes {
		partitions[i] = ch.partition
	}
	timeout := min(time.Duration(timeoutMillis)*time.Millisecond, maxWriteWait)
	deadline := time.Now().Add(timeout)
	return s.Backend.Await(ctx, c, partitions, timeout, func(_ context.Context, last bool) (bool, error) {
		changes = slices.DeleteFunc(changes, change.settle)
		if last {
			for _, ch := range changes {
				ch.fail(whyUnfinished(deadline))
			}
		}
		return len(changes) == 0, nil
	})
}

func whyUnfinished(deadline time.Time) error {
	if time.Now().Before(deadline) {
		return errStopping
	}
	return errTimedOut
}
