package logs_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/sluice/sluice/handlers/logs"
	"github.com/sluice/sluice/internal/batchtest"
)

func TestASilentProducerExpiresForGoodAndMayResume(t *testing.T) {
	store := new(logs.Memory)
	opts := logs.Options{RetentionCheck: time.Millisecond, ProducerExpiration: time.Millisecond}
	s := serveOrders(t, store, opts, map[string]string{"retention.ms": "-1"})
	s.mustProduce(batchtest.Sequenced(t, 6, 0, 0, "a"))
	s.mustProduce(batchtest.Sequenced(t, 7, 0, 0, "a"))
	require.Eventually(t, func() bool {
		_, err := s.produceWithin(patience, batchtest.Sequenced(t, 7, 0, 5, "after a gap"))
		return err == nil
	}, patience, time.Millisecond)
	require.NoError(t, s.kafka.Close(t.Context()))

	s = serve(t, store, logs.Options{})
	s.mustProduce(batchtest.Sequenced(t, 6, 0, 5, "after a gap"))
	_, err := s.produceWithin(patience, batchtest.Sequenced(t, 8, 0, 5, "a newcomer starts at 0"))
	require.ErrorIs(t, err, kerr.OutOfOrderSequenceNumber)
}

func TestAProducersSilenceOutlastsARestart(t *testing.T) {
	const silence = 300 * time.Millisecond
	store := new(logs.Memory)
	s := serveOrders(t, store, logs.Options{}, map[string]string{"retention.ms": "-1"})
	s.mustProduce(batchtest.Sequenced(t, 7, 0, 0, "a"))
	require.NoError(t, s.kafka.Close(t.Context()))
	for began := time.Now(); ; {
		require.Less(t, time.Since(began), patience)
		s = serve(t, store, logs.Options{RetentionCheck: time.Millisecond, ProducerExpiration: silence})
		time.Sleep(silence / 10) // no one process sees enough of the silence
		if _, err := s.produceWithin(patience, batchtest.Sequenced(t, 7, 0, 5, "after a gap")); err == nil {
			return
		}
		require.NoError(t, s.kafka.Close(t.Context()))
	}
}
