package commitlog

import (
	"context"
	"errors"
	"hash/maphash"
	"math"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/sluice/sluice/protocol/records"
)

// Compaction says when a log is compacted, and what is spared.
type Compaction struct {
	MinDirtyRatio   float64 // min.cleanable.dirty.ratio
	MinLagMillis    int64   // min.compaction.lag.ms
	MaxLagMillis    int64   // max.compaction.lag.ms, or 0 for no limit
	TombstoneMillis int64   // delete.retention.ms
	MaxKeys         int     // that one pass remembers; records after those wait for the next

	Throttle Throttle // nil for no limit
}

// errOvertaken ends a pass whose log has been truncated, or has lost segments, since it began.
var errOvertaken = errors.New("the log has changed")

// A pass is one compaction of a log.
type pass struct {
	log   *Log
	cuts  int    // the log's, when the pass began
	views []view // the segments that may be rewritten
	start int64  // the log's

	from, to  int64 // the offsets whose keys are in latest
	seeds     [2]maphash.Seed
	latest    map[[2]uint64]int64 // the last offset of each key, by its hash
	producers map[int64]bool      // the base offset of each idempotent producer's last committed batch, and marker
	expired   int64               // tombstones below this offset go
	epoch     int32               // of the last batch seen

	now, horizon int64          // the second is when a marker that is not needed now may go
	remains      map[int64]bool // for each producer with records since its last marker, whether any is kept

	newTombstones bool
	throttle      Throttle
}

// Compact removes records that a later one with the same key has replaced, if enough are new since
// the last time, one is overdue or a tombstone has expired, and reports whether it made a pass. It leaves alone the
// active segment and any not wholly below committed and stable. Calls for one directory must not overlap.
// Aborted records are removed too, and so is a marker whose records have been gone for a tombstone's time.
//
// A reader sees each segment either before or after, and so does Open after a crash.
func (l *Log) Compact(ctx context.Context, rules Compaction, committed int64, now time.Time) (bool, error) {
	if err := l.rollIfOverdue(&rules, now.UnixMilli()); err != nil {
		return false, err
	}
	p := l.plan(rules, committed, now.UnixMilli())
	if p == nil {
		return false, nil
	}
	p.throttle = rules.Throttle
	began := time.Now()
	err := p.run(ctx, rules.MaxKeys)
	if err == nil {
		err = l.amend(func(c *checkpoint) {
			if l.cuts == p.cuts {
				p.record(c, rules, now.Add(time.Since(began)).UnixMilli())
			}
		})
	}
	if errors.Is(err, errOvertaken) || errors.Is(err, kerr.OffsetOutOfRange) {
		return false, nil
	}
	return err == nil, err
}

// plan returns nil if no pass is due.
func (l *Log) plan(rules Compaction, committed, now int64) *pass {
	l.mu.RLock()
	defer l.mu.RUnlock()
	p := pass{log: l, cuts: l.cuts, start: l.bounds().Start, epoch: NoEpoch}
	p.now, p.horizon, p.remains = now, now+min(rules.TombstoneMillis, math.MaxInt64-now), map[int64]bool{}
	stable := l.history.LastStable(committed)
	p.from = max(p.start, l.checkpoint.Compacted)
	var all, dirty int64
	var overdue bool
	for _, s := range l.segments[:len(l.segments)-1] {
		c := &s.contents
		tooYoung := c.end > p.from && rules.MinLagMillis > 0 && now-c.newest.timestamp < rules.MinLagMillis
		if c.end > stable || tooYoung || slices.Contains(l.unsealed, s) {
			break
		}
		if c.end > p.start {
			p.views, p.to, all = append(p.views, view{*c, s}), c.end, all+c.size
		}
		if c.end > p.from {
			dirty, overdue = dirty+c.size, overdue || rules.overdue(s, now)
		}
	}
	for _, t := range l.checkpoint.Tombstones {
		if now-t.Since >= rules.TombstoneMillis && t.Below <= p.to {
			p.expired = t.Below
		}
	}
	if p.expired == 0 && !overdue && (dirty == 0 || float64(dirty) < rules.MinDirtyRatio*float64(all)) {
		return nil
	}
	p.producers = map[int64]bool{}
	for _, producer := range l.history.Producers {
		if producer.Marker != nil {
			p.producers[producer.Marker.Offset] = true
		}
		for _, b := range slices.Backward(producer.Batches) {
			if b.Offset < committed {
				p.producers[b.Offset] = true
				break
			}
		}
	}
	return new(p)
}

func (p *pass) run(ctx context.Context, maxKeys int) error {
	if err := p.mapKeys(ctx, maxKeys); err != nil {
		return err
	}
	p.views = slices.DeleteFunc(p.views, func(v view) bool { return v.base >= p.to })
	for rest := p.views; len(rest) > 0; {
		n := p.groupSize(rest)
		if err := p.rewrite(ctx, rest[:n]); err != nil {
			return err
		}
		rest = rest[n:]
	}
	return nil
}

// hash is 128 bits under secret seeds, so no two keys share one by chance or by design.
func (p *pass) hash(key []byte) [2]uint64 {
	return [2]uint64{maphash.Bytes(p.seeds[0], key), maphash.Bytes(p.seeds[1], key)}
}

// mapKeys lowers p.to if there are too many.
func (p *pass) mapKeys(ctx context.Context, maxKeys int) error {
	p.seeds, p.latest = [2]maphash.Seed{maphash.MakeSeed(), maphash.MakeSeed()}, map[[2]uint64]int64{}
	return p.log.each(ctx, p.from, &p.to, func(b records.Batch, aborted bool) error {
		if err := p.pace(ctx, b.Size()); err != nil {
			return err
		}
		if aborted {
			return nil
		}
		for r, err := range b.Records() {
			if err != nil {
				return err
			}
			if len(p.latest) >= maxKeys {
				p.to = min(p.to, r.Offset)
			}
			if r.Key != nil && r.Offset >= p.from && r.Offset < p.to {
				p.latest[p.hash(r.Key)] = r.Offset
			}
		}
		return nil
	})
}

// groupSize returns how many segments to merge into one, so that they do not dwindle and pile up.
func (p *pass) groupSize(views []view) int {
	n, size := 1, views[0].size
	for ; n < len(views); n++ {
		if size += views[n].size; size > p.log.segmentBytes.Load() || views[n].end-views[0].base > math.MaxInt32 {
			break
		}
	}
	return n
}

// keeps drops a record that has no key, as Kafka does. It can date only from before the topic was compacted.
func (p *pass) keeps(r records.Record) bool {
	deletes := r.Value == nil
	switch {
	case r.Offset >= p.to:
		return true
	case r.Key == nil || p.latest[p.hash(r.Key)] > r.Offset || deletes && r.Offset < p.expired:
		return false
	}
	p.newTombstones = p.newTombstones || deletes && r.Offset >= p.from
	return true
}

// filter returns nil if nothing of the batch is needed. A header stays without its records if it
// starts an epoch or is its producer's last, since a new replica learns those from it, or if it
// ends the segment, since recovery takes a segment that stops short of the next for a torn one.
func (p *pass) filter(b records.Batch, aborted bool, segmentEnd int64) (records.Batch, error) {
	needed := b.LeaderEpoch() != p.epoch || p.producers[b.BaseOffset()] || b.LastOffset()+1 == segmentEnd
	p.epoch = b.LeaderEpoch()
	if b.Control() && b.Count() > 0 {
		return p.filterMarker(b, needed)
	}
	kept, err := b.Filter(func(r records.Record) bool { return !aborted && p.keeps(r) })
	if err != nil {
		return nil, err
	}
	if b.Transactional() && b.Count() > 0 {
		p.remains[b.ProducerID()] = p.remains[b.ProducerID()] || kept.Count() > 0
	}
	if kept.Count() == 0 && !needed {
		return nil, nil
	}
	return kept, nil
}

// record notes a finished pass. Tombstones get their time only now, when what they delete is gone.
func (p *pass) record(c *checkpoint, rules Compaction, now int64) {
	c.Compacted = max(c.Compacted, p.to)
	c.Tombstones = slices.DeleteFunc(c.Tombstones, func(t tombstone) bool { return t.Below <= p.expired })
	if !p.newTombstones {
		return
	}
	// Entries that are close in time merge into the later one, so there are never more than a few dozen.
	if n := len(c.Tombstones); n >= 2 && now-c.Tombstones[n-2].Since < rules.TombstoneMillis/16 {
		c.Tombstones = c.Tombstones[:n-1]
	}
	c.Tombstones = append(c.Tombstones, tombstone{Below: p.to, Since: now})
}
