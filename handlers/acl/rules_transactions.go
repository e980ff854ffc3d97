package acl

import (
	"cmp"
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
)

func initProducerID(r review, req *kmsg.InitProducerIDRequest) error {
	switch {
	case req.TransactionalID != nil:
		return r.need(write, TransactionalID(*req.TransactionalID))
	case r.may(idempotentWrite, Cluster()), r.rights.AllowsSome(write, kmsg.ACLResourceTypeTopic): // KIP-679
		return nil
	default:
		return r.need(idempotentWrite, Cluster())
	}
}

func addPartitionsToTxn(r review, req *kmsg.AddPartitionsToTxnRequest) error {
	const firstBetweenBrokers = 4 // KIP-890
	if req.Version >= firstBetweenBrokers {
		return r.needAtTop(clusterAction, Cluster())
	}
	if err := r.need(write, TransactionalID(req.TransactionalID)); err != nil {
		return err
	}
	isRefused := func(t kmsg.AddPartitionsToTxnRequestTopic) bool { return !r.may(write, Topic(t.Topic)) }
	switch {
	case !slices.ContainsFunc(req.Topics, isRefused):
		return nil
	case r.isRaw():
		return r.needOnTopics(write)
	}
	return r.refuseTopics(func(topic string) *kerr.Error { // all or nothing
		return cmp.Or(r.decide(write, Topic(topic)), kerr.OperationNotAttempted)
	})
}

func addOffsetsToTxn(r review, req *kmsg.AddOffsetsToTxnRequest) error {
	return r.needForOffsets(req.TransactionalID, req.Group)
}

func txnOffsetCommit(r review, req *kmsg.TxnOffsetCommitRequest) error {
	if err := r.needForOffsets(req.TransactionalID, req.Group); err != nil {
		return err
	}
	return r.needOnTopics(read)
}

func (r review) needForOffsets(transactionalID, group string) error {
	if err := r.need(write, TransactionalID(transactionalID)); err != nil {
		return err
	}
	return r.need(read, Group(group))
}

func endTxn(r review, req *kmsg.EndTxnRequest) error {
	return r.need(write, TransactionalID(req.TransactionalID))
}

// writeTxnMarkers comes from a coordinator, or from an operator who aborts a transaction by hand (KIP-664).
func writeTxnMarkers(r review) error {
	if r.may(alter, Cluster()) {
		return nil
	}
	return r.need(clusterAction, Cluster())
}

func describeTransactions(r review, req *kmsg.DescribeTransactionsRequest) error {
	if err := r.needOnEach(describe, TransactionalID, &req.TransactionalIDs); err != nil {
		return err
	}
	isShown := func(t *kmsg.DescribeTransactionsResponseTransactionStateTopic) bool {
		return r.may(describe, Topic(t.Topic))
	}
	return amend(r, func(resp *kmsg.DescribeTransactionsResponse) {
		for i, state := range resp.TransactionStates {
			resp.TransactionStates[i].Topics = only(state.Topics, isShown)
		}
	})
}

func listTransactions(r review) error {
	return amend(r, func(resp *kmsg.ListTransactionsResponse) {
		resp.TransactionStates = only(resp.TransactionStates, func(s *kmsg.ListTransactionsResponseTransactionState) bool {
			return r.may(describe, TransactionalID(s.TransactionalID))
		})
	})
}
