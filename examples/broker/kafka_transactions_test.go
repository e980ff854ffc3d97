//go:build kafka

package main

import (
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
)

func TestKafkaTransactionsTool(t *testing.T) {
	t.Parallel()
	p := start(t, t.TempDir(), append([]string{"--override", "transaction.state.log.num.partitions=1"}, quickGroups...)...)
	createTopic(t, p.data, "events")
	tool := func(args ...string) string {
		return kafkaTool(t, "", append([]string{"transactions", "--bootstrap-server", p.data}, args...)...)
	}
	admin := kadm.NewClient(connect(t, p.data))
	stableEnd := func() int64 {
		listed, err := admin.ListCommittedOffsets(patience(t), "events")
		require.NoError(t, err)
		return listed["events"][0].Offset
	}
	open := func(id string) (*kgo.Client, int64) {
		producer := connect(t, p.data, kgo.TransactionalID(id), kgo.TransactionTimeout(10*time.Minute),
			kgo.RecordPartitioner(kgo.ManualPartitioner()))
		require.NoError(t, producer.BeginTransaction())
		write(t, producer, "events", "open")
		producerID, _, err := producer.ProducerID(patience(t))
		require.NoError(t, err)
		return producer, producerID
	}

	first, producerID := open("first")
	assert.Regexp(t, fmt.Sprintf(`first\s+\d+\s+%d\s+Ongoing`, producerID), tool("list"))
	assert.Regexp(t, fmt.Sprintf(`first\s+%d\s+0\s+Ongoing\s+600000\s.*events-0`, producerID),
		tool("describe", "--transactional-id", "first"))
	partition := []string{"--topic", "events", "--partition", "0"}
	assert.Regexp(t, fmt.Sprintf(`(?m)^%d\s+0\s+-1\s+0\s+\d+\s+0\s*$`, producerID),
		tool(append([]string{"describe-producers"}, partition...)...))
	assert.NotContains(t, tool(append([]string{"find-hanging", "--max-transaction-timeout", "0"}, partition...)...), "events",
		"a transaction that its coordinator knows of does not hang")
	require.Zero(t, stableEnd())
	tool("forceTerminateTransaction", "--transactionalId", "first")
	assert.EqualValues(t, 2, stableEnd())
	require.ErrorIs(t, first.EndTransaction(patience(t), kgo.TryCommit), kerr.ProducerFenced)

	open("second")
	tool(append([]string{"abort", "--start-offset", "2"}, partition...)...)
	assert.EqualValues(t, 4, stableEnd())

	stored := kafkaTool(t, "", "console-consumer", "--bootstrap-server", p.data, "--topic", "__transaction_state",
		"--partition", "0", "--offset", "earliest", "--max-messages", "3",
		"--formatter", "org.apache.kafka.tools.consumer.TransactionLogMessageFormatter")
	assert.Regexp(t, `"transactionalId":"first".*"topic":"events"`, stored)
}
