package records_test

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/sluice/sluice/internal/batchtest"
	"github.com/sluice/sluice/protocol/records"
)

func storedAs(codec records.Codec, level int) records.Rules {
	return records.Rules{Compression: &records.Compression{Codec: codec, Level: level}, Transactions: true}
}

func TestRecompressionChangesNothingButTheCodec(t *testing.T) {
	const transactional = 0x10
	for from := range records.Zstd + 1 {
		for to := range records.Zstd + 1 {
			all := batchtest.Records(1000, "a", "", strings.Repeat("b", 500))
			all[0].Key, all[0].Headers, all[1].Value = []byte{}, []kmsg.Header{{Key: "h"}}, nil
			header := batchtest.New(t, from, all)
			header.ProducerID, header.ProducerEpoch, header.FirstSequence = 7, 3, 40
			header.Attributes |= transactional
			sent := batchtest.Encode(header)

			stored, err := records.Validate(slices.Clone(sent), storedAs(to, 0))
			require.NoError(t, err)
			assert.Equal(t, to, stored.Codec())
			assert.Equal(t, from == to, slices.Equal(sent, stored), "%v to %v", from, to)
			var got kmsg.RecordBatch
			require.NoError(t, got.ReadFrom(stored))
			assert.Equal(t, []any{int64(7), int16(3), int32(40), true}, []any{got.ProducerID, got.ProducerEpoch, got.FirstSequence, stored.Transactional()})
			want, read := batchtest.Decode(t, sent), batchtest.Decode(t, stored)
			for i := range want {
				want[i].Attrs = read[i].Attrs
			}
			assert.Equal(t, want, read)
			_, err = records.Validate(stored, records.Rules{Transactions: true})
			assert.NoError(t, err, "every client can read it")
		}
	}
}

func TestAHigherLevelMakesASmallerBatch(t *testing.T) {
	random, values := rand.New(rand.NewPCG(1, 2)), make([]string, 1000)
	for i := range values {
		values[i] = fmt.Sprintf(`{"user":%d,"item":"item-%d","count":%d}`, random.IntN(50), random.IntN(200), random.IntN(9))
	}
	size := func(codec records.Codec, level int) int {
		stored, err := records.Validate(batchtest.Plain(t, 0, values...), storedAs(codec, level))
		require.NoError(t, err)
		require.Equal(t, values, batchtest.Values(t, stored))
		return len(stored)
	}
	assert.Less(t, size(records.Gzip, 9), size(records.Gzip, 1))
	assert.Less(t, size(records.LZ4, 17), size(records.LZ4, 9))
	assert.Less(t, size(records.Zstd, 22), size(records.Zstd, -5))
}

func TestRecompressionIsBounded(t *testing.T) {
	zeros := func() records.Batch {
		return batchtest.Encode(batchtest.New(t, records.Gzip, batchtest.Records(0, string(make([]byte, 10_000)))))
	}
	rules := storedAs(records.None, 0)
	rules.MaxBytes = 5000
	_, err := records.Validate(zeros(), rules)
	require.ErrorIs(t, err, kerr.MessageTooLarge)

	rules = storedAs(records.LZ4, 0)
	rules.Budget = new(records.Budget(1))
	_, err = records.Validate(batchtest.Plain(t, 0, "a"), rules)
	require.NoError(t, err)
	_, err = records.Validate(batchtest.Plain(t, 0, "a"), rules)
	require.ErrorIs(t, err, kerr.RequestTimedOut)
}

func TestOnlyACompressedRecordCanInflateTooFar(t *testing.T) {
	const framing = 6 // a record's bytes besides its length and its value
	for codec, want := range map[records.Codec][]bool{records.None: {true, true}, records.Snappy: {true, false}} {
		for excess, accepted := range want {
			sent := batchtest.Encode(batchtest.New(t, codec, batchtest.Records(0, strings.Repeat("x", 50-framing+excess))))
			_, err := records.Validate(sent, records.Rules{MaxInflatedRecordBytes: 50})
			assert.Equal(t, accepted, err == nil, "%v, %d over: %v", codec, excess, err)
		}
	}
}

func TestACopyKeepsNoRoomForItsInflatedRecords(t *testing.T) {
	all := batchtest.Records(0, "a", string(make([]byte, 1<<20)))
	all[1].OffsetDelta = 0 // so that it is copied even in its own codec
	for _, codec := range []records.Codec{records.Gzip, records.Zstd} {
		stored, err := records.Validate(batchtest.Encode(batchtest.New(t, records.Gzip, all)), storedAs(codec, 0))
		require.NoError(t, err)
		assert.Less(t, cap(stored), 16<<10, codec)
	}
}
