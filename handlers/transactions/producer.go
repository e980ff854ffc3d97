package transactions

import (
	"context"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/sluice/sluice/handlers/transactions/internal/txn"
)

const (
	// The versions from which a fenced producer has an error of its own (KIP-588).
	firstInitWithFenced, firstWithFenced = 4, 2

	firstInitWithProducer = 3 // KIP-360
	firstEndInNewEpoch    = 5 // KIP-890
)

// InitTransactional answers an InitProducerId that names a transactional id. It is for
// [recordapi.Options.InitTransactional], and blocks.
func (c *Coordinator) InitTransactional(
	ctx context.Context, req *kmsg.InitProducerIDRequest, resp *kmsg.InitProducerIDResponse,
) {
	id, asker, given := *req.TransactionalID, txn.Nobody, txn.Nobody
	if req.Version >= firstInitWithProducer {
		asker = txn.Producer{ID: req.ProducerID, Epoch: req.ProducerEpoch}
	}
	err := kerr.InvalidRequest
	if c.opts.Enabled() {
		err = c.do(ctx, id, func(m *machine, now time.Time) (err *kerr.Error) {
			given, err = m.Init(now, id, req.TransactionTimeoutMillis, asker)
			return err
		})
	}
	if err != nil {
		given = txn.Nobody
	}
	resp.ErrorCode = codeFor(err, req.Version >= firstInitWithFenced)
	resp.ProducerID, resp.ProducerEpoch = given.ID, given.Epoch
}

// end answers once the decision is safe. The markers follow.
func (c *Coordinator) end(ctx context.Context, req *kmsg.EndTxnRequest, resp *kmsg.EndTxnResponse) error {
	asker, next := txn.Producer{ID: req.ProducerID, Epoch: req.ProducerEpoch}, txn.Nobody
	err := c.do(ctx, req.TransactionalID, func(m *machine, now time.Time) (err *kerr.Error) {
		if req.Version < firstEndInNewEpoch {
			return m.End(now, req.TransactionalID, asker, req.Commit)
		}
		next, err = m.EndInNewEpoch(now, req.TransactionalID, asker, req.Commit)
		return err
	})
	if err != nil {
		next = txn.Nobody
	}
	resp.ErrorCode = codeFor(err, req.Version >= firstWithFenced)
	resp.ProducerID, resp.ProducerEpoch = next.ID, next.Epoch
	return nil
}

func codeFor(err *kerr.Error, knowsFenced bool) int16 {
	switch {
	case err == nil:
		return 0
	case err == kerr.ProducerFenced && !knowsFenced:
		return kerr.InvalidProducerEpoch.Code
	}
	return err.Code
}
