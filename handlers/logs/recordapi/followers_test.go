package recordapi

import (
	"context"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/sluice/sluice/handlers"
)

func TestThrottledPartitionsDoNotCrowdOutOneThatIsInSync(t *testing.T) {
	const throttled = maxFollowerAnswers + 1
	b, server := serveTallied(t, throttled+1, 0)
	conn := server.DialListener("brokers")
	opening := fetchFrom(aFollower, 0, 0, throttled+1)
	for i := range throttled {
		b.partitions[i].throttled.Store(true)
		b.partitions[i].grow(1)
		opening.Topics[0].Partitions[i].HighWatermark = 0
	}
	id := ask(t, conn, opening).SessionID
	assert.Empty(t, ask(t, conn, fetchFrom(aFollower, id, 1, 0)).Topics, "the follower would only ask again")

	b.partitions[throttled].grow(1)
	answers := ask(t, conn, fetchFrom(aFollower, id, 2, 0)).Topics[0].Partitions
	require.Len(t, answers, 1)
	assert.Len(t, answers[0].RecordBatches, 1)

	b.partitions[0].throttled.Store(false)
	answers = ask(t, conn, fetchFrom(aFollower, id, 3, 0)).Topics[0].Partitions
	assert.Zero(t, answers[0].Partition)
	assert.Len(t, answers[0].RecordBatches, 1)
}

func TestAFollowerDoesNotWaitForMemoryThatOtherRepliesHold(t *testing.T) {
	const partitions = 100
	held := make(chan struct{})
	hold := func(next handlers.Handler) handlers.Handler {
		return func(ctx context.Context, c *handlers.Call) error {
			if c.Key() != kmsg.ListOffsets.Int16() {
				return next(ctx, c)
			}
			return c.Reserve(ctx, 1<<30, func(context.Context) error {
				c.Delay(time.Hour, func(context.Context, handlers.WakeReason) error { return nil })
				close(held)
				return nil
			})
		}
	}
	b, server := serveTallied(t, partitions, 0, hold)
	path := filepath.Join(t.TempDir(), "log")
	require.NoError(t, os.WriteFile(path, make([]byte, copiedBytes), 0o600))
	file, err := os.Open(path)
	require.NoError(t, err)
	defer file.Close()
	b.file = file
	for i := range b.partitions {
		b.partitions[i].grow(copiedBytes)
	}
	hog := server.Dial()
	go hog.Request(t.Context(), &kmsg.ListOffsetsRequest{Version: 1}) //nolint:errcheck // it is never answered
	<-held

	ctx, cancel := context.WithTimeout(t.Context(), 30*time.Second)
	defer cancel()
	resp, err := fetchFrom(aFollower, 0, sessionlessEpoch, partitions).RequestWith(ctx, server.DialListener("brokers"))
	require.NoError(t, err)
	for _, got := range resp.Topics[0].Partitions {
		require.Len(t, got.RecordBatches, copiedBytes)
	}
}
