package recordapi

import (
	"cmp"
	"context"
	"slices"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/sluice/sluice/handlers/logs/producers"
)

const (
	// readCommitted is the isolation level at which a log ends at its last stable offset (KIP-98).
	readCommitted = 1

	// maxReplyAborted is the number of aborted transactions after which a reply takes no more records.
	maxReplyAborted = 50_000

	// lookAheadBytes is how much is read at a time, in search of markers.
	lookAheadBytes = 256 << 10
)

type abortedTransaction = kmsg.FetchResponseTopicPartitionAbortedTransaction

// end is where the log ends for a consumer.
func (s *Standing) end(isolation int8) int64 {
	if isolation == readCommitted {
		return s.LastStable
	}
	return s.HighWatermark
}

// tellAborted lists the transactions whose records the client must skip. If the log has not listed them all,
// the rest are left to findAborted.
func (r *partitionRead) tellAborted(aborted producers.Aborted) {
	r.unlisted = nil
	if aborted.Unlisted > 0 {
		r.unlisted = new(aborted)
	}
	told := make([]abortedTransaction, len(aborted.Ranges))
	for i, t := range aborted.Ranges {
		told[i] = abortedTransaction{ProducerID: t.ProducerID, FirstOffset: t.First}
	}
	slices.SortFunc(told, func(a, b abortedTransaction) int { return cmp.Compare(a.FirstOffset, b.FirstOffset) })
	r.answer.AbortedTransactions = told
}

// findAborted follows the transactions in the batches that are to be sent to their markers. It may block.
func (f *fetchPlan) findAborted(ctx context.Context, r *partitionRead, batches []byte) error {
	aborted := r.unlisted
	err := aborted.Complete(batches, func(offset int64) ([]byte, error) {
		slice, err := r.partition.Read(Query{
			Offset: offset, MaxBytes: lookAheadBytes, Below: r.answer.HighWatermark, AtLeastOne: true,
		})
		defer slice.release()
		if err := cmp.Or(err, ctx.Err()); err != nil {
			return nil, err
		}
		return slice.bytes(ctx)
	})
	r.tellAborted(*aborted)
	_, deposed := f.standing(r.partition, r.leaderEpoch)
	return cmp.Or(deposed, err)
}
