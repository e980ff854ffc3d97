package groups_test

import (
	"context"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/sluice/sluice/handlers"
	"github.com/sluice/sluice/handlers/groups"
	"github.com/sluice/sluice/handlers/logs/recordapi"
	"github.com/sluice/sluice/planes/planestest"
	"github.com/sluice/sluice/protocol/records"
)

func TestOffsetsThatTheirMarkerOvertakesDoNotJoinTheNextTransaction(t *testing.T) {
	var c *groups.Coordinator
	var once sync.Once
	j := newHeldJournal()
	j.safe = 1 << 30
	verify := func(ctx context.Context, _ recordapi.Verification) []error {
		once.Do(func() {
			assert.NoError(t, c.MarkOffsets(ctx, 0, recordapi.Marker{Marker: records.Marker{Serial: 1}}))
		})
		return nil // as it would once the next transaction had begun
	}
	c, err := groups.New(groups.Options{Topics: oneTopic{}, Verify: verify})
	require.NoError(t, err)
	t.Cleanup(c.Close)
	require.NoError(t, <-c.Lead(0, 1, j))
	resp, err := (&kmsg.TxnOffsetCommitRequest{
		Version: 3, TransactionalID: "t", Group: "g", Generation: -1, Topics: []kmsg.TxnOffsetCommitRequestTopic{
			{Topic: "orders", Partitions: []kmsg.TxnOffsetCommitRequestTopicPartition{{Offset: 7}}},
		},
	}).RequestWith(t.Context(), planestest.Start(t, handlers.NewMux(c.Routes()...)))
	require.NoError(t, err)
	assert.Equal(t, kerr.InvalidTxnState.Code, resp.Topics[0].Partitions[0].ErrorCode)
}
