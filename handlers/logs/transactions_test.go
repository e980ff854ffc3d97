package logs_test

import (
	"context"
	"slices"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/sluice/sluice/handlers/logs"
	"github.com/sluice/sluice/internal/txntest"
)

func TestTransactionsAreExactOnAStoreThatFails(t *testing.T) {
	t.Parallel()
	for name, protocol := range txntest.Protocols() {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			store := new(distant)
			s := serveOrders(t, store, logs.Options{}, nil)
			require.NoError(t, s.kafka.CreateTopic(t.Context(), "copies", 3, nil))
			var calls atomic.Int64
			store.intercept(func(_ context.Context, method string) error {
				if method == "Append" && calls.Add(1)%4 == 0 {
					return errInjected
				}
				return nil
			})
			options := []kgo.Opt{protocol, kgo.SeedBrokers(s.Bootstrap())}
			txntest.Loop{Name: "copier", From: orders, To: "copies", Options: options}.Run(t)
		})
	}
}

// A dying store writes to so many more logs, the last of an append first, and is then lost to its process.
type dying struct {
	*logs.Memory
	left atomic.Int64
}

func (d *dying) Append(ctx context.Context, epoch int64, chunks []logs.Chunk) error {
	var names []string
	for _, c := range slices.Backward(chunks) {
		if !slices.Contains(names, c.Log) {
			names = append(names, c.Log)
		}
	}
	for _, name := range names {
		if d.left.Add(-1) < 0 {
			return logs.ErrFenced
		}
		ofLog := slices.DeleteFunc(slices.Clone(chunks), func(c logs.Chunk) bool { return c.Log != name })
		if err := d.Memory.Append(ctx, epoch, ofLog); err != nil {
			return err
		}
	}
	return nil
}

func TestACommitIsWholeOrAbsentWhereverItsProcessDies(t *testing.T) {
	t.Parallel()
	const writes = 4 // the decision, two markers and the completion
	for survived := range int64(writes) {
		store := &dying{Memory: new(logs.Memory)}
		store.left.Store(1 << 30)
		s := serveOrders(t, store, logs.Options{}, nil)
		producer := s.client(kgo.TransactionalID("t"))
		require.NoError(t, producer.BeginTransaction())
		require.NoError(t, producer.ProduceSync(t.Context(), &kgo.Record{Topic: orders, Value: []byte("a")}).FirstErr())
		id, epoch, err := producer.ProducerID(t.Context())
		require.NoError(t, err)
		pended := ask[*kmsg.TxnOffsetCommitResponse](s, &kmsg.TxnOffsetCommitRequest{
			Version: 5, TransactionalID: "t", ProducerID: id, ProducerEpoch: epoch, Group: "g", Generation: -1,
			Topics: []kmsg.TxnOffsetCommitRequestTopic{
				{Topic: orders, Partitions: []kmsg.TxnOffsetCommitRequestTopicPartition{{Offset: 7}}},
			},
		})
		require.Zero(t, pended.Topics[0].Partitions[0].ErrorCode)
		store.left.Store(survived)
		ended := ask[*kmsg.EndTxnResponse](s, &kmsg.EndTxnRequest{
			Version: 5, TransactionalID: "t", ProducerID: id, ProducerEpoch: epoch, Commit: true,
		})
		<-s.kafka.Done()
		producer.Close()

		s = serve(t, store.Memory, logs.Options{})
		_, _, err = s.client(kgo.TransactionalID("t")).ProducerID(t.Context()) // which ends what is open
		require.NoError(t, err)
		req := fetchRequest(0)
		req.IsolationLevel = 1
		read := ask[*kmsg.FetchResponse](s, req).Topics[0].Partitions[0]
		assert.Equal(t, read.HighWatermark, read.LastStableOffset)

		decided := survived > 0
		assert.True(t, decided || ended.ErrorCode != 0, "a commit that was not stored was acknowledged")
		assert.Equal(t, decided, len(read.AbortedTransactions) == 0, "the record, after %d writes", survived)
		assert.Equal(t, decided, s.stableOffset() == 7, "the offset, after %d writes", survived)
	}
}
