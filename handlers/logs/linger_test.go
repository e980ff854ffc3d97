package logs_test

import (
	"context"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/sluice/sluice/handlers/logs"
)

// The clock is simulated, so the machine's load does not matter.
func TestWritersThatComeBackShareEveryAppend(t *testing.T) {
	const delay, rounds = 50 * time.Millisecond, 20
	for _, writers := range []int{1, 320} {
		synctest.Test(t, func(t *testing.T) {
			store := new(distant)
			kafka, err := logs.Open(t.Context(), store, logs.Options{})
			require.NoError(t, err)
			require.NoError(t, kafka.CreateTopic(t.Context(), orders, 1, nil))
			store.intercept(func(context.Context, string) error {
				time.Sleep(delay)
				return nil
			})
			batch, began := plain(t, "a"), time.Now()
			var all sync.WaitGroup
			for i := range writers {
				all.Go(func() {
					for range rounds {
						time.Sleep(time.Duration(i) * 25 * time.Microsecond) // the last takes 8 ms to come back
						_, err := kafka.Append(t.Context(), orders, 0, batch)
						assert.NoError(t, err)
					}
				})
			}
			all.Wait()
			if writers == 1 {
				assert.Equal(t, rounds*delay, time.Since(began), "a lone writer waits for nobody")
			}
			assert.Greater(t, float64(rounds*delay)/float64(time.Since(began)), 0.8)
			require.NoError(t, kafka.Close(t.Context()))
		})
	}
}
