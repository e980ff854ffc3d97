// Package forms makes batches in every form that each codec's format allows, and in some that are nearly right.
// Each says who cannot read it. The broker's interop tests check that against Apache Kafka and the real clients.
package forms

import (
	"fmt"
	"slices"
	"strings"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/sluice/sluice/internal/batchtest"
	"github.com/sluice/sluice/protocol/records"
)

// A Form is one way to compress a batch's records.
type Form struct {
	Codec records.Codec
	Name  string

	// Refuser is Kafka, or else a client, that cannot read the form. It is Nobody if Produce should accept it.
	Refuser string

	count    int // of records
	compress func(plain []byte) []byte
}

// Refusers that are not clients.
const (
	Nobody = ""
	Kafka  = "Kafka"
	Sluice = "Sluice" // refuses it though all could read it
)

// Counts of records, which have about 1,000 bytes each.
const (
	few  = 3
	many = 200  // more than a block of any codec
	huge = 1100 // more than 1 MiB
)

type table []struct {
	name, refuser string
	count         int
	compress      func(plain []byte) []byte
}

// All returns every form.
func All() (all []Form) {
	for codec, rows := range []table{
		records.None: noneForms, records.Gzip: gzipForms, records.Snappy: snappyForms,
		records.LZ4: lz4Forms, records.Zstd: zstdForms,
	} {
		for _, row := range rows {
			all = append(all, Form{records.Codec(codec), row.name, row.refuser, row.count, row.compress})
		}
	}
	return all
}

func (f Form) String() string { return f.Codec.String() + " " + f.Name }

// Records returns what the form's batch holds. Each has one header.
func (f Form) Records() []kmsg.Record {
	all := make([]kmsg.Record, f.count)
	for i := range all {
		all[i] = kmsg.Record{
			OffsetDelta: int32(i), Key: fmt.Append(nil, "key", i),
			Value:   []byte(strings.Repeat(fmt.Sprintf("value%05d", i), 100)),
			Headers: []kmsg.Header{{Key: "codec", Value: []byte(ending)}},
		}
	}
	if f.Codec == records.None {
		all[0].Value = nil
	}
	return all
}

// ending is the last bytes of every record. It repeats, so that a form can end with a match.
const ending = "zzzzzzzzzzzz"

// Batch returns the form as a producer would send it, with every record at this time.
func (f Form) Batch(t require.TestingT, timestamp int64) records.Batch {
	b := batchtest.New(t, records.None, f.Records())
	b.FirstTimestamp, b.MaxTimestamp = timestamp, timestamp
	b.Attributes, b.Records = int16(f.Codec), f.compress(b.Records)
	return batchtest.Encode(b)
}

type compressor = func(plain []byte) []byte

// halves compresses each half of the records by itself.
func halves(compress compressor) compressor {
	return func(plain []byte) []byte {
		return slices.Concat(compress(plain[:len(plain)/2]), compress(plain[len(plain)/2:]))
	}
}

func between(before string, compress compressor, after string) compressor {
	return func(plain []byte) []byte { return slices.Concat([]byte(before), compress(plain), []byte(after)) }
}

// flipping changes bits of one byte. A negative position counts from the end.
func flipping(compress compressor, at int, bits byte) compressor {
	return func(plain []byte) []byte {
		out := compress(plain)
		out[(at+len(out))%len(out)] ^= bits
		return out
	}
}

func without(lastBytes int, compress compressor) compressor {
	return func(plain []byte) []byte {
		out := compress(plain)
		return out[:len(out)-lastBytes]
	}
}

// skippable is a frame that both lz4 and zstd define as having no content.
const skippable = "\x50\x2a\x4d\x18\x04\x00\x00\x00skip"
