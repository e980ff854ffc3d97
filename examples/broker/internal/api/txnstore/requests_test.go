package txnstore

import (
	"context"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/sluice/sluice/handlers"
	rules "github.com/sluice/sluice/handlers/logs/recordapi"
	"github.com/sluice/sluice/planes/planestest"
	"github.com/sluice/sluice/protocol/records"
	"github.com/sluice/sluice/reactor/client"
)

func TestSerialsReachTheOtherBroker(t *testing.T) {
	serials := make(chan int64, 1)
	server := planestest.Start(t, handlers.NewMux(
		handlers.Typed(5, 5, func(_ context.Context, _ *handlers.Call,
			req *kmsg.AddPartitionsToTxnRequest, _ *kmsg.AddPartitionsToTxnResponse,
		) error {
			serials <- rules.SerialIn(req.Transactions[0].UnknownTags)
			return nil
		}),
		handlers.Typed(2, 2, func(_ context.Context, _ *handlers.Call,
			req *kmsg.WriteTxnMarkersRequest, _ *kmsg.WriteTxnMarkersResponse,
		) error {
			serials <- rules.SerialIn(req.Markers[0].UnknownTags)
			return nil
		}),
	))
	conn, err := client.Dialer{}.Dial(t.Context(), server.Bootstrap())
	require.NoError(t, err)
	defer conn.Close()
	_, err = sendVerifications(t.Context(), conn, []rules.Verification{{Ended: 3}})
	require.NoError(t, err)
	assert.EqualValues(t, 3, <-serials)
	_, err = sendMarkers(t.Context(), conn, []marking{{Marker: rules.Marker{Marker: records.Marker{Serial: 4}}}})
	require.NoError(t, err)
	assert.EqualValues(t, 4, <-serials)
}
