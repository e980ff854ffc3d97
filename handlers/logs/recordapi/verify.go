package recordapi

import (
	"context"
	"errors"
	"slices"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/sluice/sluice/handlers/logs/internal/reject"
	"github.com/sluice/sluice/handlers/logs/producers"
)

const (
	firstProduceWithAbortable = 11
	firstProduceThatAdds      = 12 // KIP-890

	// verifyWait is how long a request's batches may wait for their coordinator.
	verifyWait = 5 * time.Second

	// While the last transaction is still ending, the coordinator is asked again for up to concurrentWait,
	// after a pause that doubles between the other two.
	concurrentWait                 = time.Second
	minVerifyPause, maxVerifyPause = 250 * time.Microsecond, 20 * time.Millisecond

	// maxVerifications is how often a batch is verified, if the log keeps changing meanwhile.
	maxVerifications = 3
)

var (
	errNoTransactionalID = reject.With(kerr.TransactionalIDAuthorizationFailed,
		"a request with a transactional batch must name its transactional id")
	errTwoProducers = reject.With(kerr.InvalidProducerIDMapping,
		"a request's transactional batches must have one producer id and epoch")
	errNotAdded = reject.With(kerr.InvalidTxnState, "the partition was not added to the transaction")
	errFenced   = reject.With(kerr.InvalidProducerEpoch, "the transactional id has a later producer")
)

// verifyAndAppend makes the writes that would open a transaction, if its coordinator allows them.
func (pr *production) verifyAndAppend(ctx context.Context, held []write) {
	asking, cancel := context.WithTimeout(ctx, verifyWait)
	defer cancel()
	first := held[0].sent
	held = pr.refuseWhere(held, func(w *write) error {
		if w.sent.ProducerID() != first.ProducerID() || w.sent.ProducerEpoch() != first.ProducerEpoch() {
			return errTwoProducers
		}
		return nil
	})
	for range maxVerifications {
		held = pr.refuseWhere(held, pr.noteStanding)
		held = pr.appendHeld(ctx, pr.verify(asking, held))
	}
	pr.refuseWhere(held, func(*write) error { return producers.ErrUnverified })
}

// refuseWhere returns the writes for which check, which is given each in order, has no error.
func (pr *production) refuseWhere(held []write, check func(*write) error) []write {
	kept := held[:0]
	for i := range held {
		if err := check(&held[i]); err != nil {
			pr.fail(held[i].answer, pr.req.Version, err)
		} else {
			kept = append(kept, held[i])
		}
	}
	return kept
}

// noteStanding comes before the coordinator is asked, so that the log can tell if a marker came after.
func (pr *production) noteStanding(w *write) error {
	standing, err := w.partition.Leading(NoEpoch)
	if err != nil {
		return err
	}
	_, end := w.partition.Bounds()
	w.verified = &producers.Verified{
		LeaderEpoch: standing.LeaderEpoch, End: end, Serial: pr.ended, Implicit: pr.req.Version >= firstProduceThatAdds,
	}
	return nil
}

// verify returns the writes that the coordinator allows, and refuses the others.
func (pr *production) verify(ctx context.Context, held []write) []write {
	if len(held) == 0 {
		return nil
	}
	v := Verification{
		TransactionalID: strings.Clone(*pr.req.TransactionID), Add: pr.req.Version >= firstProduceThatAdds,
		ProducerID: held[0].sent.ProducerID(), ProducerEpoch: held[0].sent.ProducerEpoch(), Ended: pr.ended,
	}
	for _, w := range held {
		v.Partitions = append(v.Partitions, TopicPartition{w.topic.Name(), w.answer.Partition})
	}
	results := pr.ask(ctx, v)
	if results == nil {
		return held
	}
	return pr.refuseWhere(held, func(*write) error {
		result := results[0]
		results = results[1:]
		return forProducer(result, pr.req.Version)
	})
}

func (s *server) ask(ctx context.Context, v Verification) []error {
	isConcurrent := func(err error) bool { return errors.Is(err, kerr.ConcurrentTransactions) }
	began := time.Now()
	for pause := minVerifyPause; ; pause = min(2*pause, maxVerifyPause) {
		results := s.Transactions.Verify(ctx, v)
		if !slices.ContainsFunc(results, isConcurrent) || time.Since(began) > concurrentWait {
			return results
		}
		select {
		case <-time.After(pause):
		case <-ctx.Done():
			return results
		}
	}
}

// forProducer turns a coordinator's answer into one that the client understands in a Produce reply.
func forProducer(answer error, version int16) error {
	code, isCode := errors.AsType[*kerr.Error](answer)
	switch {
	case answer == nil, errors.Is(answer, kerr.ConcurrentTransactions) && version >= firstProduceThatAdds:
		return answer
	case !isCode:
		return reject.With(kerr.NotEnoughReplicas, "the transaction's coordinator did not answer")
	}
	switch code.Code {
	case kerr.ProducerFenced.Code:
		return errFenced
	case kerr.InvalidTxnState.Code, kerr.ClusterAuthorizationFailed.Code:
		return errNotAdded
	case kerr.TransactionAbortable.Code:
		if version < firstProduceWithAbortable {
			return errNotAdded
		}
	case kerr.ConcurrentTransactions.Code, kerr.NotCoordinator.Code, kerr.CoordinatorNotAvailable.Code,
		kerr.CoordinatorLoadInProgress.Code, kerr.NetworkException.Code, kerr.OperationNotAttempted.Code:
		// Every client retries on this code, and none asks for metadata first.
		return reject.With(kerr.NotEnoughReplicas, "the transaction cannot be verified just now: %s", code.Message)
	}
	return answer
}
