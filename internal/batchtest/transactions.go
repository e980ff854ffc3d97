package batchtest

import (
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/sluice/sluice/protocol/records"
)

// InTransaction is [Sequenced] for a transactional producer.
func InTransaction(t require.TestingT, id int64, epoch int16, sequence int32, values ...string) records.Batch {
	b := Plain(t, 0, values...)
	b.SetTransaction(id, epoch, sequence)
	return b
}

// Committed returns what franz-go gives a read_committed consumer of an answer, and where it would fetch next.
func Committed(t require.TestingT, answer *kmsg.FetchResponseTopicPartition, offset int64) ([]*kgo.Record, int64) {
	options := kgo.ProcessFetchPartitionOpts{Offset: offset, IsolationLevel: kgo.ReadCommitted()}
	fetched, next := kgo.ProcessFetchPartition(options, answer, kgo.DefaultDecompressor(), nil)
	require.NoError(t, fetched.Err)
	return fetched.Records, next
}
