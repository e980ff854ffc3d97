package conform

import (
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/sluice/sluice/bench/internal/records"
)

// The last versions of the protocol from before KIP-890, in which a producer adds its own partitions and keeps its epoch.
const lastOlderProduce, lastProducersAdd, lastOlderEnd, lastOlderTxnCommit = 11, 3, 4, 4

// A transactor holds a transactional id, and writes to partition 0 of a topic. A copy of it is left behind when the
// original gets a new epoch. What it leaves open is aborted at the end.
type transactor struct {
	producer
	transactionalID string
	epoch           int16
	timeoutMillis   int32
	coordinator     string // its address
}

func (t *trial) newTransactor() *transactor {
	t.need(kmsg.EndTxn, 0)
	x := &transactor{producer: producer{topic: t.newTopic()}, transactionalID: t.newName(), timeoutMillis: 10 * waitMillis}
	x.takeOver()
	t.cleanups = append(t.cleanups, x.takeOver)
	return x
}

func (t *trial) olderTransactor() *transactor {
	t.byName(kmsg.Produce, lastOlderProduce)
	t.byName(kmsg.AddPartitionsToTxn, lastProducersAdd)
	t.byName(kmsg.EndTxn, lastOlderEnd)
	t.byName(kmsg.TxnOffsetCommit, lastOlderTxnCommit)
	return t.newTransactor()
}

func (t *trial) newerTransactor() *transactor {
	t.need(kmsg.Produce, lastOlderProduce+1)
	t.need(kmsg.EndTxn, lastOlderEnd+1)
	return t.newTransactor()
}

// settled repeats a request for as long as a coordinator says to, and returns its last error code.
func (t *trial) settled(what string, send func() int16) (code int16) {
	t.eventually(what, func() bool {
		code = send()
		return !notReady(code) && code != kerr.ConcurrentTransactions.Code
	})
	return code
}

func (x *transactor) toCoordinator() *conn { return x.t.to(x.coordinator) }

func (x *transactor) locate() int16 {
	id := x.transactionalID
	found := call(x.t.bootstrap(), &kmsg.FindCoordinatorRequest{CoordinatorType: 1, CoordinatorKey: id, CoordinatorKeys: []string{id}})
	if found.Version >= 4 {
		c := one(x.t, "coordinators", found.Coordinators)
		found.ErrorCode, found.Host, found.Port = c.ErrorCode, c.Host, c.Port
	}
	x.coordinator = address(found.Host, found.Port)
	return found.ErrorCode
}

// takeOver is what a new process does.
func (x *transactor) takeOver() { x.t.code("InitProducerId", x.initAs(-1, -1), nil) }

// raiseEpoch is what a producer does to recover from an error (KIP-360).
func (x *transactor) raiseEpoch() int16 { return x.initAs(x.id, x.epoch) }

func (x *transactor) initAs(id int64, epoch int16) int16 {
	return x.t.settled("InitProducerId", func() int16 {
		if code := x.locate(); code != 0 {
			return code
		}
		resp := call(x.toCoordinator(), &kmsg.InitProducerIDRequest{
			TransactionalID: &x.transactionalID, TransactionTimeoutMillis: x.timeoutMillis, ProducerID: id, ProducerEpoch: epoch,
		})
		if resp.ErrorCode == 0 {
			x.id, x.epoch = resp.ProducerID, resp.ProducerEpoch
		}
		return resp.ErrorCode
	})
}

// addPartitions returns the code of each partition. Only the versions that nodes use can verify.
func (x *transactor) addPartitions(verifyOnly bool, topic string, partitions ...int32) map[int32]int16 {
	codes := map[int32]int16{}
	x.t.settled("AddPartitionsToTxn", func() int16 {
		resp := call(x.toCoordinator(), &kmsg.AddPartitionsToTxnRequest{
			TransactionalID: x.transactionalID, ProducerID: x.id, ProducerEpoch: x.epoch,
			Topics: []kmsg.AddPartitionsToTxnRequestTopic{{Topic: topic, Partitions: partitions}},
			Transactions: []kmsg.AddPartitionsToTxnRequestTransaction{{
				TransactionalID: x.transactionalID, ProducerID: x.id, ProducerEpoch: x.epoch, VerifyOnly: verifyOnly,
				Topics: []kmsg.AddPartitionsToTxnRequestTransactionTopic{{Topic: topic, Partitions: partitions}},
			}},
		})
		if resp.Version <= lastProducersAdd {
			for _, p := range one(x.t, "topics", resp.Topics).Partitions {
				codes[p.Partition] = p.ErrorCode
			}
		} else {
			for _, p := range one(x.t, "topics", one(x.t, "transactions", resp.Transactions).Topics).Partitions {
				codes[p.Partition] = p.ErrorCode
			}
		}
		equal(x.t, "the number of partitions in the reply", len(codes), len(partitions))
		return codes[partitions[0]]
	})
	return codes
}

func (x *transactor) add() int16 { return x.addPartitions(false, x.name, 0)[0] }

func (x *transactor) join() { x.t.code("AddPartitionsToTxn", x.add(), nil) }

func (x *transactor) writeRequest(sequence int32) *kmsg.ProduceRequest {
	b := x.batch(x.epoch, sequence)
	b.Attributes |= transactionalBit
	req := x.produceRequest(-1, records.Encode(b))
	req.TransactionID = &x.transactionalID
	return req
}

func (x *transactor) write(sequence int32) (answer kmsg.ProduceResponseTopicPartition) {
	x.t.eventually("the batch to be verified", func() bool {
		answer = x.t.produced(call(x.conn(), x.writeRequest(sequence)))
		return answer.ErrorCode != kerr.NotEnoughReplicas.Code && answer.ErrorCode != kerr.ConcurrentTransactions.Code
	})
	return answer
}

func (x *transactor) end(commit bool) int16 {
	return x.t.settled("EndTxn", func() int16 {
		resp := call(x.toCoordinator(), &kmsg.EndTxnRequest{
			TransactionalID: x.transactionalID, ProducerID: x.id, ProducerEpoch: x.epoch, Commit: commit,
		})
		if resp.ErrorCode == 0 && resp.Version > lastOlderEnd {
			x.id, x.epoch = resp.ProducerID, resp.ProducerEpoch
		}
		return resp.ErrorCode
	})
}

// complete ends the transaction, and waits for its markers.
func (x *transactor) complete(commit bool) {
	x.t.code("EndTxn", x.end(commit), nil)
	x.awaitState(map[bool]string{true: "CompleteCommit", false: "CompleteAbort"}[commit])
}

func (x *transactor) describe() kmsg.DescribeTransactionsResponseTransactionState {
	req := &kmsg.DescribeTransactionsRequest{TransactionalIDs: []string{x.transactionalID}}
	return one(x.t, "transactions", call(x.toCoordinator(), req).TransactionStates)
}

func (x *transactor) awaitState(want string) {
	x.t.eventually("the state "+want, func() bool { return x.describe().State == want })
}

// isListed reports whether the id passes some filters.
func (x *transactor) isListed(filter func(*kmsg.ListTransactionsRequest)) (found bool, resp *kmsg.ListTransactionsResponse) {
	req := kmsg.NewPtrListTransactionsRequest()
	filter(req)
	x.t.settled("ListTransactions", func() int16 {
		resp = call(x.toCoordinator(), req)
		return resp.ErrorCode
	})
	for _, listed := range resp.TransactionStates {
		found = found || listed.TransactionalID == x.transactionalID && listed.ProducerID == x.id
	}
	return found, resp
}

func (x *transactor) addOffsets(g *group) int16 {
	return x.t.settled("AddOffsetsToTxn", func() int16 {
		return call(x.toCoordinator(), &kmsg.AddOffsetsToTxnRequest{
			TransactionalID: x.transactionalID, ProducerID: x.id, ProducerEpoch: x.epoch, Group: g.name,
		}).ErrorCode
	})
}

// sendOffset is from outside the group, unless edit says otherwise.
func (x *transactor) sendOffset(g *group, offset int64, edit func(*kmsg.TxnOffsetCommitRequest)) int16 {
	req := &kmsg.TxnOffsetCommitRequest{
		TransactionalID: x.transactionalID, ProducerID: x.id, ProducerEpoch: x.epoch, Group: g.name, Generation: -1,
		Topics: []kmsg.TxnOffsetCommitRequestTopic{{
			Topic: x.name, TopicID: x.topic.id, Partitions: []kmsg.TxnOffsetCommitRequestTopicPartition{{Offset: offset}},
		}},
	}
	if edit != nil {
		edit(req)
	}
	return x.t.settled("TxnOffsetCommit", func() int16 {
		return one(x.t, "partitions", one(x.t, "topics", call(g.conn(), req).Topics).Partitions).ErrorCode
	})
}

// commitOffset adds the group first, in the versions that need that.
func (x *transactor) commitOffset(g *group, offset int64) {
	if x.t.version(kmsg.TxnOffsetCommit) <= lastOlderTxnCommit {
		x.t.code("AddOffsetsToTxn", x.addOffsets(g), nil)
	}
	x.t.code("TxnOffsetCommit", x.sendOffset(g, offset, nil), nil)
}
