package recordapi

import (
	"cmp"
	"context"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/sluice/sluice/protocol/records"
)

const (
	// A reply that holds sparingFiles open copies its further slices, if they have up to copiedBytes.
	// At maxFetchFiles it takes no larger ones. Those left out go first in a session's next fetch, and
	// clients without one rotate their partitions.
	sparingFiles  = 32
	maxFetchFiles = 256
	copiedBytes   = 64 << 10

	// followerCopyBytes is as much as a reply may hold without waiting for the byte budget, where a
	// follower would queue behind slow consumers.
	followerCopyBytes = 64 << 10

	maxSlowReads = 2048
)

type partitionRead struct {
	partition        Partition
	leaderEpoch      int32
	offset, maxBytes int64
	knownWatermark   int64 // a follower is answered soon after there is a higher one (KIP-1166)
	knownStart       int64 // or a higher start, for which DeleteRecords may be waiting
	throttled        bool
	copied           bool // the slice has only its length, until copyNow
	slice            Slice
	answer           *kmsg.FetchResponseTopicPartition
}

// A tally is what one attempt at a fetch has taken so far.
type tally struct {
	bytes, allowance int64
	copyRoom         int64 // how much more may be copied from files
	files, slowReads int
	pressing         bool // waiting adds nothing, as for a reader that is behind
}

func (f *fetchPlan) newTally() tally {
	if f.follower == nil {
		return tally{copyRoom: maxFetchBytes}
	}
	return tally{allowance: f.follower.allowance, copyRoom: followerCopyBytes}
}

func (f *fetchPlan) worthSending(t tally) bool {
	return t.pressing || t.bytes >= f.minBytes || f.urgent
}

// take gives a read its slice of the log, within what the reads before it have left.
func (f *fetchPlan) take(r *partitionRead, t *tally) {
	// The first batch goes out whatever its size, or a consumer could stall on it (KIP-74).
	q := Query{Offset: r.offset, MaxBytes: min(r.maxBytes, f.maxBytes-t.bytes), AtLeastOne: t.bytes == 0}
	copyable := min(copiedBytes, t.copyRoom)
	switch {
	case t.slowReads == maxSlowReads:
		q.MaxBytes = 0
	case t.files == maxFetchFiles:
		q.MaxBytes = min(q.MaxBytes, copyable)
	}
	if r.throttled {
		q.MaxBytes, q.AtLeastOne = min(q.MaxBytes, t.allowance), q.AtLeastOne && t.allowance > 0
	}
	err := r.read(q, f.follower != nil)
	if err == nil && r.slice.Length == 0 && r.slice.More && min(q.MaxBytes, copyable) >= records.HeaderSize {
		err = r.insist(min(q.MaxBytes, copyable), f.follower != nil)
	}
	if err != nil {
		f.fail(r.answer, err)
		f.urgent = true
		return
	}
	t.bytes += r.slice.Length
	switch {
	case r.slice.Slow:
		t.slowReads++
	case r.slice.File != nil && t.files >= sparingFiles && r.slice.Length <= copyable:
		r.copyLater()
	case r.slice.File != nil:
		t.files++
	}
	if r.copied {
		t.copyRoom -= r.slice.Length
	}
	if r.throttled {
		t.allowance -= r.slice.Length
		if r.slice.Length == 0 {
			return // it is behind, but an answer now would only be asked for again
		}
	}
	t.pressing = t.pressing || r.slice.More || f.follower != nil && f.follower.hasNews(r)
}

// insist tries again after a read that gave nothing, in case the backend was only short of descriptors.
func (r *partitionRead) insist(maxBytes int64, byFollower bool) error {
	if err := r.read(Query{Offset: r.offset, MaxBytes: maxBytes, AtLeastOne: true}, byFollower); err != nil {
		return err
	}
	switch {
	case r.slice.Length > maxBytes:
		r.slice.release()
		r.slice.More = true
	case r.slice.File != nil:
		r.copyLater()
	}
	return nil
}

// copyLater gives up the slice's file. The records are read again once the reply has room for them.
func (r *partitionRead) copyLater() {
	length, more := r.slice.Length, r.slice.More
	r.slice.release()
	r.slice.Length, r.slice.More = length, more
	r.copied = true
}

// copyNow is the second half of copyLater.
func (r *partitionRead) copyNow(ctx context.Context, byFollower bool) ([]byte, error) {
	if err := r.read(Query{Offset: r.offset, MaxBytes: r.slice.Length, AtLeastOne: true}, byFollower); err != nil {
		return nil, err
	}
	defer r.slice.release()
	switch {
	case r.slice.Length == 0:
		return nil, nil
	case r.slice.Load != nil:
		return r.slice.Load(ctx)
	}
	batches := make([]byte, r.slice.Length)
	_, err := r.slice.File.ReadAt(batches, r.slice.Offset)
	return batches, err
}

func (r *partitionRead) read(q Query, byFollower bool) error {
	r.copied = false
	standing, err := r.partition.Leading(r.leaderEpoch)
	if err != nil {
		return err
	}
	q.Below = standing.HighWatermark
	if byFollower {
		q.Below = Uncommitted
	}
	r.slice, err = r.partition.Read(q)
	if byFollower {
		r.answer.LogStartOffset = r.slice.Start // if it is out of range, it restarts there
	}
	// If the leadership ended meanwhile, what was read, or found missing, may be another leader's doing.
	if r.slice.Length > 0 || err != nil {
		if _, deposed := r.partition.Leading(standing.LeaderEpoch); deposed != nil || err != nil {
			r.slice.release()
			return cmp.Or(deposed, err)
		}
	}
	// There are no transactions, so all that is committed is stable.
	r.answer.HighWatermark, r.answer.LastStableOffset = standing.HighWatermark, standing.HighWatermark
	r.answer.LogStartOffset = r.slice.Start
	return nil
}

// release is for a fetch that goes on waiting, which keeps no file open.
func (f *fetchPlan) release() {
	for i := range f.reads {
		if slice := &f.reads[i].slice; slice.Length > 0 {
			slice.release()
		}
	}
}
