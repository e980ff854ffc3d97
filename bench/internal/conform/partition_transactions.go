package conform

import "github.com/twmb/franz-go/pkg/kmsg"

const (
	transactionalBit, controlBit = 1 << 4, 1 << 5
	readCommitted                = 1
)

// An openTransaction has written offsets 1 and 2 of a topic, between plain batches at 0 and 3. It keeps to
// the protocol from before KIP-890, in which a transaction has one epoch throughout.
type openTransaction struct{ *transactor }

func (t *trial) openTransaction() *openTransaction {
	x := &openTransaction{t.olderTransactor()}
	x.append(0, batchOf("before"))
	x.join()
	x.expectStoredAt(x.write(0), 1)
	x.expectStoredAt(x.write(1), 2)
	x.append(3, batchOf("after"))
	return x
}

// finish returns once the marker is at offset 4, and committed.
func (x *openTransaction) finish(commit bool) {
	x.t.code("EndTxn", x.end(commit), nil)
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
