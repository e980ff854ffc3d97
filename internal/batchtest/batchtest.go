// Package batchtest builds and reads record batches for tests. It uses
// franz-go's encoders, so it shares no code with the package it checks.
package batchtest

import (
	"bytes"
	"encoding/binary"
	"hash/crc32"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/sluice/sluice/protocol/records"
)

// Codecs maps every codec to franz-go's name for it.
var Codecs = map[records.Codec]kgo.CompressionCodec{
	records.None:   kgo.NoCompression(),
	records.Gzip:   kgo.GzipCompression(),
	records.Snappy: kgo.SnappyCompression(),
	records.LZ4:    kgo.Lz4Compression(),
	records.Zstd:   kgo.ZstdCompression(),
}

// Records returns a record for each value, a millisecond apart from timestamp on.
func Records(timestamp int64, values ...string) []kmsg.Record {
	all := make([]kmsg.Record, len(values))
	for i, value := range values {
		all[i] = kmsg.Record{OffsetDelta: int32(i), TimestampDelta64: timestamp + int64(i), Value: []byte(value)}
	}
	return all
}

// Plain returns an uncompressed batch of Records(timestamp, values...).
func Plain(t require.TestingT, timestamp int64, values ...string) records.Batch {
	return Encode(New(t, records.None, Records(timestamp, values...)))
}

// Sequenced returns a batch from an idempotent producer.
func Sequenced(t require.TestingT, producerID int64, epoch int16, sequence int32, values ...string) records.Batch {
	b := New(t, records.None, Records(0, values...))
	b.ProducerID, b.ProducerEpoch, b.FirstSequence = producerID, epoch, sequence
	return Encode(b)
}

// New returns a batch as a producer would send it. Its base timestamp is 0, so
// a record's delta is its timestamp.
func New(t require.TestingT, codec records.Codec, all []kmsg.Record) kmsg.RecordBatch {
	b := kmsg.RecordBatch{
		PartitionLeaderEpoch: -1, Magic: 2, Attributes: int16(codec),
		LastOffsetDelta: int32(len(all) - 1), NumRecords: int32(len(all)),
		MaxTimestamp: records.NoTimestamp, ProducerID: -1, ProducerEpoch: -1, FirstSequence: -1,
	}
	for _, r := range all {
		r.Length = 0 // encodes as one byte
		r.Length = int32(len(r.AppendTo(nil)) - 1)
		b.Records = r.AppendTo(b.Records)
		b.MaxTimestamp = max(b.MaxTimestamp, r.TimestampDelta64)
	}
	if codec != records.None {
		b.Records = Compress(t, codec, b.Records)
	}
	return b
}

// Compress returns encoded records as a batch of that codec holds them.
func Compress(t require.TestingT, codec records.Codec, plain []byte) []byte {
	compressor, err := kgo.DefaultCompressor(Codecs[codec])
	require.NoError(t, err)
	compressed, used := compressor.Compress(new(bytes.Buffer), plain)
	require.EqualValues(t, codec, used)
	return compressed
}

// Encode serializes b with a correct length and checksum.
func Encode(b kmsg.RecordBatch) records.Batch {
	b.Length = int32(49 + len(b.Records))
	return Sign(b.AppendTo(nil))
}

// Sign sets a batch's checksum.
func Sign(raw []byte) records.Batch {
	binary.BigEndian.PutUint32(raw[17:], crc32.Checksum(raw[21:], crc32.MakeTable(crc32.Castagnoli)))
	return raw
}

// Decode returns the records that a consumer would find in a run of batches.
func Decode(t require.TestingT, batches []byte) []*kgo.Record {
	fetched, _ := kgo.ProcessFetchPartition(kgo.ProcessFetchPartitionOpts{},
		&kmsg.FetchResponseTopicPartition{RecordBatches: batches}, kgo.DefaultDecompressor(), nil)
	require.NoError(t, fetched.Err)
	return fetched.Records
}

// Values returns the values of Decode(t, batches).
func Values(t require.TestingT, batches []byte) []string {
	var values []string
	for _, r := range Decode(t, batches) {
		values = append(values, string(r.Value))
	}
	return values
}
