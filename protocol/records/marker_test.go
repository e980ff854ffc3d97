package records_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/sluice/sluice/protocol/records"
)

func TestAMarkerIsInKafkasFormat(t *testing.T) {
	for keyType, commit := range []bool{false, true} {
		m := records.Marker{ProducerID: 7, ProducerEpoch: 3, Commit: commit, CoordinatorEpoch: 258}
		plain := m.Batch(1000)
		dated, err := plain.WithDeleteHorizon(5000)
		require.NoError(t, err)
		for attributes, b := range map[int16]records.Batch{0x30: plain, 0x70: dated} {
			var batch kmsg.RecordBatch
			var record kmsg.Record
			require.NoError(t, batch.ReadFrom(b))
			require.NoError(t, record.ReadFrom(batch.Records))
			assert.Equal(t, attributes, batch.Attributes)
			assert.EqualValues(t, -1, batch.FirstSequence)
			assert.EqualValues(t, 1000, batch.MaxTimestamp)
			assert.EqualValues(t, 1000, batch.FirstTimestamp+record.TimestampDelta64)
			assert.Equal(t, []byte{0, 0, 0, byte(keyType)}, record.Key)
			assert.Equal(t, []byte{0, 0, 0, 0, 1, 2}, record.Value)
			read, err := b.Marker()
			require.NoError(t, err)
			assert.Equal(t, m, read)
		}
		horizon, ok := dated.DeleteHorizon()
		assert.True(t, ok)
		assert.EqualValues(t, 5000, horizon)
	}
}

func TestAProducerMayWriteATransactionButNoMarker(t *testing.T) {
	allowed := records.Rules{Transactions: true}
	b, err := records.Build(records.Gzip, records.Record{Value: []byte("v")})
	require.NoError(t, err)
	b.SetTransaction(7, 0, 0)
	_, err = records.Validate(b, records.Rules{})
	require.ErrorIs(t, err, kerr.InvalidRecord)
	valid, err := records.Validate(b, allowed)
	require.NoError(t, err)
	rewritten, err := valid.Rewrite(nil, nil, func(*records.Record) error { return nil })
	require.NoError(t, err)
	assert.True(t, records.Batch(rewritten).Transactional())

	b.SetTransaction(-1, 0, 0)
	_, err = records.Validate(b, allowed)
	require.ErrorContains(t, err, "needs a producer id")
	_, err = records.Validate(records.Marker{ProducerID: 7}.Batch(0), allowed)
	require.ErrorContains(t, err, "control batches")
}

func FuzzMarker(f *testing.F) {
	f.Add([]byte(records.Marker{ProducerID: 7, Commit: true}.Batch(1)))
	f.Fuzz(func(t *testing.T, raw []byte) {
		b := records.Batch(append([]byte(nil), raw...))
		if len(b) >= records.HeaderSize {
			b.SetTransaction(7, 0, -1) // which mends the CRC
		}
		m, err := b.Marker()
		if err != nil {
			return
		}
		dated, err := b.WithDeleteHorizon(1)
		require.NoError(t, err)
		again, err := dated.Marker()
		require.NoError(t, err)
		require.Equal(t, m, again)
	})
}
