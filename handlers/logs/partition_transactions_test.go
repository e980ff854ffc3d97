package logs_test

import (
	"context"
	"fmt"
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
	"github.com/sluice/sluice/internal/batchtest"
	"github.com/sluice/sluice/planes/planestest"
	"github.com/sluice/sluice/protocol/records"
	"github.com/sluice/sluice/reactor/client"
)

// A verifier is a coordinator that a test plays.
type verifier func(recordapi.Verification) error

func (verify verifier) Verify(_ context.Context, v recordapi.Verification) []error {
	return []error{verify(v)}
}

func (verifier) MarkOffsets(context.Context, int32, recordapi.Marker) error {
	return kerr.NotCoordinator
}

func allowAll(recordapi.Verification) error { return nil }

func (s server) under(verify verifier, middleware ...handlers.Middleware) server {
	mux := handlers.NewMux(s.kafka.RoutesUnder(verify)...)
	mux.Use(middleware...)
	return server{planestest.Start(s.t, mux), s.t, s.kafka}
}

func transactional(t testing.TB, version int16, id int64, sequence int32, value string) *kmsg.ProduceRequest {
	req := produceRequest(0, batchtest.InTransaction(t, id, 0, sequence, value), patience)
	req.Version, req.TransactionID = version, new("payments")
	return req
}

func (s server) send(req *kmsg.ProduceRequest) error {
	return kerr.ErrorForCode(ask[*kmsg.ProduceResponse](s, req).Topics[0].Partitions[0].ErrorCode)
}

func (s server) mark(m records.Marker) {
	resp := ask[*kmsg.WriteTxnMarkersResponse](s, &kmsg.WriteTxnMarkersRequest{
		Version: 1, Markers: []kmsg.WriteTxnMarkersRequestMarker{{
			ProducerID: m.ProducerID, ProducerEpoch: m.ProducerEpoch, Committed: m.Commit,
			Topics: []kmsg.WriteTxnMarkersRequestMarkerTopic{{Topic: orders, Partitions: []int32{0}}},
		}},
	})
	assert.Zero(s.t, resp.Markers[0].Topics[0].Partitions[0].ErrorCode)
}

// stable reads a few batches at a time, up to the last stable offset.
func (s server) stable() (values []string) {
	for offset := s.offsetAt(earliest); ; {
		req := fetchRequest(offset)
		req.IsolationLevel, req.Topics[0].Partitions[0].PartitionMaxBytes = 1, 5000
		answer := &ask[*kmsg.FetchResponse](s, req).Topics[0].Partitions[0]
		got, next := batchtest.Committed(s.t, answer, offset)
		for _, r := range got {
			values = append(values, string(r.Value))
		}
		if next >= answer.LastStableOffset {
			return values
		}
		require.Greater(s.t, next, offset)
		offset = next
	}
}

func TestWritesKeepTheirOrderWhileTheFirstIsVerified(t *testing.T) {
	t.Parallel()
	var asked, started atomic.Int32
	allStarted := make(chan struct{})
	s := serveOrders(t, new(logs.Memory), logs.Options{}, nil).under(func(v recordapi.Verification) error {
		assert.Equal(t, recordapi.Verification{
			TransactionalID: "payments", ProducerID: 1, Add: true, Partitions: []recordapi.TopicPartition{{Topic: orders}},
		}, v)
		<-allStarted
		if asked.Add(1) == 1 {
			return kerr.ConcurrentTransactions
		}
		return nil
	}, func(next handlers.Handler) handlers.Handler {
		return func(ctx context.Context, c *handlers.Call) error {
			err := next(ctx, c)
			if started.Add(1) == 3 {
				close(allStarted)
			}
			return err
		}
	})
	conn, err := client.Dialer{}.Dial(t.Context(), s.Bootstrap())
	require.NoError(t, err)
	defer conn.Close()
	requests := []*kmsg.ProduceRequest{
		transactional(t, 12, 1, 0, "first"), produceRequest(0, plain(t, "plain"), patience), transactional(t, 12, 1, 1, "second"),
	}
	var last *client.Pending
	for _, req := range requests {
		last, err = conn.Send(t.Context(), req)
		require.NoError(t, err)
	}
	_, err = last.Response(t.Context())
	require.NoError(t, err)
	assert.Equal(t, []string{"first", "plain", "second"}, s.values(0))
	assert.EqualValues(t, 2, asked.Load(), "once, and once more as it was told to")
}

func TestAMarkerThatOvertakesAVerifiedBatchLeavesNothingOpen(t *testing.T) {
	t.Parallel()
	base := serveOrders(t, new(logs.Memory), logs.Options{}, nil)
	other := base.under(allowAll)
	s := base.under(func(v recordapi.Verification) error {
		other.mark(records.Marker{ProducerID: v.ProducerID, ProducerEpoch: v.ProducerEpoch + int16(v.ProducerID)})
		return nil
	})
	require.ErrorIs(t, s.send(transactional(t, 11, 0, 0, "late")), kerr.InvalidTxnState)
	require.ErrorIs(t, s.send(transactional(t, 12, 1, 0, "late")), kerr.InvalidProducerEpoch)
	s.mustProduce(plain(t, "seen"))
	assert.Equal(t, []string{"seen"}, s.stable())
}

func TestACoordinatorsRefusalIsOneThatProducersUnderstand(t *testing.T) {
	t.Parallel()
	base := serveOrders(t, new(logs.Memory), logs.Options{}, nil)
	for _, c := range []struct {
		version      int16
		answer, want error
	}{
		{10, kerr.TransactionAbortable, kerr.InvalidTxnState},
		{11, kerr.TransactionAbortable, kerr.TransactionAbortable},
		{12, kerr.ProducerFenced, kerr.InvalidProducerEpoch},
		{12, kerr.InvalidProducerIDMapping, kerr.InvalidProducerIDMapping},
		{12, kerr.NotCoordinator, kerr.NotEnoughReplicas},
		{12, errInjected, kerr.NotEnoughReplicas},
	} {
		s := base.under(func(recordapi.Verification) error { return c.answer })
		require.ErrorIs(t, s.send(transactional(t, c.version, 1, 0, "refused")), c.want)
	}
	assert.Empty(t, base.values(0))
}

func TestAMarkerReleasesRecordsOnlyOnceItIsStored(t *testing.T) {
	t.Parallel()
	store := new(distant)
	s := serveOrders(t, store, logs.Options{}, nil).under(allowAll)
	require.NoError(t, s.send(transactional(t, 11, 1, 0, "inside")))
	req := fetchRequest(0)
	req.IsolationLevel, req.SessionEpoch = 1, 0
	opened := ask[*kmsg.FetchResponse](s, req)

	held, release := store.hold("Append")
	marked := make(chan struct{})
	go func() {
		defer close(marked)
		s.under(allowAll).mark(records.Marker{ProducerID: 1, Commit: true})
	}()
	<-held
	assert.Empty(t, s.stable())
	release()
	req.SessionID, req.SessionEpoch, req.Topics = opened.SessionID, 1, nil
	req.MinBytes, req.MaxWaitMillis = 1, int32(patience.Milliseconds())
	got, _ := batchtest.Committed(t, &ask[*kmsg.FetchResponse](s, req).Topics[0].Partitions[0], 0)
	assert.Len(t, got, 1)
	<-marked
}

func TestOpenAndAbortedTransactionsSurviveARestart(t *testing.T) {
	t.Parallel()
	store, opts := new(distant), logs.Options{CacheBytes: 1, RetentionCheck: time.Hour}
	s := serveOrders(t, store, opts, nil).under(allowAll)
	var want []string
	for i := range int32(1200) { // more aborts than a partition lists
		commit := i%10 == 0
		require.NoError(t, s.send(transactional(t, 11, int64(i%2), i/2, fmt.Sprint(i))))
		s.mark(records.Marker{ProducerID: int64(i % 2), Commit: commit})
		if commit {
			want = append(want, fmt.Sprint(i))
		}
	}
	require.NoError(t, s.send(transactional(t, 11, 2, 0, "open")))
	s.mustProduce(plain(t, "behind it"))
	assert.Equal(t, want, s.stable())

	s = serve(t, store, opts).under(allowAll) // as after a crash
	assert.Equal(t, want, s.stable())
	s.mustProduce(plain(t, "and a checkpoint"))
	require.NoError(t, s.kafka.Close(t.Context()))
	s = serve(t, store, opts).under(allowAll)
	assert.Equal(t, want, s.stable())
	s.mark(records.Marker{ProducerID: 2})
	assert.Equal(t, append(want, "behind it", "and a checkpoint"), s.stable())
}
