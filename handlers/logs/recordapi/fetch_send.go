package recordapi

import (
	"context"

	"golang.org/x/sync/errgroup"

	"github.com/sluice/sluice/handlers"
)

// parallelLoads is how many slow reads one fetch makes at once.
const parallelLoads = 16

// send puts the slices in the reply, which releases each file region once it is sent.
func (f *fetchPlan) send(ctx context.Context, c *handlers.Call) error {
	if f.follower != nil {
		f.follower.finish(f.reads)
	}
	var toLoad int64
	for i := range f.reads {
		r := &f.reads[i]
		switch {
		case r.slice.Length == 0:
		case r.slice.Load != nil || r.copied:
			toLoad += r.slice.Length
		default:
			r.answer.RecordBatches = c.Attach(r.slice.FileRegion)
			if f.follower == nil {
				r.partition.CountConsumed(r.slice.Length)
			}
		}
	}
	if toLoad == 0 {
		return nil
	}
	return c.Reserve(ctx, int(toLoad), func(ctx context.Context) error { return f.load(ctx, c) })
}

func (f *fetchPlan) load(ctx context.Context, c *handlers.Call) error {
	var slow []*partitionRead
	for i := range f.reads {
		r := &f.reads[i]
		if r.slice.Slow {
			slow = append(slow, r)
		} else if r.slice.Load != nil || r.copied {
			f.fill(ctx, r)
		}
	}
	if slow == nil {
		return nil
	}
	return handlers.Go(ctx, c, func(ctx context.Context) (struct{}, error) {
		var loads errgroup.Group
		loads.SetLimit(parallelLoads)
		for _, r := range slow {
			loads.Go(func() error {
				f.fill(ctx, r)
				return nil
			})
		}
		return struct{}{}, loads.Wait()
	}, nil)
}

func (f *fetchPlan) fill(ctx context.Context, r *partitionRead) {
	var batches []byte
	var err error
	if r.copied {
		batches, err = f.copyNow(ctx, r)
	} else {
		batches, err = r.slice.Load(ctx)
	}
	if err == nil && r.unlisted != nil {
		err = f.findAborted(ctx, r, batches)
	}
	if err != nil {
		f.fail(r.answer, err)
		return
	}
	r.answer.RecordBatches = batches
	if f.follower == nil {
		r.partition.CountConsumed(int64(len(batches)))
	}
}
