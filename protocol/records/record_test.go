package records_test

import (
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
	"pgregory.net/rapid"

	"github.com/sluice/sluice/internal/batchtest"
	"github.com/sluice/sluice/protocol/records"
)

func collect(t require.TestingT, b records.Batch) (all []records.Record) {
	for r, err := range b.Records() {
		require.NoError(t, err)
		all = append(all, r)
	}
	return all
}

func readError(b records.Batch) (last error) {
	for _, err := range b.Records() {
		last = err
	}
	return last
}

// asFranzReads decodes with another library.
func asFranzReads(t require.TestingT, b records.Batch) (all []records.Record) {
	for _, got := range batchtest.Decode(t, b) {
		r := records.Record{Offset: got.Offset, Timestamp: got.Timestamp.UnixMilli(), Key: got.Key, Value: got.Value}
		for _, h := range got.Headers {
			r.Headers = r.Headers.With(h.Key, h.Value)
		}
		all = append(all, r)
	}
	return all
}

func anyCodec(t *rapid.T) records.Codec { return records.Codec(rapid.IntRange(0, 4).Draw(t, "codec")) }

func anyRecords(t *rapid.T) []kmsg.Record {
	all := rapid.SliceOfN(anyRecord(), 1, 6).Draw(t, "records")
	for i := range all {
		all[i].OffsetDelta = int32(i)
	}
	return all
}

func TestReadingAndBuildingAgreeWithAnotherLibrary(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		theirs := batchtest.Encode(batchtest.New(t, anyCodec(t), anyRecords(t)))
		want := asFranzReads(t, theirs)
		require.Equal(t, want, collect(t, theirs))

		codec := anyCodec(t)
		ours, err := records.Build(codec, want...)
		require.NoError(t, err)
		ours.SetProducer(7, 2, 40)
		require.Equal(t, want, asFranzReads(t, ours))
		first, last := ours.Sequences()
		require.Equal(t, []int{7, 2, 40, 39 + len(want), int(codec)},
			[]int{int(ours.ProducerID()), int(ours.ProducerEpoch()), int(first), int(last), int(ours.Codec())})

		valid, err := records.Validate(slices.Clone(ours), records.Rules{})
		require.NoError(t, err)
		require.Equal(t, ours, valid, "nothing needs correcting")
	})
}

func TestWhatBuildRefuses(t *testing.T) {
	_, err := records.Build(records.None)
	require.ErrorIs(t, err, kerr.InvalidRecord)
	_, err = records.Build(5, records.Record{})
	require.ErrorIs(t, err, kerr.UnsupportedCompressionType)
	_, err = records.Build(records.Gzip, records.Record{Value: make([]byte, records.MaxInflatedBytes)})
	require.ErrorIs(t, err, kerr.MessageTooLarge)
}

func TestReadingAnUncompressedBatchAllocatesNothing(t *testing.T) {
	r := records.Record{Key: []byte("k"), Value: []byte("v"), Headers: records.Headers{}.With("h", []byte("x"))}
	run, err := records.Build(records.None, r, r, r)
	require.NoError(t, err)
	var bytes int
	assert.Zero(t, testing.AllocsPerRun(100, func() {
		bytes = 0
		for b := range records.Batches(run) {
			for r, err := range b.Records() {
				if err != nil {
					return
				}
				header, _ := r.Headers.Get("h")
				bytes += len(r.Key) + len(r.Value) + len(header)
			}
		}
	}))
	assert.Equal(t, 9, bytes)
}

func TestRecordsMayBeKeptAndAppendedTo(t *testing.T) {
	for codec := range records.Zstd + 1 {
		b := batchtest.Encode(batchtest.New(t, codec, batchtest.Records(0, "one", "two")))
		kept := collect(t, b)
		_ = append(kept[0].Value, "long enough to reach the next"...)
		collect(t, batchtest.Encode(batchtest.New(t, codec, batchtest.Records(0, "six", "ten"))))
		assert.Equal(t, asFranzReads(t, b), kept, codec)
	}
}

func TestHeaders(t *testing.T) {
	base := records.Headers{}.With("a", []byte("1")).With("", nil).With("a", []byte{})
	left, right := base.With("l", nil), base.With("r", nil)
	keys := func(h records.Headers) (all []string) {
		for key := range h.All() {
			all = append(all, string(key))
		}
		return all
	}
	assert.Equal(t, []string{"a", "", "a", "l"}, keys(left))
	assert.Equal(t, []string{"", "r"}, keys(right.Without("a")))
	for key, want := range map[string][]byte{"a": {}, "": nil} {
		value, found := base.Get(key)
		assert.True(t, found)
		assert.Equal(t, want, value)
	}
	_, found := base.Get("l")
	assert.False(t, found)
}

func TestDamageIsAnErrorWhereverABatchIsRead(t *testing.T) {
	good := batchtest.Plain(t, 0, "a", "b")
	flipped := slices.Clone(good)
	flipped[len(good)-2]++
	short := batchtest.New(t, records.None, batchtest.Records(0, "a"))
	short.NumRecords = 2
	bomb := batchtest.New(t, records.LZ4, []kmsg.Record{{Value: make([]byte, records.MaxInflatedBytes)}})
	for name, tc := range map[string]struct {
		batch records.Batch
		code  *kerr.Error
	}{
		"nothing":          {nil, kerr.InvalidRecord},
		"half a header":    {good[:30], kerr.InvalidRecord},
		"cut short":        {good[:len(good)-1], kerr.InvalidRecord},
		"flipped bit":      {flipped, kerr.CorruptMessage},
		"a missing record": {batchtest.Encode(short), kerr.InvalidRecord},
		"a bomb":           {batchtest.Encode(bomb), kerr.MessageTooLarge},
	} {
		require.ErrorIs(t, readError(tc.batch), tc.code, name)
		_, err := tc.batch.Filter(func(records.Record) bool { return false })
		require.ErrorIs(t, err, tc.code, name)
		out, err := tc.batch.Rewrite([]byte("before"), nil, func(*records.Record) error { return nil })
		require.ErrorIs(t, err, tc.code, name)
		assert.Equal(t, "before", string(out), name)
	}
}

// FuzzRecords reads batches that nothing has validated. What can be read can be rewritten.
func FuzzRecords(f *testing.F) {
	for codec := range records.Zstd + 1 {
		f.Add(uint8(codec), int32(2), batchtest.New(f, codec, batchtest.Records(0, "a", "b")).Records)
	}
	f.Fuzz(func(t *testing.T, attributes uint8, count int32, body []byte) {
		sent := kmsg.RecordBatch{Magic: 2, Attributes: int16(attributes), NumRecords: count, Records: body}
		b := batchtest.Encode(sent)
		out, err := b.Rewrite(nil, nil, func(*records.Record) error { return nil })
		require.Equal(t, readError(b), err)
		if err == nil {
			require.Equal(t, collect(t, b), collect(t, out))
		}
	})
}

func BenchmarkRecords(b *testing.B) {
	values := jsonValues()
	for codec := range records.Zstd + 1 {
		b.Run(codec.String(), func(b *testing.B) {
			batch := batchtest.Encode(batchtest.New(b, codec, batchtest.Records(now, values...)))
			b.SetBytes(100 * 1000)
			b.ReportAllocs()
			for b.Loop() {
				require.NoError(b, readError(batch))
			}
		})
	}
}
