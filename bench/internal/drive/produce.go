package drive

import (
	"encoding/binary"
	"errors"
	"math/rand/v2"
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/sluice/sluice/bench/internal/records"
	"github.com/sluice/sluice/bench/internal/target"
)

// stampBytes at the end of a batch's last value hold the time at which it was meant to be sent.
const stampBytes = 8

var (
	errWrongPartition = errors.New("wrong reply: not the partition asked for")
	errOffsetReused   = errors.New("wrong reply: an offset that was already given out")
)

// newBatch has random values, so that nothing on the way gains by compressing them.
func newBatch(o Options) records.Batch {
	source := rand.NewChaCha8([32]byte{})
	batch := make([]kmsg.Record, o.BatchRecords)
	for i := range batch {
		batch[i].Value = make([]byte, o.RecordBytes)
		_, _ = source.Read(batch[i].Value) // never fails
	}
	return records.Encode(records.New(batch...))
}

// stampOf is followed only by the last record's count of headers.
func stampOf(b records.Batch) []byte { return b[len(b)-1-stampBytes : len(b)-1] }

// producer writes the same batch over and over.
type producer struct {
	req     kmsg.ProduceRequest
	resp    kmsg.ProduceResponse
	batch   records.Batch
	stamped bool
	carried outcome
}

func (t *Test) newProducer() *producer {
	p := &producer{
		batch: t.batch, stamped: t.opts.Workload == EndToEnd, carried: t.batchOutcome(),
	}
	if p.stamped {
		p.batch = slices.Clone(p.batch)
	}
	p.req = kmsg.ProduceRequest{
		Version: t.produceVersion, Acks: -1, TimeoutMillis: int32(t.opts.Timeout.Milliseconds()),
		Topics: []kmsg.ProduceRequestTopic{{Topic: t.topic.name, Partitions: []kmsg.ProduceRequestTopicPartition{{Records: p.batch}}}},
	}
	switch t.opts.Acks {
	case "0":
		p.req.Acks = 0
	case "1":
		p.req.Acks = 1
	}
	p.resp.Version = t.produceVersion
	return p
}

func (p *producer) request(dst []byte, correlationID int32, t *ticket) []byte {
	t.offset = t.partition.end.Load()
	p.req.Topics[0].Partitions[0].Partition = t.partition.index
	if p.stamped {
		binary.BigEndian.PutUint64(stampOf(p.batch), uint64(t.intended))
		p.batch.Seal()
	}
	return target.AppendFrame(dst, &p.req, correlationID)
}

func (p *producer) check(reply []byte, t ticket) (outcome, error) {
	if target.Decode(reply, &p.resp) != nil {
		return outcome{}, errMalformed
	}
	if len(p.resp.Topics) != 1 || len(p.resp.Topics[0].Partitions) != 1 || p.resp.Topics[0].Partitions[0].Partition != t.partition.index {
		return outcome{}, errWrongPartition
	}
	answer := &p.resp.Topics[0].Partitions[0]
	if err := kerr.ErrorForCode(answer.ErrorCode); err != nil {
		return outcome{}, err
	}
	if answer.BaseOffset < t.offset { // which had been acknowledged before this was sent
		return outcome{}, errOffsetReused
	}
	t.partition.acknowledged(answer.BaseOffset + p.carried.records)
	p.carried.throttled = p.resp.ThrottleMillis > 0
	return p.carried, nil
}
