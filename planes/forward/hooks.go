package forward

import (
	"context"
	"errors"
	"fmt"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/sluice/sluice/handlers"
	"github.com/sluice/sluice/protocol/records"
)

// A Hook sees one record, and may give it another Key, Value or Headers. Nil is null, which is not the
// same as empty: a null value deletes its key from a compacted topic. The batch keeps its producer,
// offsets and codec.
//
// The record's bytes are on loan, and should be replaced, not written to. A hook runs on a worker,
// concurrently for different clients, so it must not wait for the network. It sees a record again
// when a client sends or fetches it again.
//
// An error refuses the record's batch. A producer gets INVALID_RECORD, with the error's text and the
// record's index. A consumer gets the batches before that one, and then CORRUPT_MESSAGE. If the error
// is or wraps a [kerr.Error], that is the code instead. Other partitions are not affected.
type Hook func(ctx context.Context, at Passage, record *records.Record) error

// Passage says where a record is going to or coming from, and for whom.
type Passage struct {
	Topic     string
	Partition int32
	Principal handlers.Principal
}

type topicPartition struct {
	topic     string
	partition int32
}

// A pass takes a hook over one request or one reply.
type pass struct {
	hook   Hook
	budget records.Budget
}

func (p *pass) rewrite(ctx context.Context, at Passage, dst []byte, batch records.Batch) ([]byte, error) {
	return batch.Rewrite(dst, &p.budget, func(r *records.Record) error { return p.hook(ctx, at, r) })
}

// nameOf takes a topic as any version gives it.
func (p *Proxy) nameOf(name string, id topicID) (_ string, known bool) {
	if id == noID {
		return name, true
	}
	return p.TopicName(id)
}

// hookProduced rewrites a request's batches, and takes out those that are refused. It reports whether
// anything is left to send.
func (p *Proxy) hookProduced(ctx context.Context, c *handlers.Call, req *kmsg.ProduceRequest) (rest bool, err error) {
	if p.produced == nil {
		return true, nil
	}
	produced, refused := pass{p.produced, p.hookBudget}, make(map[topicPartition]error)
	unknown := make(map[topicID]bool) // to this request, whatever another client's Metadata reveals meanwhile
	for _, topic := range req.Topics {
		name, known := p.nameOf(topic.Topic, topic.TopicID)
		if !known {
			unknown[topic.TopicID] = true
			continue
		}
		for i := range topic.Partitions {
			partition := &topic.Partitions[i]
			at := Passage{Topic: name, Partition: partition.Partition, Principal: c.Conn().Principal()}
			partition.Records, err = produced.rewriteProduced(ctx, at, partition.Records)
			if err != nil {
				refused[topicPartition{name, partition.Partition}] = err
			}
		}
	}
	if len(refused) > 0 {
		c.BeforeReply(func() error { // after the refusals have been added
			p.nameFaults(c.Response().(*kmsg.ProduceResponse), refused)
			return nil
		})
	}
	names := func(id topicID) (string, bool) {
		name, known := p.TopicName(id)
		return name, known && !unknown[id]
	}
	return c.RefusePartitions(names, func(topic string, partition int32) error {
		return refused[topicPartition{topic, partition}]
	})
}

// nameFaults tells a producer which of its records were refused.
func (p *Proxy) nameFaults(resp *kmsg.ProduceResponse, refused map[topicPartition]error) {
	for _, topic := range resp.Topics {
		name, _ := p.nameOf(topic.Topic, topic.TopicID)
		for i, answer := range topic.Partitions {
			if refusal, ok := errors.AsType[*records.Error](refused[topicPartition{name, answer.Partition}]); ok {
				refusal.Fill(&topic.Partitions[i])
			}
		}
	}
}

func (p *pass) rewriteProduced(ctx context.Context, at Passage, raw []byte) ([]byte, error) {
	batch, err := records.Parse(raw) // what else is wrong with it is for the broker to say
	if err != nil {
		return nil, err
	}
	if batch.Control() { // which would pass the hook unseen
		return nil, fmt.Errorf("%w: a client may not write control batches", kerr.InvalidRecord)
	}
	return p.rewrite(ctx, at, make([]byte, 0, len(raw)), batch)
}

// hookFetched rewrites a reply's batches. Nothing that the hook has not seen is left in it.
func (p *Proxy) hookFetched(ctx context.Context, c *handlers.Call, resp *kmsg.FetchResponse) {
	if p.fetched == nil {
		return
	}
	fetched := pass{p.fetched, p.hookBudget}
	for _, topic := range resp.Topics {
		name, known := p.nameOf(topic.Topic, topic.TopicID)
		for i := range topic.Partitions {
			partition := &topic.Partitions[i]
			switch {
			case len(partition.RecordBatches) == 0:
			case !known:
				partition.RecordBatches, partition.ErrorCode = nil, kerr.UnknownTopicID.Code
			default:
				at := Passage{Topic: name, Partition: partition.Partition, Principal: c.Conn().Principal()}
				fetched.rewriteFetched(ctx, at, partition)
			}
		}
	}
}

func (p *pass) rewriteFetched(ctx context.Context, at Passage, partition *kmsg.FetchResponseTopicPartition) {
	out := make([]byte, 0, len(partition.RecordBatches))
	var err error
	for batch := range records.Batches(partition.RecordBatches) { // which drops a last batch that is cut off
		if p.budget.Exhausted() {
			break // the consumer asks for the rest again
		}
		out, err = p.rewrite(ctx, at, out, batch)
		if err != nil {
			break
		}
	}
	partition.RecordBatches = out
	if err != nil && len(out) == 0 {
		partition.ErrorCode = fetchErrorCode(err)
	}
}

// fetchErrorCode avoids INVALID_RECORD, which consumers do not expect.
func fetchErrorCode(err error) int16 {
	if code, ok := errors.AsType[*kerr.Error](err); ok && code != kerr.InvalidRecord {
		return code.Code
	}
	return kerr.CorruptMessage.Code
}
