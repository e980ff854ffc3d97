package clustertest

import (
	"context"
	"fmt"
	"time"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/sluice/sluice/internal/batchtest"
	"github.com/sluice/sluice/reactor/client"
)

// A dialect is the versions by which a producer chooses a protocol of transactions.
type dialect struct {
	name                        string
	produce, commitOffsets, end int16
}

var (
	olderProtocol = dialect{name: "older", produce: 11, commitOffsets: 3, end: 3}
	kip890        = dialect{name: "KIP-890", produce: 12, commitOffsets: 5, end: 5}
)

// A transactor is one holder of a transactional id. It makes its own requests, since a client
// library would stop it from going on once it is fenced.
type transactor struct {
	*seeker
	dialect
	t          require.TestingT
	id         string
	producerID int64
	epoch      int16
	sequences  map[int32]int32 // the next, by partition
}

// takeOver fences the id's earlier holders.
func (p *transactor) takeOver(ctx context.Context, timeout time.Duration) error {
	req := &kmsg.InitProducerIDRequest{
		Version: 4, TransactionalID: &p.id, TransactionTimeoutMillis: int32(timeout.Milliseconds()),
		ProducerID: -1, ProducerEpoch: -1,
	}
	return p.ask(ctx, p.id, func(ctx context.Context, conn *client.Conn) (int16, error) {
		resp, err := req.RequestWith(ctx, conn)
		if err != nil {
			return 0, err
		}
		p.become(resp.ProducerID, resp.ProducerEpoch)
		return resp.ErrorCode, nil
	})
}

func (p *transactor) become(producerID int64, epoch int16) {
	p.producerID, p.epoch, p.sequences = producerID, epoch, map[int32]int32{}
}

// addPartition is left to the brokers by KIP-890, as is addOffsets.
func (p *transactor) addPartition(ctx context.Context, topic string, partition int32) error {
	if p.dialect == kip890 {
		return nil
	}
	req := &kmsg.AddPartitionsToTxnRequest{
		Version: 3, TransactionalID: p.id, ProducerID: p.producerID, ProducerEpoch: p.epoch,
		Topics: []kmsg.AddPartitionsToTxnRequestTopic{{Topic: topic, Partitions: []int32{partition}}},
	}
	return p.ask(ctx, p.id, func(ctx context.Context, conn *client.Conn) (int16, error) {
		resp, err := req.RequestWith(ctx, conn)
		if err != nil {
			return 0, err
		}
		return resp.Topics[0].Partitions[0].ErrorCode, nil
	})
}

func (p *transactor) write(ctx context.Context, topic string, partition int32, value string) error {
	batch := batchtest.InTransaction(p.t, p.producerID, p.epoch, p.sequences[partition], value)
	p.sequences[partition]++
	req := &kmsg.ProduceRequest{
		Version: p.produce, TransactionID: &p.id, Acks: AcksAll, TimeoutMillis: serverTimeoutMillis,
		Topics: []kmsg.ProduceRequestTopic{
			{Topic: topic, Partitions: []kmsg.ProduceRequestTopicPartition{{Partition: partition, Records: batch}}},
		},
	}
	return p.ask(ctx, fmt.Sprint(topic, partition), func(ctx context.Context, conn *client.Conn) (int16, error) {
		resp, err := req.RequestWith(ctx, conn)
		if err != nil {
			return 0, err
		}
		return resp.Topics[0].Partitions[0].ErrorCode, nil
	})
}

func (p *transactor) addOffsets(ctx context.Context, group string) error {
	if p.dialect == kip890 {
		return nil
	}
	req := &kmsg.AddOffsetsToTxnRequest{
		Version: 3, TransactionalID: p.id, ProducerID: p.producerID, ProducerEpoch: p.epoch, Group: group,
	}
	return p.ask(ctx, p.id, func(ctx context.Context, conn *client.Conn) (int16, error) {
		resp, err := req.RequestWith(ctx, conn)
		if err != nil {
			return 0, err
		}
		return resp.ErrorCode, nil
	})
}

// commitOffset is for partition 0.
func (p *transactor) commitOffset(ctx context.Context, group, topic string, offset int64) error {
	req := &kmsg.TxnOffsetCommitRequest{
		Version: p.commitOffsets, TransactionalID: p.id, ProducerID: p.producerID, ProducerEpoch: p.epoch,
		Group: group, Generation: -1, Topics: []kmsg.TxnOffsetCommitRequestTopic{
			{Topic: topic, Partitions: []kmsg.TxnOffsetCommitRequestTopicPartition{{Offset: offset, LeaderEpoch: -1}}},
		},
	}
	return p.ask(ctx, group, func(ctx context.Context, conn *client.Conn) (int16, error) {
		resp, err := req.RequestWith(ctx, conn)
		if err != nil {
			return 0, err
		}
		return resp.Topics[0].Partitions[0].ErrorCode, nil
	})
}

func (p *transactor) finish(ctx context.Context, commit bool) error {
	req := &kmsg.EndTxnRequest{
		Version: p.end, TransactionalID: p.id, ProducerID: p.producerID, ProducerEpoch: p.epoch, Commit: commit,
	}
	return p.ask(ctx, p.id, func(ctx context.Context, conn *client.Conn) (int16, error) {
		resp, err := req.RequestWith(ctx, conn)
		if err != nil {
			return 0, err
		}
		if resp.ErrorCode == 0 && p.dialect == kip890 {
			p.become(resp.ProducerID, resp.ProducerEpoch)
		}
		return resp.ErrorCode, nil
	})
}
