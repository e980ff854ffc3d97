package logs

import (
	"cmp"
	"context"
	"iter"
	"slices"

	"github.com/sluice/sluice/handlers/logs/recordapi"
	"github.com/sluice/sluice/protocol/records"
)

// An extent is the part of a span that consumers can see.
type extent struct{ start, end, newest int64 }

func (p *partition) extents(below int64) (extents []extent) {
	p.mu.Lock()
	defer p.mu.Unlock()
	start := p.history.Start
	for _, s := range p.history.Spans {
		if end := min(s.End, below); start < end {
			extents = append(extents, extent{start, end, s.Newest})
		}
		start = s.End
	}
	return extents
}

// batchesIn yields the batches that have offsets in x. An error is the last thing yielded.
func (p *partition) batchesIn(ctx context.Context, x extent, budget *records.Budget) iter.Seq2[records.Batch, error] {
	return func(yield func(records.Batch, error) bool) {
		for next := x.start; next < x.end; {
			run, err := p.readFrom(ctx, next)
			if err != nil {
				yield(nil, err)
				return
			}
			budget.Spend(int64(len(run)))
			for b := range records.Batches(run) {
				if b.BaseOffset() >= x.end || !yield(b, nil) {
					return
				}
				next = max(next+1, b.LastOffset()+1)
			}
		}
	}
}

// readFrom returns some batches, starting with the one that holds offset. It may block.
func (p *partition) readFrom(ctx context.Context, offset int64) ([]byte, error) {
	slice, err := p.Read(recordapi.Query{Offset: offset, MaxBytes: scanBytes, Below: p.durable.Load(), AtLeastOne: true})
	if err != nil || slice.Length == 0 {
		return nil, err
	}
	return slice.Load(ctx)
}

// timestamps is [records.Batch.Timestamps], in its turn.
func (p *partition) timestamps(ctx context.Context, b records.Batch, budget *records.Budget,
	visit func(offset, timestamp int64) bool,
) error {
	if p.e.writer.instant { // the search is on a worker, and those are few
		return b.Timestamps(budget, visit)
	}
	return p.e.inflaters.run(ctx, b, func() error { return b.Timestamps(budget, visit) })
}

// FirstAtOrAfter implements [recordapi.Partition].
func (p *partition) FirstAtOrAfter(ctx context.Context, target int64, budget *records.Budget) (recordapi.Match, error) {
	match := recordapi.NoMatch
	for _, x := range p.extents(p.durable.Load()) {
		if x.newest < target {
			continue
		}
		for b, err := range p.batchesIn(ctx, x, budget) {
			if err == nil && b.MaxTimestamp() >= target {
				err = p.timestamps(ctx, b, budget, func(offset, timestamp int64) bool {
					if offset >= x.start && timestamp >= target {
						match = recordapi.Match{Offset: offset, Timestamp: timestamp, LeaderEpoch: b.LeaderEpoch()}
					}
					return match == recordapi.NoMatch
				})
			}
			if err != nil || match != recordapi.NoMatch {
				return match, err
			}
		}
	}
	return match, nil
}

// MaxTimestamp implements [recordapi.Partition].
func (p *partition) MaxTimestamp(ctx context.Context, below int64, budget *records.Budget) (int64, error) {
	extents := p.extents(below)
	slices.SortFunc(extents, func(a, b extent) int { return cmp.Compare(b.newest, a.newest) })
	largest := int64(records.NoTimestamp)
	for _, x := range extents {
		if x.newest <= largest {
			break
		}
		for b, err := range p.batchesIn(ctx, x, budget) {
			if err == nil && b.BaseOffset() >= x.start {
				largest = max(largest, b.MaxTimestamp())
			} else if err == nil {
				err = p.timestamps(ctx, b, budget, func(offset, timestamp int64) bool {
					if offset >= x.start {
						largest = max(largest, timestamp)
					}
					return true
				})
			}
			if err != nil {
				return records.NoTimestamp, err
			}
		}
	}
	return largest, nil
}
