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
