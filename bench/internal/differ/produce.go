package differ

import (
	"bytes"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/sluice/sluice/bench/internal/records"
)

const (
	logAppendTimeBit = 1 << 3
	transactionalBit = 1 << 4
	controlBit       = 1 << 5

	firstWithZstd = 7
)

// madeUpProducer is an id that no server has given out.
const madeUpProducer = 1 << 50

// producer is an idempotent one, and transactional if it has a name.
type producer struct {
	name  string
	id    int64
	epoch int16
	next  map[place]int32 // sequence numbers
}

type place struct {
	topic     *topic
	partition int32
}

func newProducer(name string) *producer {
	return &producer{name: name, id: -1, epoch: -1, next: map[place]int32{}}
}

func (p *producer) become(id int64, epoch int16) {
	if id != p.id || epoch != p.epoch {
		p.id, p.epoch = id, epoch
		clear(p.next)
	}
}

// timestamp is well before the run, so that it cannot be taken for one from a server's clock.
func (s *sequence) timestamp() int64 { return s.began.Add(-time.Hour).UnixMilli() + 10*s.Int64N(10) }

func (s *sequence) produce() {
	t := s.topic()
	s.produceAs(pick(s, newProducer(""), s.idempotent), s.version(kmsg.Produce), place{t, s.partition(t)})
}

func (s *sequence) produceAs(p *producer, version int16, at place) {
	req := &kmsg.ProduceRequest{Version: version, Acks: mostly(s, pick[int16](s, -1, -1, 1), 0, 0, 2, -2), TimeoutMillis: s.timeout()}
	if p.name != "" {
		req.TransactionID = mostly(s, &p.name, &p.name, nil)
	}
	batch := s.batch(p, at, version)
	partitions := []kmsg.ProduceRequestTopicPartition{{Partition: at.partition, Records: s.encode(batch)}}
	if other := s.partition(at.topic); p.name == "" && other != at.partition && s.chance(30) {
		plain := s.encode(s.batch(newProducer(""), at, version))
		partitions = append(partitions, kmsg.ProduceRequestTopicPartition{Partition: other, Records: plain})
	}
	req.Topics = []kmsg.ProduceRequestTopic{{Topic: at.topic.name, TopicID: at.topic.id, Partitions: partitions}}
	if ok := s.sendRecords(req, at.topic, batch.NumRecords); ok && batch.FirstSequence >= 0 {
		p.next[at] = batch.FirstSequence + batch.NumRecords
	} else if !ok && version >= produceJoins && p.name != "" && s.offers(kmsg.AddPartitionsToTxn) {
		s.report.excuse(addedThoughRefused)
		s.calm = true
		s.addPartitions(p, at.topic, []int32{at.partition})
	}
	if s.chance(15) {
		s.sendRecords(req, at.topic, batch.NumRecords) // as if the reply had been lost
	}
}

func (s *sequence) sendRecords(req *kmsg.ProduceRequest, t *topic, count int32) bool {
	resp, ok := send(s, req)
	for _, answered := range resp.Topics {
		for _, p := range answered.Partitions {
			if p.ErrorCode == 0 {
				t.ends[p.Partition] = max(t.ends[p.Partition], p.BaseOffset+int64(count))
			}
		}
	}
	return ok
}

func (s *sequence) batch(p *producer, at place, version int16) kmsg.RecordBatch {
	list, latest := make([]kmsg.Record, 1+s.IntN(4)), int64(0)
	for i := range list {
		list[i] = kmsg.Record{
			Key:              mostly(s, []byte{byte('a' + s.IntN(3))}, nil, []byte{}),
			Value:            mostly(s, []byte("value"), nil, []byte{}, bytes.Repeat([]byte("v"), 2000)),
			Headers:          mostly(s, nil, []kmsg.Header{{Key: "h"}, {Key: "", Value: []byte{}}}),
			TimestampDelta64: s.Int64N(20) * int64(min(i, 1)),
		}
		latest = max(latest, list[i].TimestampDelta64)
	}
	b := records.New(list...)
	const day = 24 * 60 * 60 * 1000
	b.FirstTimestamp = s.timestamp() + mostly[int64](s, 0, 0, -2*day, 2*day)
	b.MaxTimestamp = b.FirstTimestamp + latest
	if s.chance(40) {
		codecs := []kgo.CompressionCodec{kgo.GzipCompression(), kgo.SnappyCompression(), kgo.Lz4Compression()}
		if version >= firstWithZstd || s.odd() {
			codecs = append(codecs, kgo.ZstdCompression())
		}
		s.must(records.Compress(&b, pick(s, codecs...)))
	}
	if p.id >= 0 {
		b.ProducerID, b.ProducerEpoch, b.FirstSequence = p.id, mostly(s, p.epoch, p.epoch+1, p.epoch-1), p.next[at]
		if b.FirstSequence > 0 {
			b.FirstSequence = mostly(s, b.FirstSequence, b.FirstSequence+1, 0, -1)
		}
		if p.name != "" {
			b.Attributes |= mostly[int16](s, transactionalBit, transactionalBit, 0)
		}
	}
	return b
}

// encode now and then breaks one thing.
func (s *sequence) encode(b kmsg.RecordBatch) []byte {
	if !s.odd() {
		return records.Encode(b)
	}
	whole := records.Encode(b)
	switch s.IntN(13) {
	case 0:
		return pick(s, []byte{}, whole[:10], whole[:len(whole)-1]) // not null, which Kafka never answers
	case 1:
		whole[len(whole)-1]++
		return whole
	case 2:
		return slices.Concat(whole, whole)
	case 3:
		b.FirstOffset = 5
	case 4:
		b.NumRecords += pick[int32](s, 1, -1)
	case 5:
		b.LastOffsetDelta += pick[int32](s, 1, -1)
	case 6:
		b.Attributes |= controlBit
	case 7:
		b.Attributes |= logAppendTimeBit
	case 8:
		b.MaxTimestamp += pick[int64](s, 5, -5)
	case 9:
		b.PartitionLeaderEpoch = 7
	case 10:
		b.Magic = pick[int8](s, 1, 3)
	case 11:
		b.Attributes |= 7 // no codec
	case 12:
		b.NumRecords, b.LastOffsetDelta, b.Records, b.Attributes = 0, -1, nil, 0
	}
	return records.Encode(b)
}
