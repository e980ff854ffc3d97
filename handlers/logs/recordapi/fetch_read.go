package recordapi

import (
	"cmp"
	"context"
	"errors"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/sluice/sluice/handlers/logs/producers"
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
	copied           bool               // the slice has only its length, until copyNow
	unlisted         *producers.Aborted // set if the slice may hold aborted records that the answer does not name yet
	slice            Slice
	answer           *kmsg.FetchResponseTopicPartition
}

// A tally is what one attempt at a fetch has taken so far.
type tally struct {
	bytes, allowance int64
	copyRoom         int64 // how much more may be copied from files
	files, slowReads int
	aborted          int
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
	case t.slowReads == maxSlowReads || t.aborted >= maxReplyAborted:
		q.MaxBytes = 0
	case t.files == maxFetchFiles:
		q.MaxBytes = min(q.MaxBytes, copyable)
	}
	if r.throttled {
		q.MaxBytes, q.AtLeastOne = min(q.MaxBytes, t.allowance), q.AtLeastOne && t.allowance > 0
	}
	err := f.read(r, q)
	if err == nil && r.slice.Length == 0 && r.slice.More && min(q.MaxBytes, copyable) >= records.HeaderSize {
		err = f.insist(r, min(q.MaxBytes, copyable))
	}
	if err != nil {
		f.fail(r.answer, err)
		f.urgent = true
		return
	}
	t.bytes += r.slice.Length
	t.aborted += len(r.answer.AbortedTransactions)
	if r.unlisted != nil && r.slice.Length > 0 {
		r.copyLater()
		r.slice.Slow = true
	}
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
func (f *fetchPlan) insist(r *partitionRead, maxBytes int64) error {
	if err := f.read(r, Query{Offset: r.offset, MaxBytes: maxBytes, AtLeastOne: true}); err != nil {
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
func (f *fetchPlan) copyNow(ctx context.Context, r *partitionRead) ([]byte, error) {
	if err := f.read(r, Query{Offset: r.offset, MaxBytes: r.slice.Length, AtLeastOne: true}); err != nil {
		return nil, err
	}
	defer r.slice.release()
	return r.slice.bytes(ctx)
}

func (f *fetchPlan) read(r *partitionRead, q Query) error {
	r.copied = false
	standing, err := f.standing(r.partition, r.leaderEpoch)
	if err != nil {
		return err
	}
	q.Below = standing.end(f.isolation)
	if f.follower != nil {
		q.Below = Uncommitted
	}
	// The list comes before the records, as compaction removes a transaction's records before it is unlisted.
	var aborted producers.Aborted
	if f.isolation == readCommitted && q.Offset < q.Below {
		aborted = r.partition.Aborted(q.Offset, q.Below)
	}
	r.slice, err = r.partition.Read(q)
	if f.follower != nil {
		r.answer.LogStartOffset = r.slice.Start // if it is out of range, it restarts there
	}
	if standing.Following && errors.Is(err, kerr.OffsetOutOfRange) {
		err = errAskLeader
	}
	// If the leadership ended meanwhile, what was read, or found missing, may be another leader's doing.
	if r.slice.Length > 0 || err != nil {
		if _, deposed := f.standing(r.partition, standing.LeaderEpoch); deposed != nil || err != nil {
			r.slice.release()
			return cmp.Or(deposed, err)
		}
	}
	r.answer.HighWatermark, r.answer.LastStableOffset = standing.HighWatermark, standing.LastStable
	r.answer.LogStartOffset = r.slice.Start
	if r.slice.Length == 0 {
		aborted = producers.Aborted{}
	}
	if f.isolation == readCommitted {
		r.tellAborted(aborted)
	}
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
