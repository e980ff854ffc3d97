package logs_test

import (
	"context"
	"net"
	"strconv"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/sluice/sluice/handlers"
	"github.com/sluice/sluice/handlers/logs"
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
