package logs

import (
	"context"
	"runtime"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/sluice/sluice/protocol/records"
)

// waitsForAPlace checks that read succeeds, and that it gives up with its context while every place is taken.
func waitsForAPlace(t *testing.T, in inflaters, read func(context.Context) error) {
	require.NoError(t, read(t.Context()))
	require.True(t, in.places.TryAcquire(int64(runtime.GOMAXPROCS(0))))
	ctx, cancel := context.WithTimeout(t.Context(), time.Millisecond)
	defer cancel()
	require.ErrorIs(t, read(ctx), context.DeadlineExceeded)
}

func TestOnlyAFewBatchesAreInflatedOffTheWorkers(t *testing.T) {
	batch, err := records.Build(records.Zstd, records.Record{Timestamp: time.Now().UnixMilli()})
	require.NoError(t, err)

	s := newSink(nil, SinkOptions{})
	waitsForAPlace(t, s.inflaters, func(ctx context.Context) error {
		_, err := s.validate(ctx, &kmsg.ProduceRequest{Version: 9}, batch, nil)
		return err
	})

	e, err := Open(t.Context(), &struct{ Memory }{}, Options{}) // which is taken for a slow store
	require.NoError(t, err)
	defer e.stop()
	require.NoError(t, e.CreateTopic(t.Context(), "orders", 1, nil))
	_, err = e.Append(t.Context(), "orders", 0, batch)
	require.NoError(t, err)
	waitsForAPlace(t, e.inflaters, func(ctx context.Context) error {
		_, err := e.catalog.partitions()[0].FirstAtOrAfter(ctx, 0, nil)
		return err
	})
}
