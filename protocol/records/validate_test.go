package records_test

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/klauspost/compress/snappy"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
	"pgregory.net/rapid"

	"github.com/sluice/sluice/internal/batchtest"
	"github.com/sluice/sluice/internal/seeded"
	"github.com/sluice/sluice/protocol/records"
)

func TestMain(m *testing.M) { seeded.Main(m) }

const now = 1_000_000

var lenient = records.Rules{}

func firstAtOrAfter(b records.Batch, target int64) (offset, timestamp int64, err error) {
	err = b.Timestamps(nil, func(o, ts int64) bool {
		offset, timestamp = o, ts
		return ts < target
	})
	return offset, timestamp, err
}

func anyRecord() *rapid.Generator[kmsg.Record] {
	field := rapid.OneOf(
		rapid.Just[[]byte](nil),
		rapid.SliceOfN(rapid.Byte(), 0, 20),
		// Long enough for fields to straddle the decoder's chunks.
		rapid.Map(rapid.IntRange(65_500, 65_540), func(n int) []byte { return make([]byte, n) }),
	)
	return rapid.Custom(func(t *rapid.T) kmsg.Record {
		r := kmsg.Record{
			TimestampDelta64: rapid.Int64Range(0, 1<<40).Draw(t, "timestamp"),
			Key:              field.Draw(t, "key"),
			Value:            field.Draw(t, "value"),
		}
		for range rapid.IntRange(0, 2).Draw(t, "headers") {
			r.Headers = append(r.Headers, kmsg.Header{Key: "h", Value: field.Draw(t, "header")})
		}
		return r
	})
}

func TestValidBatchesKeepTheirRecords(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		codec := records.Codec(rapid.IntRange(0, 4).Draw(t, "codec"))
		given := rapid.SliceOfN(anyRecord(), 1, 8).Draw(t, "records")
		numbered := rapid.Bool().Draw(t, "numbered")
		for i := range given {
			given[i].OffsetDelta = 1000
			if numbered {
				given[i].OffsetDelta = int32(i)
			}
		}
		sent := batchtest.New(t, codec, given)
		wantMax := sent.MaxTimestamp
		sent.MaxTimestamp = rapid.SampledFrom([]int64{wantMax, -1, 1 << 50}).Draw(t, "claimed")

		b, err := records.Validate(batchtest.Encode(sent), lenient)
		require.NoError(t, err)
		require.Equal(t, codec, b.Codec())
		require.Equal(t, wantMax, b.MaxTimestamp())
		b.Assign(50, 3)
		got := batchtest.Decode(t, b)
		require.Len(t, got, len(given))
		for i, want := range given {
			require.EqualValues(t, 50+i, got[i].Offset)
			require.Equal(t, want.Key, got[i].Key)
			require.Equal(t, want.Value, got[i].Value)
			require.Len(t, got[i].Headers, len(want.Headers))
		}

		target := rapid.Int64Range(0, wantMax).Draw(t, "target")
		first := slices.IndexFunc(given, func(r kmsg.Record) bool { return r.TimestampDelta64 >= target })
		offset, timestamp, err := firstAtOrAfter(b, target)
		require.NoError(t, err)
		require.EqualValues(t, 50+first, offset)
		require.Equal(t, given[first].TimestampDelta64, timestamp)
	})
}

func TestRefusals(t *testing.T) {
	type fields = kmsg.RecordBatch
	good := func() records.Batch { return batchtest.Plain(t, now, "a", "b") }
	edited := func(edit func(*fields)) []byte {
		b := batchtest.New(t, records.None, batchtest.Records(now, "a", "b"))
		edit(&b)
		return batchtest.Encode(b)
	}
	withByte := func(at int, value byte) []byte { b := good(); b[at] = value; return b }
	oneRecord := func(codec records.Codec, raw ...byte) []byte {
		return edited(func(b *fields) { b.Attributes, b.NumRecords, b.LastOffsetDelta, b.Records = int16(codec), 1, 0, raw })
	}
	// A good record, but its second copy has offset 0, which only S2 allows.
	onlyS2 := []byte{16, 6 << 2, 30, 0, 0, 0, 1, 18, 'a', 1, 1, 1, 0, 0, 0}
	strict := records.Rules{MaxBytes: 200, RefuseZstd: true, Earliest: 1, Latest: now + 10}

	for name, tc := range map[string]struct {
		raw    []byte
		code   *kerr.Error
		reason string
	}{
		"empty":            {nil, kerr.InvalidRecord, "no record batch"},
		"cut short":        {good()[:40], kerr.InvalidRecord, "exactly one batch"},
		"two batches":      {append(good(), good()...), kerr.InvalidRecord, "exactly one batch"},
		"tiny length":      {withByte(11, 5), kerr.CorruptMessage, "less than its header"},
		"negative length":  {withByte(8, 0xff), kerr.CorruptMessage, "less than its header"},
		"magic 1":          {withByte(16, 1), kerr.InvalidRecord, "format 1"},
		"magic 3":          {withByte(16, 3), kerr.CorruptMessage, "magic"},
		"flipped bit":      {withByte(65, 0x55), kerr.CorruptMessage, "CRC"},
		"too large":        {batchtest.Plain(t, now, strings.Repeat("x", 200)), kerr.MessageTooLarge, "max.message.bytes"},
		"early zstd":       {oneRecord(records.Zstd), kerr.UnsupportedCompressionType, "v7"},
		"codec 5":          {oneRecord(5), kerr.UnsupportedCompressionType, "codec 5"},
		"base offset":      {edited(func(b *fields) { b.FirstOffset = 1 }), kerr.InvalidRecord, "base offset"},
		"no records":       {edited(func(b *fields) { b.NumRecords, b.LastOffsetDelta = 0, -1 }), kerr.InvalidRecord, "count of 0"},
		"last delta":       {edited(func(b *fields) { b.LastOffsetDelta = 5 }), kerr.InvalidRecord, "delta of 5"},
		"control":          {edited(func(b *fields) { b.Attributes = 1 << 5 }), kerr.InvalidRecord, "control"},
		"transactional":    {edited(func(b *fields) { b.Attributes = 1 << 4 }), kerr.InvalidRecord, "transactions"},
		"sequence":         {edited(func(b *fields) { b.ProducerID = 7 }), kerr.InvalidRecord, "sequence"},
		"log-append time":  {edited(func(b *fields) { b.Attributes = 1 << 3 }), kerr.InvalidTimestamp, "log-append"},
		"future":           {batchtest.Plain(t, now+10, "ok", "late"), kerr.InvalidTimestamp, "record 1"},
		"past":             {batchtest.Plain(t, -2, "early"), kerr.InvalidTimestamp, "record 0"},
		"count too high":   {edited(func(b *fields) { b.NumRecords, b.LastOffsetDelta = math.MaxInt32, math.MaxInt32-1 }), kerr.InvalidRecord, "end early"},
		"count too low":    {edited(func(b *fields) { b.NumRecords, b.LastOffsetDelta = 1, 0 }), kerr.InvalidRecord, "follow the last"},
		"record length":    {oneRecord(records.None, 10, 0, 0, 0, 1, 1, 0), kerr.InvalidRecord, "add up"},
		"negative headers": {oneRecord(records.None, 12, 0, 0, 0, 1, 1, 1), kerr.InvalidRecord, "out of range"},
		"null header key":  {oneRecord(records.None, 16, 0, 0, 0, 1, 1, 2, 1, 1), kerr.InvalidRecord, "out of range"},
		"long varint":      {oneRecord(records.None, 0x80, 0x80, 0x80, 0x80, 0x80, 0), kerr.InvalidRecord, "varint"},
		"not gzip":         {oneRecord(records.Gzip, []byte("not gzip at all")...), kerr.InvalidRecord, "gzip"},
		"not lz4":          {oneRecord(records.LZ4, []byte("not lz4 at all")...), kerr.InvalidRecord, "lz4"},
		"snappy overclaim": {oneRecord(records.Snappy, 0xff, 0xff, 0xff, 0x07, 0), kerr.InvalidRecord, "impossible length"},
		"s2 as snappy":     {oneRecord(records.Snappy, onlyS2...), kerr.InvalidRecord, "snappy"},
		"xerial cut short": {oneRecord(records.Snappy, xerial([]byte("abcdef"), 6)[:22]...), kerr.InvalidRecord, "impossible length"},
	} {
		t.Run(name, func(t *testing.T) {
			_, err := records.Validate(tc.raw, strict)
			require.ErrorIs(t, err, tc.code)
			assert.ErrorContains(t, err, tc.reason)
		})
	}
}

func xerial(plain []byte, blockBytes int) []byte {
	out := []byte("\x82SNAPPY\x00\x00\x00\x00\x01\x00\x00\x00\x01")
	for block := range slices.Chunk(plain, blockBytes) {
		encoded := snappy.Encode(nil, block)
		out = append(binary.BigEndian.AppendUint32(out, uint32(len(encoded))), encoded...)
	}
	return out
}

func xerialBatch(t require.TestingT, blockBytes int, values ...string) records.Batch {
	b := batchtest.New(t, records.None, batchtest.Records(now, values...))
	b.Attributes, b.Records = int16(records.Snappy), xerial(b.Records, blockBytes)
	return batchtest.Encode(b)
}

func TestXerialBlocksMaySplitARecordAnywhere(t *testing.T) {
	values := []string{"one", strings.Repeat("two", 100), "three"}
	for blockBytes := 1; blockBytes < 20; blockBytes++ {
		b, err := records.Validate(xerialBatch(t, blockBytes, values...), lenient)
		require.NoError(t, err)
		assert.Equal(t, values, batchtest.Values(t, b))
	}
}

func TestRequireKeys(t *testing.T) {
	rules := lenient
	rules.RequireKeys = true
	given := batchtest.Records(now, "a", "b")
	given[0].Key = []byte{}
	_, err := records.Validate(batchtest.Encode(batchtest.New(t, records.None, given)), rules)
	assert.ErrorContains(t, err, "record 1: it has no key")
}

func TestLogAppendTimeReplacesTheProducersTimestamps(t *testing.T) {
	rules := records.Rules{MaxBytes: 1000, AppendTime: now}
	b, err := records.Validate(batchtest.Plain(t, 5, "a", "b"), rules)
	require.NoError(t, err)
	assert.EqualValues(t, now, batchtest.Decode(t, b)[1].Timestamp.UnixMilli())
	offset, timestamp, err := firstAtOrAfter(b, 6)
	require.NoError(t, err)
	assert.Equal(t, []int64{0, now}, []int64{offset, timestamp})
}

func TestDecompressionIsCapped(t *testing.T) {
	const framing = 13 // the bytes of such a record that are not its value
	zeros := make([]byte, records.MaxInflatedBytes)
	for _, excess := range []int{0, 1} {
		sent := batchtest.New(t, records.None, []kmsg.Record{{Value: zeros[:records.MaxInflatedBytes-framing+excess]}})
		plain := sent.Records
		require.Len(t, plain, records.MaxInflatedBytes+excess)
		try := func(codec records.Codec, compressed []byte) {
			sent.Attributes, sent.Records = int16(codec), compressed
			_, err := records.Validate(batchtest.Encode(sent), lenient)
			if excess == 0 {
				require.NoError(t, err, codec)
				return
			}
			require.ErrorIs(t, err, kerr.MessageTooLarge, codec)
			assert.ErrorContains(t, err, "decompress to more than 33554432 bytes", codec)
		}
		for codec := records.Gzip; codec <= records.Zstd; codec++ {
			try(codec, batchtest.Compress(t, codec, plain))
		}
		try(records.Snappy, xerial(plain, 32<<10))
	}
}

func TestBudgetStopsOnlyCompressedBatches(t *testing.T) {
	raw := batchtest.Encode(batchtest.New(t, records.LZ4, batchtest.Records(now, strings.Repeat("x", 1000))))
	rules := records.Rules{Budget: new(records.Budget(1000))}
	_, err := records.Validate(raw, rules)
	require.NoError(t, err)
	_, err = records.Validate(raw, rules)
	require.ErrorIs(t, err, kerr.RequestTimedOut)
	_, err = records.Validate(batchtest.Plain(t, now, "x"), rules)
	assert.NoError(t, err)
}

func TestPlainBatchesAllocateNothing(t *testing.T) {
	raw := batchtest.Plain(t, now, "a", "b", "c")
	var err error
	assert.Zero(t, testing.AllocsPerRun(100, func() { _, err = records.Validate(raw, records.Rules{Budget: new(records.Budget(1))}) }))
	assert.NoError(t, err)
}

// FuzzValidate repairs the checksum so that mutations reach the records.
// Whatever is accepted must be readable by a consumer.
func FuzzValidate(f *testing.F) {
	for codec := range records.Zstd + 1 {
		given := batchtest.Records(now, "first", "second")
		given[1].Headers = []kmsg.Header{{Key: "k", Value: []byte("v")}}
		f.Add(uint8(codec), int32(2), batchtest.New(f, codec, given).Records)
	}
	f.Add(uint8(records.Snappy), int32(1), []byte(xerialBatch(f, 4, "value")[records.HeaderSize:]))
	f.Fuzz(func(t *testing.T, attributes uint8, count int32, given []byte) {
		if _, err := records.Validate(bytes.Clone(given), lenient); err != nil {
			require.ErrorAs(t, err, new(*records.Error))
		}
		b, err := records.Validate(batchtest.Encode(kmsg.RecordBatch{
			Magic: 2, Attributes: int16(attributes), ProducerID: -1,
			NumRecords: count, LastOffsetDelta: count - 1, Records: given,
		}), lenient)
		if err != nil {
			require.ErrorAs(t, err, new(*records.Error))
			return
		}
		got := batchtest.Decode(t, b)
		require.Len(t, got, int(count))
		require.EqualValues(t, count-1, got[count-1].Offset)

		even, err := b.Filter(func(e records.Record) bool {
			want := got[e.Offset]
			require.Equal(t, want.Key, e.Key)
			require.Equal(t, want.Value, e.Value)
			require.Len(t, want.Headers, e.Headers.Len())
			return e.Offset%2 == 0
		})
		require.NoError(t, err)
		left := batchtest.Decode(t, even)
		require.Len(t, left, int(count+1)/2)
		for i, r := range left {
			require.Equal(t, got[2*i], r)
		}
	})
}

// jsonValues are 1,000 values of about 100 bytes, which compress as real ones do.
func jsonValues() (values []string) {
	random := rand.New(rand.NewPCG(1, 2))
	for range 1000 {
		values = append(values, fmt.Sprintf(`{"order":%d,"customer":"c-%06d","status":"%s","cents":%d,"time":17000%08d,"items":%d}`,
			random.Int32(), random.IntN(1e6), []string{"new", "paid", "sent"}[random.IntN(3)],
			random.IntN(1e5), random.IntN(1e8), random.IntN(9)))
	}
	return values
}

func BenchmarkValidate(b *testing.B) {
	for _, data := range []struct {
		suffix string
		values []string
	}{{"", slices.Repeat([]string{strings.Repeat("0123456789", 10)}, 1000)}, {"-json", jsonValues()}} {
		for codec := range records.Zstd + 1 {
			b.Run(codec.String()+data.suffix, func(b *testing.B) {
				raw := batchtest.Encode(batchtest.New(b, codec, batchtest.Records(now, data.values...)))
				b.SetBytes(100 * 1000)
				b.ReportAllocs()
				for b.Loop() {
					if _, err := records.Validate(raw, lenient); err != nil {
						b.Fatal(err)
					}
				}
			})
		}
	}
}
