package main

import (
	"maps"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/sluice/sluice/examples/broker/internal/testkit/clustertest"
	"github.com/sluice/sluice/internal/txntest"
)

// dialects are the two protocols for transactions. Each is also the name of a transactional id and of a group.
var dialects = slices.Sorted(maps.Keys(txntest.Protocols()))

// beginStored writes a record and an offset in a transaction, and leaves that open.
func beginStored(t *testing.T, c *clustertest.Cluster, dialect, value string, offset int64) *kgo.Client {
	producer := connect(t, c.Node(1).Advertised, txntest.Protocols()[dialect],
		kgo.TransactionalID(dialect), kgo.TransactionTimeout(time.Minute))
	require.NoError(t, producer.BeginTransaction())
	write(t, producer, "ledger", value)
	id, epoch, err := producer.ProducerID(patience(t))
	require.NoError(t, err)
	succeed(t, producer, &kmsg.AddOffsetsToTxnRequest{
		TransactionalID: dialect, ProducerID: id, ProducerEpoch: epoch, Group: dialect,
	})
	succeed(t, producer, &kmsg.TxnOffsetCommitRequest{
		TransactionalID: dialect, ProducerID: id, ProducerEpoch: epoch, Group: dialect, Generation: -1,
		Topics: []kmsg.TxnOffsetCommitRequestTopic{{
			Topic: "events", TopicID: storedTopic(t, producer).ID,
			Partitions: []kmsg.TxnOffsetCommitRequestTopicPartition{{Offset: offset, LeaderEpoch: -1}},
		}},
	})
	return producer
}

func storeTransactions(t *testing.T, c *clustertest.Cluster) {
	c.CreateTopic("ledger", [][]int32{{1}}, "retention.ms=-1")
	for _, dialect := range dialects {
		require.NoError(t, beginStored(t, c, dialect, "committed", 2).EndTransaction(patience(t), kgo.TryCommit))
		require.NoError(t, beginStored(t, c, dialect, "aborted", 3).EndTransaction(patience(t), kgo.TryAbort))
	}
}

func leaveTransactionsOpen(t *testing.T, c *clustertest.Cluster) {
	for _, dialect := range dialects {
		beginStored(t, c, dialect, "open", 4)
	}
}

// checkTransactions holds whether or not the open ones have timed out, which depends on today's date.
func checkTransactions(t *testing.T, addr string, login kgo.Opt) {
	client, ctx := connect(t, addr, login), patience(t)
	for _, dialect := range dialects {
		id, epoch, err := connect(t, addr, login, kgo.TransactionalID(dialect)).ProducerID(ctx)
		require.NoError(t, err)
		assert.Greater(t, epoch, int16(2), "producer %d goes on from its last epoch", id)
		offsets, err := kadm.NewClient(client).FetchOffsets(kadm.RequireStable(ctx), dialect)
		require.NoError(t, err)
		assert.EqualValues(t, 2, offsets["events"][0].At)
	}
	write(t, client, "ledger", "last")
	read := func(level kgo.IsolationLevel, count int) []string {
		return poll(t, connect(t, addr, login, kgo.ConsumeTopics("ledger"), kgo.FetchIsolationLevel(level)), count)
	}
	assert.Equal(t, []string{"committed", "committed", "last"}, read(kgo.ReadCommitted(), 3))
	assert.Equal(t, []string{"committed", "aborted", "committed", "aborted", "open", "open", "last"},
		read(kgo.ReadUncommitted(), 7))
}
