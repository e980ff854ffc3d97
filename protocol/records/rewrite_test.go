package records_test

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
	"pgregory.net/rapid"

	"github.com/sluice/sluice/internal/batchtest"
	"github.com/sluice/sluice/protocol/records"
)

// Bits of a batch's attributes.
const logAppendTime, transactional, control = 1 << 3, 1 << 4, 1 << 5

func headerOf(t require.TestingT, b []byte) (header kmsg.RecordBatch) {
	require.NoError(t, header.ReadFrom(b))
	header.Length, header.CRC, header.Records = 0, 0, nil
	return header
}

func TestRewriteChangesOnlyWhatIsEdited(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		all := anyRecords(t)
		for i := range all {
			all[i].OffsetDelta *= 2 // as if compacted
		}
		sent := batchtest.New(t, anyCodec(t), all)
		sent.Attributes |= rapid.SampledFrom([]int16{0, logAppendTime, transactional}).Draw(t, "flags")
		sent.FirstOffset, sent.LastOffsetDelta, sent.PartitionLeaderEpoch = 1000, 20, 4
		sent.ProducerID, sent.ProducerEpoch, sent.FirstSequence = 7, 2, 40
		b := batchtest.Encode(sent)
		original, want := slices.Clone(b), asFranzReads(t, b)
		want[0].Value, want[0].Headers = []byte("masked"), want[0].Headers.With("by", nil)

		out, err := b.Rewrite([]byte("before"), nil, func(r *records.Record) error {
			if r.Offset == 1000 {
				r.Value, r.Headers = []byte("masked"), r.Headers.With("by", nil)
			}
			r.Offset = 0 // which is ignored
			return nil
		})
		require.NoError(t, err)
		require.Equal(t, "before", string(out[:6]))
		require.Equal(t, want, asFranzReads(t, out[6:]))
		require.Equal(t, headerOf(t, b), headerOf(t, out[6:]))
		require.Equal(t, original, b)
	})
}

func TestRewriteSetsTimestampsUnlessTheyAreTheLogs(t *testing.T) {
	for flags, want := range map[int16]int64{0: 99, logAppendTime: 5} {
		sent := batchtest.New(t, records.None, batchtest.Records(5, "a"))
		sent.Attributes = flags
		out, err := batchtest.Encode(sent).Rewrite(nil, nil, func(r *records.Record) error {
			r.Timestamp = 99
			return nil
		})
		require.NoError(t, err)
		assert.Equal(t, want, records.Batch(out).MaxTimestamp())
		assert.Equal(t, want, asFranzReads(t, out)[0].Timestamp)
	}
}

func TestControlAndEmptyBatchesPassUntouched(t *testing.T) {
	marker := batchtest.New(t, records.None, []kmsg.Record{{Key: []byte{0, 0, 0, 1}, Value: make([]byte, 6)}})
	marker.Attributes = control | transactional
	empty := kmsg.RecordBatch{Magic: 2, LastOffsetDelta: 3, MaxTimestamp: 77}
	for _, b := range []records.Batch{batchtest.Encode(marker), batchtest.Encode(empty)} {
		assert.Empty(t, collect(t, b))
		out, err := b.Rewrite(nil, nil, func(*records.Record) error { return errors.New("it was shown a record") })
		require.NoError(t, err)
		assert.EqualValues(t, b, out)
		kept, err := b.Filter(func(records.Record) bool { return false })
		require.NoError(t, err)
		assert.Equal(t, b, kept)
	}
}

func TestRewriteStopsGrowingABatchThatNothingCouldRead(t *testing.T) {
	b := batchtest.Encode(batchtest.New(t, records.Snappy, batchtest.Records(0, make([]string, 100)...)))
	large, edits := make([]byte, records.MaxInflatedBytes/2), 0
	_, err := b.Rewrite(nil, nil, func(r *records.Record) error {
		r.Value = large
		edits++
		return nil
	})
	require.ErrorIs(t, err, kerr.MessageTooLarge)
	assert.Equal(t, 2, edits)
}

func TestARefusalNamesABoundedNumberOfRecords(t *testing.T) {
	b := batchtest.Plain(t, 0, make([]string, 1000)...)
	odd := func(r records.Record) error {
		if r.Offset%2 == 0 {
			return nil
		}
		return fmt.Errorf("%s: %w", strings.Repeat("x", 1000), kerr.PolicyViolation)
	}
	_, validateErr := records.Validate(b, records.Rules{Check: odd})
	_, rewriteErr := b.Rewrite(nil, nil, func(r *records.Record) error { return odd(*r) })
	require.Equal(t, validateErr, rewriteErr)
	refusal, ok := errors.AsType[*records.Error](validateErr)
	require.True(t, ok)

	var answer kmsg.ProduceResponseTopicPartition
	refusal.Fill(&answer)
	assert.Equal(t, kerr.PolicyViolation.Code, answer.ErrorCode)
	assert.EqualValues(t, -1, answer.BaseOffset)
	require.Len(t, answer.ErrorRecords, 100)
	assert.EqualValues(t, 199, answer.ErrorRecords[99].RelativeOffset)
	assert.Len(t, *answer.ErrorRecords[99].ErrorMessage, 256)
}
