package logs_test

import (
	"context"
	"net"
	"runtime"
	"strconv"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/sluice/sluice/handlers"
	"github.com/sluice/sluice/handlers/logs"
	"github.com/sluice/sluice/handlers/logs/recordapi"
	"github.com/sluice/sluice/planes/planestest"
	"github.com/sluice/sluice/protocol/records"
)

func oneRecordIn(t *testing.T, codec records.Codec, value string) records.Batch {
	batch, err := records.Build(codec, records.Record{Value: []byte(value), Timestamp: time.Now().UnixMilli()})
	require.NoError(t, err)
	return batch
}

func TestOnlyABatchInAnotherCodecLeavesTheWorker(t *testing.T) {
	onWorker := make(chan int16, 1)
	s := serveOrders(t, new(logs.Memory), logs.Options{}, map[string]string{"compression.type": "gzip"})
	s = s.under(allowAll, func(next handlers.Handler) handlers.Handler {
		return func(ctx context.Context, c *handlers.Call) error {
			err := next(ctx, c)
			onWorker <- c.Response().(*kmsg.ProduceResponse).Topics[0].Partitions[0].ErrorCode
			return err
		}
	})
	for codec, want := range map[records.Codec]int16{records.Gzip: kerr.CorruptMessage.Code, records.None: 0} {
		damaged := oneRecordIn(t, codec, "a")
		damaged[len(damaged)-1]++
		require.ErrorIs(t, s.send(produceRequest(0, damaged, patience)), kerr.CorruptMessage)
		assert.Equal(t, want, <-onWorker, "what the worker had found in a batch in %v", codec)
	}
}

func TestNoWriteOvertakesOneThatIsCompressedAgain(t *testing.T) {
	s := serveOrders(t, new(logs.Memory), logs.Options{}, map[string]string{"compression.type": "gzip"})
	var sent []string
	var frames []byte
	for i := range 40 {
		sent = append(sent, strconv.Itoa(i))
		req := produceRequest(0, oneRecordIn(t, []records.Codec{records.None, records.Gzip}[i%2], sent[i]), patience)
		req.Acks = 0
		frames = append(frames, new(kmsg.RequestFormatter).AppendRequest(nil, req, int32(i))...)
	}
	conn, err := net.Dial("tcp", s.Bootstrap())
	require.NoError(t, err)
	_, err = conn.Write(frames)
	require.NoError(t, err)
	require.NoError(t, conn.Close())
	require.Eventually(t, func() bool { return len(s.values(0)) == len(sent) }, patience, time.Millisecond)
	assert.Equal(t, sent, s.values(0))
}

// A watched coordinator allows every transaction, and notes the memory that is in use while it is asked.
type watched struct {
	recordapi.Transactions
	heapBytes atomic.Int64
}

func (w *watched) Verify(context.Context, recordapi.Verification) []error {
	w.heapBytes.Store(heapBytes())
	return nil
}

func heapBytes() int64 {
	runtime.GC()
	runtime.GC() // which empties the pools
	var stats runtime.MemStats
	runtime.ReadMemStats(&stats)
	return int64(stats.HeapAlloc)
}

func TestAWaitingRequestKeepsNoInflatedBatches(t *testing.T) {
	const partitions, valueBytes = 32, 512 << 10
	value := string(make([]byte, valueBytes))
	batch := oneRecordIn(t, records.Zstd, value)
	batch.SetTransaction(7, 0, 0)
	req := transactional(t, 9, 7, 0, "")
	req.Topics[0].Partitions = make([]kmsg.ProduceRequestTopicPartition, partitions)
	for i := range req.Topics[0].Partitions {
		req.Topics[0].Partitions[i] = kmsg.ProduceRequestTopicPartition{Partition: int32(i), Records: batch}
	}
	s, coordinator := serve(t, new(logs.Memory), logs.Options{}), new(watched)
	settings := map[string]string{"compression.type": "uncompressed"}
	require.NoError(t, s.kafka.CreateTopic(t.Context(), orders, partitions, settings))
	s.Server = planestest.Start(t, handlers.NewMux(s.kafka.RoutesUnder(coordinator)...))

	before := heapBytes()
	for _, answer := range ask[*kmsg.ProduceResponse](s, req).Topics[0].Partitions {
		require.NoError(t, kerr.ErrorForCode(answer.ErrorCode))
	}
	assert.Less(t, coordinator.heapBytes.Load()-before, int64(partitions*valueBytes/4))
	assert.Equal(t, []string{value}, s.values(partitions-1))
}
