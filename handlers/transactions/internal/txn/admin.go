package txn

import (
	"iter"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"
)

// Describe fills in the transactional id that answer names.
func (s *Shard) Describe(answer *kmsg.DescribeTransactionsResponseTransactionState) (found bool) {
	t := s.byID[answer.TransactionalID]
	if t == nil {
		return false
	}
	answer.State, answer.TimeoutMillis, answer.StartTimestamp = t.state.String(), t.timeoutMillis, t.started
	answer.ProducerID, answer.ProducerEpoch = t.producer.ID, t.producer.Epoch
	for _, topic := range t.topics() {
		answer.Topics = append(answer.Topics, kmsg.DescribeTransactionsResponseTransactionStateTopic(topic))
	}
	return true
}

// List yields every id in no particular order, with the start of its last transaction in Unix milliseconds.
func (s *Shard) List() iter.Seq2[kmsg.ListTransactionsResponseTransactionState, int64] {
	return func(yield func(kmsg.ListTransactionsResponseTransactionState, int64) bool) {
		for id, t := range s.byID {
			listed := kmsg.ListTransactionsResponseTransactionState{
				TransactionalID: id, ProducerID: t.producer.ID, TransactionState: t.state.String(),
			}
			if !yield(listed, t.started) {
				return
			}
		}
	}
}

// OpenSince yields the start of each transaction that is ongoing or ending.
func (s *Shard) OpenSince() iter.Seq[time.Time] {
	return func(yield func(time.Time) bool) {
		for _, t := range s.open {
			if !yield(time.UnixMilli(t.started)) {
				return
			}
		}
	}
}
