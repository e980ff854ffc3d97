package logs_test

import (
	"bytes"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/sluice/sluice/handlers/groups"
	"github.com/sluice/sluice/handlers/logs"
	"github.com/sluice/sluice/handlers/logs/recordapi"
	"github.com/sluice/sluice/protocol/records"
)

// An elder is a producer of the older protocol, which keeps its epoch from one transaction to the next.
type elder struct {
	server
	id int64
}

func newElder(s server) elder {
	resp := ask[*kmsg.InitProducerIDResponse](s, &kmsg.InitProducerIDRequest{
		Version: 2, TransactionalID: new("payments"), TransactionTimeoutMillis: int32(patience.Milliseconds()),
	})
	require.Zero(s.t, resp.ErrorCode)
	return elder{s, resp.ProducerID}
}

// begin returns once the last transaction's markers are written.
func (p elder) begin() {
	for code := kerr.ConcurrentTransactions.Code; code != 0; {
		require.Equal(p.t, kerr.ConcurrentTransactions.Code, code)
		code = ask[*kmsg.AddOffsetsToTxnResponse](p.server, &kmsg.AddOffsetsToTxnRequest{
			Version: 3, TransactionalID: "payments", ProducerID: p.id, Group: "g",
		}).ErrorCode
	}
	require.Zero(p.t, ask[*kmsg.AddPartitionsToTxnResponse](p.server, &kmsg.AddPartitionsToTxnRequest{
		Version: 3, TransactionalID: "payments", ProducerID: p.id,
		Topics: []kmsg.AddPartitionsToTxnRequestTopic{{Topic: orders, Partitions: []int32{0}}},
	}).Topics[0].Partitions[0].ErrorCode)
}

func (p elder) write(sequence int32, value string) error {
	return p.send(transactional(p.t, 11, p.id, sequence, value))
}

func (p elder) pend(offset int64) error {
	return kerr.ErrorForCode(ask[*kmsg.TxnOffsetCommitResponse](p.server, &kmsg.TxnOffsetCommitRequest{
		Version: 3, TransactionalID: "payments", ProducerID: p.id, Group: "g", Generation: -1,
		Topics: []kmsg.TxnOffsetCommitRequestTopic{
			{Topic: orders, Partitions: []kmsg.TxnOffsetCommitRequestTopicPartition{{Offset: offset}}},
		},
	}).Topics[0].Partitions[0].ErrorCode)
}

// next ends the transaction, and begins another.
func (p elder) next(commit bool) {
	require.Zero(p.t, ask[*kmsg.EndTxnResponse](p.server, &kmsg.EndTxnRequest{
		Version: 3, TransactionalID: "payments", ProducerID: p.id, Commit: commit,
	}).ErrorCode)
	p.begin()
}

// commitBehindItsBack sends commit markers as some other coordinator would.
func (p elder) commitBehindItsBack(serial int64) {
	ask[*kmsg.WriteTxnMarkersResponse](p.server, &kmsg.WriteTxnMarkersRequest{
		Version: 2, Markers: []kmsg.WriteTxnMarkersRequestMarker{{
			ProducerID: p.id, Committed: true, CoordinatorEpoch: 1, UnknownTags: recordapi.SerialTags(serial),
			Topics: []kmsg.WriteTxnMarkersRequestMarkerTopic{
				{Topic: orders, Partitions: []int32{0}}, {Topic: groups.OffsetsTopic, Partitions: []int32{0}},
			},
		}},
	})
}

func (s server) stableOffset() int64 {
	answer := ask[*kmsg.OffsetFetchResponse](s, &kmsg.OffsetFetchRequest{
		Version: 7, Group: "g", RequireStable: true,
		Topics: []kmsg.OffsetFetchRequestTopic{{Topic: orders, Partitions: []int32{0}}},
	}).Topics[0].Partitions[0]
	require.NoError(s.t, kerr.ErrorForCode(answer.ErrorCode))
	return answer.Offset
}

func TestARepeatedBatchOrMarkerOfTheOlderProtocolLeavesTheNextTransactionAlone(t *testing.T) {
	t.Parallel()
	store := new(logs.Memory)
	p := newElder(serveOrders(t, store, logs.Options{}, nil))
	p.begin()
	require.NoError(t, p.write(0, "committed"))
	require.NoError(t, p.pend(1))
	p.next(true)
	require.NoError(t, p.write(0, "committed"))
	require.NoError(t, p.write(1, "aborted"))
	require.NoError(t, p.pend(2))
	p.commitBehindItsBack(1)
	p.server = serve(t, store, logs.Options{})
	p.commitBehindItsBack(1)
	p.next(false)
	assert.Equal(t, []string{"committed"}, p.stable())
	assert.EqualValues(t, 1, p.stableOffset())
}

func TestACoordinatorThatHasMissedAnEndingLetsNothingHang(t *testing.T) {
	t.Parallel()
	p := newElder(serveOrders(t, new(logs.Memory), logs.Options{}, nil))
	p.begin()
	p.commitBehindItsBack(1)
	require.ErrorIs(t, p.write(0, "late"), kerr.NotEnoughReplicas)
	require.ErrorIs(t, p.pend(1), kerr.CoordinatorLoadInProgress)
	p.mustProduce(plain(t, "seen"))
	assert.Equal(t, []string{"seen"}, p.stable())
	assert.EqualValues(t, -1, p.stableOffset())
}

func TestAPendingOffsetOutlivesARewriteThatWasCutShort(t *testing.T) {
	t.Parallel()
	store := new(logs.Memory)
	p := newElder(serveOrders(t, store, logs.Options{}, nil))
	p.begin()
	require.NoError(t, p.pend(1))
	p.next(true)
	require.NoError(t, p.pend(2))

	// The rewrite got as far as the committed offset, which then follows the pending one.
	epoch, err := store.Own(t.Context())
	require.NoError(t, err)
	chunks, err := store.Read(t.Context(), "groups", 0, 1<<20)
	require.NoError(t, err)
	rewritten := []records.Record{{}}
	for _, chunk := range chunks {
		for b := range records.Batches(chunk.Data) {
			for r, err := range b.Records() {
				require.NoError(t, err)
				if bytes.HasPrefix(r.Key, []byte{0, 1}) {
					rewritten = append(rewritten, records.Record{Key: bytes.Clone(r.Key), Value: bytes.Clone(r.Value)})
				}
			}
		}
	}
	require.Len(t, rewritten, 2)
	b, err := records.Build(records.None, rewritten...)
	require.NoError(t, err)
	end := chunks[len(chunks)-1].End
	b.Assign(end, 0)
	torn := logs.Chunk{Log: "groups", Offset: end, End: end + 2, Data: b}
	require.NoError(t, store.Append(t.Context(), epoch, []logs.Chunk{torn}))

	p.server = serve(t, store, logs.Options{})
	p.next(true)
	assert.EqualValues(t, 2, p.stableOffset())
}
