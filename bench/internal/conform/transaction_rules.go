package conform

import (
	"math"
	"regexp"
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
)

var transactionUses = map[kmsg.Key]func(*trial){
	kmsg.AddPartitionsToTxn: useTransaction, kmsg.EndTxn: useTransaction,
	kmsg.DescribeTransactions: useTransaction, kmsg.ListTransactions: useTransaction,
	kmsg.AddOffsetsToTxn: func(t *trial) {
		t.byName(kmsg.TxnOffsetCommit, lastOlderTxnCommit)
		useTransactionalOffsets(t)
	},
	kmsg.TxnOffsetCommit: useTransactionalOffsets,
}

func useTransaction(t *trial) {
	x := t.newTransactor()
	x.join()
	x.expectStoredAt(x.write(0), 0)
	described := x.describe()
	t.code("DescribeTransactions", described.ErrorCode, nil)
	t.check(described.StartTimestamp > 0, "the transaction began at %d", described.StartTimestamp)
	equal(t, "the description", described, kmsg.DescribeTransactionsResponseTransactionState{
		TransactionalID: x.transactionalID, State: "Ongoing", TimeoutMillis: x.timeoutMillis, StartTimestamp: described.StartTimestamp,
		ProducerID: x.id, ProducerEpoch: x.epoch,
		Topics: []kmsg.DescribeTransactionsResponseTransactionStateTopic{{Topic: x.name, Partitions: []int32{0}}},
	})
	listed, _ := x.isListed(func(*kmsg.ListTransactionsRequest) {})
	t.check(listed, "the transaction is not listed")
	x.complete(true)
	x.expectEnd(2)
}

var transactionRules = slices.Concat(initRules, addRules, endRules, listRules, transactionalOffsetRules)

var initRules = []Case{
	rule("InitProducerId/takes-over", "a new holder of a transactional id aborts the last one's transaction, and fences it", func(t *trial) {
		t.need(kmsg.InitProducerID, 4)
		x := t.olderTransactor()
		equal(t, "the first epoch", x.epoch, 0)
		equal(t, "the first state", x.describe().State, "Empty")
		x.join()
		x.expectStoredAt(x.write(0), 0)
		old := *x
		x.takeOver()
		t.check(x.id == old.id && x.epoch > old.epoch, "producer %d in epoch %d followed %d in %d", x.id, x.epoch, old.id, old.epoch)
		x.expectEnd(2)
		t.code("the old holder's Produce", old.write(1).ErrorCode, kerr.InvalidProducerEpoch)
		t.code("its AddPartitionsToTxn", old.add(), kerr.ProducerFenced)
		t.code("its EndTxn", old.end(true), kerr.ProducerFenced)
		t.code("its InitProducerId", old.raiseEpoch(), kerr.ProducerFenced)
	}),
	rule("InitProducerId/fenced-in-old-versions", "versions without PRODUCER_FENCED get INVALID_PRODUCER_EPOCH", func(t *trial) {
		t.use(kmsg.InitProducerID, 3)
		for _, key := range []kmsg.Key{kmsg.AddPartitionsToTxn, kmsg.AddOffsetsToTxn, kmsg.EndTxn} {
			t.use(key, 1)
		}
		x := t.newTransactor()
		old := *x
		x.takeOver()
		for _, code := range []int16{old.add(), old.addOffsets(t.newGroup()), old.end(true), old.raiseEpoch()} {
			t.code("the old holder's request", code, kerr.InvalidProducerEpoch)
		}
	}),
	rule("InitProducerId/raises-epoch", "a holder may ask for its next epoch, and a repeat gets the same one", func(t *trial) {
		t.need(kmsg.InitProducerID, 3)
		x := t.newTransactor()
		repeat := *x
		t.code("InitProducerId", x.raiseEpoch(), nil)
		t.code("its repeat", repeat.raiseEpoch(), nil)
		equal(t, "the epochs", []int16{x.epoch, repeat.epoch}, []int16{1, 1})
	}),
	rule("InitProducerId/bad-request", "a timeout out of range, an empty id and an epoch without a producer are refused", func(t *trial) {
		t.need(kmsg.InitProducerID, 3)
		x := *t.newTransactor()
		t.code("an epoch without a producer", x.initAs(-1, 0), kerr.InvalidRequest)
		for _, x.timeoutMillis = range []int32{0, math.MaxInt32} {
			t.code("the timeout", x.raiseEpoch(), kerr.InvalidTransactionTimeout)
		}
		req := kmsg.NewPtrInitProducerIDRequest()
		req.TransactionalID, req.TransactionTimeoutMillis = new(""), waitMillis
		t.code("an empty id", call(x.toCoordinator(), req).ErrorCode, kerr.InvalidRequest)
	}),
}

var addRules = []Case{
	rule("AddPartitionsToTxn/unknown-partition", "if one partition is unknown, none is added", func(t *trial) {
		x := t.olderTransactor()
		equal(t, "the codes", x.addPartitions(false, x.name, 0, 9),
			map[int32]int16{0: kerr.OperationNotAttempted.Code, 9: kerr.UnknownTopicOrPartition.Code})
		equal(t, "the state", x.describe().State, "Empty")
	}),
	rule("AddPartitionsToTxn/other-producer", "another producer id gets INVALID_PRODUCER_ID_MAPPING", func(t *trial) {
		other := *t.olderTransactor()
		other.id++
		t.code("AddPartitionsToTxn", other.add(), kerr.InvalidProducerIDMapping)
		t.code("EndTxn", other.end(false), kerr.InvalidProducerIDMapping)
	}),
	rule("AddPartitionsToTxn/verify-only", "a partition that was not added gets TRANSACTION_ABORTABLE, and stays out", func(t *trial) {
		t.need(kmsg.AddPartitionsToTxn, lastProducersAdd+2)
		x := t.newTransactor()
		t.code("the verification", x.addPartitions(true, x.name, 0)[0], kerr.TransactionAbortable)
		equal(t, "the state", x.describe().State, "Empty")
		x.join()
		t.code("the verification once it is added", x.addPartitions(true, x.name, 0)[0], nil)
	}),
}

var endRules = []Case{
	rule("EndTxn/older-protocol", "an ending may be repeated but not reversed, and needs a transaction", func(t *trial) {
		x := t.olderTransactor()
		t.code("an abort of nothing", x.end(false), kerr.InvalidTxnState)
		x.join()
		x.complete(true)
		t.code("the repeat", x.end(true), nil)
		t.code("the reverse", x.end(false), kerr.InvalidTxnState)
		equal(t, "the epoch", x.describe().ProducerEpoch, 0)
		x.expectEnd(1)
	}),
	rule("EndTxn/new-epoch", "each ending raises the epoch, so that late requests cannot reach the next transaction", func(t *trial) {
		x := t.newerTransactor()
		x.expectStoredAt(x.write(0), 0)
		late, repeat := *x, *x
		x.complete(true)
		t.code("the repeat", repeat.end(true), nil)
		equal(t, "the epochs", []int16{x.epoch, repeat.epoch}, []int16{1, 1})
		t.code("the reverse", late.end(false), kerr.InvalidTxnState)
		x.expectStoredAt(x.write(0), 2)
		t.code("a late Produce", late.write(1).ErrorCode, kerr.InvalidProducerEpoch)
		t.code("a late EndTxn", late.end(true), kerr.ProducerFenced)
		equal(t, "the next transaction's state", x.describe().State, "Ongoing")
	}),
	rule("EndTxn/nothing-written", "with KIP-890 an empty transaction may be aborted, but not committed", func(t *trial) {
		x := t.newerTransactor()
		t.code("the commit", x.end(true), kerr.InvalidTxnState)
		x.complete(false)
		equal(t, "the epoch", x.epoch, 1)
	}),
	rule("EndTxn/timed-out", "a transaction that outlasts its timeout is aborted, and its producer can start again", func(t *trial) {
		t.need(kmsg.DescribeTransactions, 0)
		x := t.newerTransactor()
		x.timeoutMillis = 1000 // Kafka also allows only this long for replicating each change to the transaction
		x.takeOver()
		x.join()
		x.awaitState("CompleteAbort")
		x.expectEnd(1)
		late := x.end(true)
		t.code("InitProducerId", x.raiseEpoch(), nil)
		equal(t, "the epoch", x.epoch, 2)
		if late == kerr.ProducerFenced.Code { // KAFKA-20785
			t.differs("the commit gets PRODUCER_FENCED, from which Streams recovers, and not INVALID_TXN_STATE")
		}
		t.code("the commit", late, kerr.InvalidTxnState)
	}),
	rule("EndTxn/deleted-topic", "a transaction ends though one of its topics has been deleted", func(t *trial) {
		x := t.olderTransactor()
		x.join()
		t.code("DeleteTopics", t.deleteTopic(x.name).ErrorCode, nil)
		x.complete(true)
	}),
}

var listRules = []Case{
	rule("DescribeTransactions/unknown-id", "an unknown id gets TRANSACTIONAL_ID_NOT_FOUND", func(t *trial) {
		t.need(kmsg.DescribeTransactions, 0)
		x := transactor{producer: producer{topic: &topic{t: t}}, transactionalID: t.newName()}
		t.code("DescribeTransactions", t.settled("a coordinator", func() int16 {
			if code := x.locate(); code != 0 {
				return code
			}
			return x.describe().ErrorCode
		}), kerr.TransactionalIDNotFound)
	}),
	rule("ListTransactions/filters", "ids are chosen by state, producer, age and a pattern for the whole id", func(t *trial) {
		t.need(kmsg.ListTransactions, 2)
		x := t.newTransactor()
		x.join()
		type request = kmsg.ListTransactionsRequest
		expect := func(what string, want bool, filter func(*request)) *kmsg.ListTransactionsResponse {
			listed, resp := x.isListed(filter)
			equal(t, "being listed by "+what, listed, want)
			return resp
		}
		expect("its state", true, func(r *request) { r.StateFilters = []string{"Empty", "Ongoing"} })
		odd := expect("other states", false, func(r *request) { r.StateFilters = []string{"Empty", "ongoing"} })
		equal(t, "the unknown states", odd.UnknownStateFilters, []string{"ongoing"})
		expect("its producer", true, func(r *request) { r.ProducerIDFilters = []int64{-7, x.id} })
		expect("another producer", false, func(r *request) { r.ProducerIDFilters = []int64{-7} })
		expect("an hour's age", false, func(r *request) { r.DurationFilterMillis = 3_600_000 })
		t.eventually("it to be listed by its age", func() bool {
			listed, _ := x.isListed(func(r *request) { r.DurationFilterMillis = 1 })
			return listed
		})
		prefix := regexp.QuoteMeta(t.prefix)
		expect("a pattern", true, func(r *request) { r.TransactionalIDPattern = new(prefix + "|" + prefix + ".*") })
		expect("a pattern for part of it", false, func(r *request) { r.TransactionalIDPattern = &prefix })
		bad := expect("a bad pattern", false, func(r *request) { r.TransactionalIDPattern = new("(") })
		t.code("a bad pattern", bad.ErrorCode, kerr.InvalidRegularExpression)
	}),
}
