package conform

import (
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/sluice/sluice/bench/internal/records"
)

const (
	transactionalBit, controlBit = 1 << 4, 1 << 5
	readCommitted                = 1
)

// An openTransaction has written offsets 1 and 2 of a topic, between plain batches at 0 and 3. It keeps to
// the protocol from before KIP-890, in which a transaction has one epoch throughout.
type openTransaction struct {
	producer
	transactionalID string
	epoch           int16
	coordinator     string // its address
}

func (t *trial) openTransaction() *openTransaction {
	t.need(kmsg.EndTxn, 0)
	t.use(kmsg.Produce, min(t.version(kmsg.Produce), 11))
	t.use(kmsg.AddPartitionsToTxn, min(t.version(kmsg.AddPartitionsToTxn), 3))
	t.use(kmsg.EndTxn, min(t.version(kmsg.EndTxn), 4))
	x := &openTransaction{producer: producer{topic: t.newTopic()}, transactionalID: t.newName()}
	x.settled("InitProducerId", x.initialise)
	t.cleanups = append(t.cleanups, func() { x.settled("InitProducerId", x.initialise) }) // which aborts
	x.append(0, batchOf("before"))
	x.join()
	x.expectStoredAt(x.write(0), 1)
	x.expectStoredAt(x.write(1), 2)
	x.append(3, batchOf("after"))
	return x
}

// settled repeats a request for as long as the coordinator says to.
func (x *openTransaction) settled(what string, send func() int16) {
	var code int16
	x.t.eventually(what, func() bool {
		code = send()
		return !notReady(code) && code != kerr.ConcurrentTransactions.Code
	})
	x.t.code(what, code, nil)
}

func (x *openTransaction) initialise() int16 {
	t, id := x.t, x.transactionalID
	found := call(t.bootstrap(), &kmsg.FindCoordinatorRequest{CoordinatorType: 1, CoordinatorKey: id, CoordinatorKeys: []string{id}})
	if found.Version >= 4 {
		c := one(t, "coordinators", found.Coordinators)
		found.ErrorCode, found.Host, found.Port = c.ErrorCode, c.Host, c.Port
	}
	if found.ErrorCode != 0 {
		return found.ErrorCode
	}
	x.coordinator = address(found.Host, found.Port)
	req := kmsg.NewPtrInitProducerIDRequest()
	req.TransactionalID, req.TransactionTimeoutMillis = &id, 10*waitMillis
	resp := call(t.to(x.coordinator), req)
	x.id, x.epoch = resp.ProducerID, resp.ProducerEpoch
	return resp.ErrorCode
}

func (x *openTransaction) join() {
	x.settled("AddPartitionsToTxn", func() int16 {
		resp := call(x.t.to(x.coordinator), &kmsg.AddPartitionsToTxnRequest{
			TransactionalID: x.transactionalID, ProducerID: x.id, ProducerEpoch: x.epoch,
			Topics: []kmsg.AddPartitionsToTxnRequestTopic{{Topic: x.name, Partitions: []int32{0}}},
		})
		return one(x.t, "partitions", one(x.t, "topics", resp.Topics).Partitions).ErrorCode
	})
}

func (x *openTransaction) writeRequest(sequence int32) *kmsg.ProduceRequest {
	b := x.batch(x.epoch, sequence)
	b.Attributes |= transactionalBit
	req := x.produceRequest(-1, records.Encode(b))
	req.TransactionID = &x.transactionalID
	return req
}

func (x *openTransaction) write(sequence int32) (answer kmsg.ProduceResponseTopicPartition) {
	x.t.eventually("the batch to be verified", func() bool {
		answer = x.t.produced(call(x.conn(), x.writeRequest(sequence)))
		return answer.ErrorCode != kerr.NotEnoughReplicas.Code
	})
	return answer
}

// finish returns once the marker is at offset 4, and committed.
func (x *openTransaction) finish(commit bool) {
	x.settled("EndTxn", func() int16 {
		return call(x.t.to(x.coordinator), &kmsg.EndTxnRequest{
			TransactionalID: x.transactionalID, ProducerID: x.id, ProducerEpoch: x.epoch, Commit: commit,
		}).ErrorCode
	})
	x.t.eventually("the marker", func() bool { return x.stableOffset(latest) == 5 })
}

func (x *openTransaction) stableOffset(timestamp int64) int64 {
	x.t.need(kmsg.ListOffsets, 2)
	req := x.listOffsetsRequest(timestamp)
	req.IsolationLevel = readCommitted
	answer := x.list(req)
	x.t.code("ListOffsets", answer.ErrorCode, nil)
	return answer.Offset
}

func (x *openTransaction) committedRequest(offset int64) *kmsg.FetchRequest {
	req := x.fetchRequest(offset)
	req.IsolationLevel = readCommitted
	return req
}

func (x *openTransaction) expectAborted(answer kmsg.FetchResponseTopicPartition, firstOffsets ...int64) {
	var got []int64
	for _, aborted := range answer.AbortedTransactions {
		equal(x.t, "the aborted transaction's producer", aborted.ProducerID, x.id)
		got = append(got, aborted.FirstOffset)
	}
	equal(x.t, "the first offsets of the aborted transactions", got, firstOffsets)
}

// abortByHand does what kafka-transactions.sh does.
func (x *openTransaction) abortByHand(change func(*kmsg.WriteTxnMarkersRequestMarker)) int16 {
	marker := kmsg.WriteTxnMarkersRequestMarker{
		ProducerID: x.id, ProducerEpoch: x.epoch,
		Topics: []kmsg.WriteTxnMarkersRequestMarkerTopic{{Topic: x.name, Partitions: []int32{0}}},
	}
	if change != nil {
		change(&marker)
	}
	resp := call(x.conn(), &kmsg.WriteTxnMarkersRequest{Markers: []kmsg.WriteTxnMarkersRequestMarker{marker}})
	answer := one(x.t, "markers", resp.Markers)
	equal(x.t, "the marker's producer", answer.ProducerID, x.id)
	return one(x.t, "partitions", one(x.t, "topics", answer.Topics).Partitions).ErrorCode
}

func (tp *topic) describeProducers() kmsg.DescribeProducersResponseTopicPartition {
	req := &kmsg.DescribeProducersRequest{Topics: []kmsg.DescribeProducersRequestTopic{{Topic: tp.name, Partitions: []int32{0}}}}
	return one(tp.t, "partitions", one(tp.t, "topics", call(tp.conn(), req).Topics).Partitions)
}

func (p producer) expectDescribed(epoch int16, lastSequence, coordinatorEpoch int32, transactionStart int64) {
	answer := p.describeProducers()
	p.t.code("DescribeProducers", answer.ErrorCode, nil)
	got := one(p.t, "producers", answer.ActiveProducers)
	p.t.check(got.LastTimestamp > 0, "the producer's last timestamp is %d", got.LastTimestamp)
	equal(p.t, "the producer", got, kmsg.DescribeProducersResponseTopicPartitionActiveProducer{
		ProducerID: p.id, ProducerEpoch: int32(epoch), LastSequence: lastSequence, LastTimestamp: got.LastTimestamp,
		CoordinatorEpoch: coordinatorEpoch, CurrentTxnStartOffset: transactionStart,
	})
}
