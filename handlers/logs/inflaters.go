package logs

import (
	"context"
	"runtime"

	"golang.org/x/sync/semaphore"

	"github.com/sluice/sluice/protocol/records"
)

// inflaters bounds the batches that are being decompressed off the workers. Each may take
// [records.MaxInflatedBytes] for a request of a few hundred bytes, and every connection may ask at once.
type inflaters struct{ places *semaphore.Weighted }

func newInflaters() inflaters { return inflaters{semaphore.NewWeighted(int64(runtime.GOMAXPROCS(0)))} }

// run calls read, which must not block, once there is a place for the batch. It need not be valid.
func (in inflaters) run(ctx context.Context, b records.Batch, read func() error) error {
	if len(b) >= records.HeaderSize && b.Codec() != records.None {
		if err := in.places.Acquire(ctx, 1); err != nil {
			return err
		}
		defer in.places.Release(1)
	}
	return read()
}
