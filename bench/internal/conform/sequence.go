package conform

import (
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/sluice/sluice/bench/internal/records"
)

func (t *trial) newProducerID() int64 {
	var resp *kmsg.InitProducerIDResponse
	t.eventually("a producer id", func() bool { // a broker may have to fetch a block of them
		resp = call(t.bootstrap(), kmsg.NewPtrInitProducerIDRequest())
		return resp.ErrorCode != kerr.CoordinatorLoadInProgress.Code
	})
	t.code("InitProducerId", resp.ErrorCode, nil)
	t.check(resp.ProducerID >= 0 && resp.ProducerEpoch == 0, "got the id %d with epoch %d", resp.ProducerID, resp.ProducerEpoch)
	return resp.ProducerID
}

// producer is an idempotent one that has written the sequences 0 to 5, one to a batch, in epoch 1.
type producer struct {
	*topic
	id int64
}

func (t *trial) newProducer() producer {
	p := producer{id: t.newProducerID(), topic: t.newTopic()}
	for sequence := range int32(6) {
		p.append(int64(sequence), p.batch(1, sequence))
	}
	return p
}

func (p producer) batch(epoch int16, sequence int32) kmsg.RecordBatch {
	b := batchOf("a")
	b.ProducerID, b.ProducerEpoch, b.FirstSequence = p.id, epoch, sequence
	return b
}

func sequenceRefusal(name, what string, epoch int16, sequence int32, want *kerr.Error) Case {
	return rule("Produce/"+name, what+" gets "+want.Message+", and the producer can go on", func(t *trial) {
		p := t.newProducer()
		t.code("Produce", p.produce(records.Encode(p.batch(epoch, sequence))).ErrorCode, want)
		p.append(6, p.batch(1, 6))
	})
}

var sequenceRules = []Case{
	rule("Produce/retry", "a retry of any of a producer's last five batches gets its first offset, and is not stored again", func(t *trial) {
		t.need(kmsg.ListOffsets, 0)
		p := t.newProducer()
		for sequence := int32(1); sequence <= 5; sequence++ {
			p.append(int64(sequence), p.batch(1, sequence))
		}
		p.expectEnd(6)
	}),
	rule("Produce/new-epoch", "a later producer epoch starts again at sequence 0", func(t *trial) {
		p := t.newProducer()
		p.append(6, p.batch(2, 0))
	}),
	sequenceRefusal("sequence-gap", "a skipped sequence", 1, 7, kerr.OutOfOrderSequenceNumber),
	sequenceRefusal("old-retry", "a retry from before the last five batches", 1, 0, kerr.OutOfOrderSequenceNumber),
	sequenceRefusal("new-epoch-past-0", "a later epoch that does not start at 0", 2, 6, kerr.OutOfOrderSequenceNumber),
	sequenceRefusal("stale-producer-epoch", "an earlier producer epoch", 0, 6, kerr.InvalidProducerEpoch),
}
