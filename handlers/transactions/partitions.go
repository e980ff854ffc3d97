package transactions

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
	"golang.org/x/sync/errgroup"

	"github.com/sluice/sluice/handlers/groups"
	"github.com/sluice/sluice/handlers/logs/recordapi"
	"github.com/sluice/sluice/handlers/transactions/internal/txn"
)

const (
	// firstBatchedAdd is the version of AddPartitionsToTxn from which it is sent by nodes, not by producers.
	firstBatchedAdd = 4

	// parallelAdds is how many transactions of one such request are worked on at once.
	parallelAdds = 256
)

// Verify is [recordapi.Transactions.Verify] for the ids whose shards are led here. Each error is a [kerr.Error].
func (c *Coordinator) Verify(ctx context.Context, v recordapi.Verification) []error {
	if results := c.refuseEach(v.Partitions, false); results != nil {
		return results
	}
	asker := txn.Producer{ID: v.ProducerID, Epoch: v.ProducerEpoch}
	var missing []int
	err := c.do(ctx, v.TransactionalID, func(m *machine, now time.Time) (err *kerr.Error) {
		if m.IsBehind(v.TransactionalID, asker, v.Ended) {
			return kerr.NotCoordinator
		}
		if v.Add {
			return m.Add(now, v.TransactionalID, asker, v.Partitions)
		}
		missing, err = m.Missing(v.TransactionalID, asker, v.Partitions)
		return err
	})
	if err != nil {
		return slices.Repeat([]error{err}, len(v.Partitions))
	}
	if missing == nil {
		return nil
	}
	results := make([]error, len(v.Partitions))
	for _, i := range missing {
		results[i] = kerr.TransactionAbortable
	}
	return results
}

// refuseEach returns nil if a transaction may have all of the partitions, and otherwise an error for each.
func (c *Coordinator) refuseEach(partitions []txn.Partition, fromProducer bool) (results []error) {
	for i, p := range partitions {
		var err error
		switch {
		case p.Topic == StateTopic, p.Topic == groups.OffsetsTopic && fromProducer:
			err = kerr.TopicAuthorizationFailed
		case !c.exists(p):
			err = kerr.UnknownTopicOrPartition
		default:
			continue
		}
		if results == nil {
			results = slices.Repeat([]error{kerr.OperationNotAttempted}, len(partitions))
		}
		results[i] = err
	}
	return results
}

func (c *Coordinator) exists(p txn.Partition) bool {
	return p.Partition >= 0 && int(p.Partition) < c.opts.Cluster.Partitions(p.Topic)
}

// addPartitions works on the batched form, and converts a producer's request to it.
func (c *Coordinator) addPartitions(
	ctx context.Context, req *kmsg.AddPartitionsToTxnRequest, resp *kmsg.AddPartitionsToTxnResponse,
) error {
	asked := req.Transactions
	if req.Version < firstBatchedAdd {
		asked = []kmsg.AddPartitionsToTxnRequestTransaction{batched(req)}
	}
	if err := checkEntries(countEntries(asked)); err != nil {
		return err
	}
	resp.Transactions = make([]kmsg.AddPartitionsToTxnResponseTransaction, len(asked))
	var others errgroup.Group
	others.SetLimit(parallelAdds)
	for i, t := range asked {
		answer := func() error {
			resp.Transactions[i] = c.addTo(ctx, req.Version, t)
			return nil
		}
		if i < len(asked)-1 {
			others.Go(answer)
		} else {
			_ = answer()
		}
	}
	_ = others.Wait() // none fails
	if req.Version < firstBatchedAdd {
		unbatch(resp)
	}
	return nil
}

func (c *Coordinator) addTo(
	ctx context.Context, version int16, t kmsg.AddPartitionsToTxnRequestTransaction,
) kmsg.AddPartitionsToTxnResponseTransaction {
	v := recordapi.Verification{
		TransactionalID: t.TransactionalID, ProducerID: t.ProducerID, ProducerEpoch: t.ProducerEpoch, Add: !t.VerifyOnly,
		Ended: recordapi.SerialIn(t.UnknownTags),
	}
	for _, topic := range t.Topics {
		for _, index := range topic.Partitions {
			v.Partitions = append(v.Partitions, txn.Partition{Topic: topic.Topic, Partition: index})
		}
	}
	results := c.refuseEach(v.Partitions, version < firstBatchedAdd)
	if results == nil {
		results = c.Verify(ctx, v)
	}
	answer := kmsg.AddPartitionsToTxnResponseTransaction{TransactionalID: t.TransactionalID}
	for _, topic := range t.Topics {
		answered := kmsg.AddPartitionsToTxnResponseTransactionTopic{Topic: topic.Topic}
		for _, index := range topic.Partitions {
			var err *kerr.Error
			if results != nil {
				err, _ = results[0].(*kerr.Error) //nolint:errorlint // Verify wraps none
				results = results[1:]
			}
			answered.Partitions = append(answered.Partitions, kmsg.AddPartitionsToTxnResponseTransactionTopicPartition{
				Partition: index, ErrorCode: codeFor(err, version >= firstWithFenced),
			})
		}
		answer.Topics = append(answer.Topics, answered)
	}
	return answer
}

func batched(req *kmsg.AddPartitionsToTxnRequest) kmsg.AddPartitionsToTxnRequestTransaction {
	t := kmsg.AddPartitionsToTxnRequestTransaction{
		TransactionalID: req.TransactionalID, ProducerID: req.ProducerID, ProducerEpoch: req.ProducerEpoch,
	}
	for _, topic := range req.Topics {
		t.Topics = append(t.Topics, kmsg.AddPartitionsToTxnRequestTransactionTopic(topic))
	}
	return t
}

func unbatch(resp *kmsg.AddPartitionsToTxnResponse) {
	for _, t := range resp.Transactions[0].Topics {
		topic := kmsg.AddPartitionsToTxnResponseTopic{Topic: t.Topic}
		for _, p := range t.Partitions {
			topic.Partitions = append(topic.Partitions, kmsg.AddPartitionsToTxnResponseTopicPartition(p))
		}
		resp.Topics = append(resp.Topics, topic)
	}
	resp.Transactions = nil
}

func (c *Coordinator) addOffsets(
	ctx context.Context, req *kmsg.AddOffsetsToTxnRequest, resp *kmsg.AddOffsetsToTxnResponse,
) error {
	err := kerr.CoordinatorNotAvailable
	if count := c.opts.Cluster.Partitions(groups.OffsetsTopic); count > 0 {
		offsets := []txn.Partition{{Topic: groups.OffsetsTopic, Partition: groups.ShardOf(req.Group, count)}}
		err = c.do(ctx, req.TransactionalID, func(m *machine, now time.Time) *kerr.Error {
			return m.Add(now, req.TransactionalID, txn.Producer{ID: req.ProducerID, Epoch: req.ProducerEpoch}, offsets)
		})
	}
	resp.ErrorCode = codeFor(err, req.Version >= firstWithFenced)
	return nil
}

// countEntries is the largest of the numbers of transactions, topics and partitions.
func countEntries(asked []kmsg.AddPartitionsToTxnRequestTransaction) int {
	var topics, partitions int
	for _, t := range asked {
		topics += len(t.Topics)
		for _, topic := range t.Topics {
			partitions += len(topic.Partitions)
		}
	}
	return max(len(asked), topics, partitions)
}

// checkEntries returns an error, which closes the connection, if a request is too large to answer.
func checkEntries(count int) error {
	if count > recordapi.MaxEntries {
		return fmt.Errorf("the request names %d transactions, producers, states, topics or partitions; the limit is %d",
			count, recordapi.MaxEntries)
	}
	return nil
}
