package recordapi

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/sluice/sluice/examples/broker/internal/cluster/metadata"
	"github.com/sluice/sluice/internal/batchtest"
	"github.com/sluice/sluice/protocol/records"
)

// produceRequest sends the nth batch to partition n.
func produceRequest(version int16, to *metadata.Topic, batches ...records.Batch) *kmsg.ProduceRequest {
	sent := kmsg.ProduceRequestTopic{Topic: to.Name, TopicID: to.ID}
	for i, b := range batches {
		sent.Partitions = append(sent.Partitions, kmsg.ProduceRequestTopicPartition{Partition: int32(i), Records: b})
	}
	return &kmsg.ProduceRequest{Version: version, Acks: -1, TimeoutMillis: 60_000, Topics: []kmsg.ProduceRequestTopic{sent}}
}

func (f *fixture) produce(t testing.TB, req *kmsg.ProduceRequest) []kmsg.ProduceResponseTopicPartition {
	resp, err := req.RequestWith(t.Context(), f.server)
	require.NoError(t, err)
	require.Len(t, resp.Topics, 1)
	require.Len(t, resp.Topics[0].Partitions, len(req.Topics[0].Partitions))
	return resp.Topics[0].Partitions
}

func TestProduce(t *testing.T) {
	f := newFixture(t)
	f.eachVersion(t, kmsg.Produce, 3, func(t *testing.T, version int16) {
		orders := f.newTopic(3)
		zstd := batchtest.Encode(batchtest.New(t, records.Zstd, batchtest.Records(0, "z")))
		corrupt := batchtest.Plain(t, 0, "c")
		corrupt[len(corrupt)-2]++
		f.produce(t, produceRequest(version, orders, batchtest.Plain(t, 0, "a", "b")))
		got := f.produce(t, produceRequest(version, orders, batchtest.Plain(t, 0, "c"), corrupt, zstd, zstd))

		requireCode(t, nil, got[0].ErrorCode)
		assert.EqualValues(t, 2, got[0].BaseOffset)
		assert.EqualValues(t, -1, got[0].LogAppendTime)
		assert.EqualValues(t, 3, f.log(orders, 0).Bounds().End)
		requireCode(t, kerr.CorruptMessage, got[1].ErrorCode)
		assert.EqualValues(t, -1, got[1].BaseOffset)
		assert.Zero(t, f.log(orders, 1).Bounds().End)
		requireCode(t, since(version, 7, kerr.UnsupportedCompressionType, nil), got[2].ErrorCode)
		requireCode(t, kerr.UnknownTopicOrPartition, got[3].ErrorCode)
		assert.Equal(t, since[int64](version, 5, -1, 0), got[0].LogStartOffset)
		assert.Equal(t, since(version, 8, nil, new("the batch does not match its CRC")), got[1].ErrorMessage)

		got = f.produce(t, produceRequest(version, strangerTopic, zstd))
		requireCode(t, since(version, 13, kerr.UnknownTopicOrPartition, kerr.UnknownTopicID), got[0].ErrorCode)
	})
}

func TestProduceAcks(t *testing.T) {
	f := newFixture(t)
	orders := f.newTopic(1)
	req := produceRequest(9, orders, batchtest.Plain(t, 0, "a"))
	req.Acks = 2
	requireCode(t, kerr.InvalidRequiredAcks, f.produce(t, req)[0].ErrorCode)

	req.Acks = 0
	_, err := req.RequestWith(t.Context(), f.server)
	require.NoError(t, err)
	req.Acks = 1
	assert.EqualValues(t, 1, f.produce(t, req)[0].BaseOffset, "acks=0 is stored and not answered")
}

func TestProduceFollowsTopicSettings(t *testing.T) {
	f := newFixture(t)
	stamped := f.create("stamped", map[string]string{
		"message.timestamp.type": "LogAppendTime", "max.message.bytes": "100",
	}, []int32{0}, []int32{0})
	before := time.Now().UnixMilli()
	got := f.produce(t, produceRequest(9, stamped, batchtest.Plain(t, 5, "a"), batchtest.Plain(t, 5, strings.Repeat("b", 100))))
	assert.GreaterOrEqual(t, got[0].LogAppendTime, before)
	assert.Equal(t, got[0].LogAppendTime, f.listOffsets(t, 7, stamped, largestTimestamp)[0].Timestamp)
	requireCode(t, kerr.MessageTooLarge, got[1].ErrorCode)

	tomorrow := batchtest.Plain(t, time.Now().Add(24*time.Hour).UnixMilli(), "a")
	requireCode(t, kerr.InvalidTimestamp, f.produce(t, produceRequest(9, f.newTopic(1), tomorrow))[0].ErrorCode)
}

func TestProduceReportsADiskFailureAndRecovers(t *testing.T) {
	f := newFixture(t)
	orders := f.newTopic(1)
	obstacle := filepath.Dir(f.logPath(orders))
	require.NoError(t, os.WriteFile(obstacle, nil, 0o644))
	req := produceRequest(9, orders, batchtest.Plain(t, 0, "a"))
	got := f.produce(t, req)[0]
	requireCode(t, kerr.KafkaStorageError, got.ErrorCode)
	assert.NotContains(t, *got.ErrorMessage, f.path)

	require.NoError(t, os.Remove(obstacle))
	got = f.produce(t, req)[0]
	requireCode(t, nil, got.ErrorCode)
	assert.Zero(t, got.BaseOffset)
}

func TestOneRequestDecompressesOnlySoMuch(t *testing.T) {
	const each = 16 << 20
	const allowed = int(requestBudget / each)
	f := newFixture(t)
	orders := f.newTopic(allowed + 1)
	dense := batchtest.Encode(batchtest.New(t, records.LZ4, []kmsg.Record{{Value: make([]byte, each)}}))
	got := f.produce(t, produceRequest(9, orders, slices.Repeat([]records.Batch{dense}, allowed+1)...))
	requireCode(t, nil, got[allowed-1].ErrorCode)
	requireCode(t, kerr.RequestTimedOut, got[allowed].ErrorCode)

	f.fill(t, orders, int32(allowed), 0, "a")
	found := f.listOffsets(t, 7, orders, make([]int64, allowed+1)...)
	requireCode(t, nil, found[allowed-1].ErrorCode)
	requireCode(t, kerr.LeaderNotAvailable, found[allowed].ErrorCode)
}

func TestASilentProducerExpiresAndMayResume(t *testing.T) {
	c := newCluster(t)
	c.producerExpiry = time.Millisecond
	f := c.start(0, t.TempDir())
	orders := f.newTopic(1)
	f.write(orders, batchtest.Sequenced(t, 7, 0, 0, "a"))
	gap := produceRequest(9, orders, batchtest.Sequenced(t, 7, 0, 5, "b"))
	require.Eventually(t, func() bool { return f.produce(t, gap)[0].ErrorCode == 0 }, patience, glance)
	newcomer := produceRequest(9, orders, batchtest.Sequenced(t, 8, 0, 5, "c"))
	requireCode(t, kerr.OutOfOrderSequenceNumber, f.produce(t, newcomer)[0].ErrorCode)
}

// A follower of the first release could not tell an aborted record from any other.
func TestNothingOfATransactionIsWrittenAtTheFirstLevel(t *testing.T) {
	c := newCluster(t)
	c.transactions = struct{ Transactions }{} // no coordinator is to be asked
	f := c.start(0, t.TempDir())
	orders := f.newTopic(1)
	req := produceRequest(12, orders, batchtest.InTransaction(t, 1, 0, 0, "a"))
	req.TransactionID = new("payments")
	got := f.produce(t, req)[0]
	requireCode(t, kerr.NotEnoughReplicas, got.ErrorCode)
	assert.Contains(t, *got.ErrorMessage, "feature level 2")

	resp, err := (&kmsg.WriteTxnMarkersRequest{Version: 1, Markers: []kmsg.WriteTxnMarkersRequestMarker{{
		ProducerID: 1, Topics: []kmsg.WriteTxnMarkersRequestMarkerTopic{{Topic: orders.Name, Partitions: []int32{0}}},
	}}}).RequestWith(t.Context(), f.server)
	require.NoError(t, err)
	requireCode(t, kerr.NotEnoughReplicas, resp.Markers[0].Topics[0].Partitions[0].ErrorCode)
	assert.Zero(t, f.log(orders, 0).Bounds().End)
}
