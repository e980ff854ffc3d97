package differ

import (
	"encoding/binary"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/sluice/sluice/bench/internal/records"
)

// fetched is a batch in a form that can be compared. Its checksum is checked instead, for it covers
// ids and times, and its records are decompressed, for no two compressors agree.
type fetched struct {
	Header  kmsg.RecordBatch
	Records []kmsg.Record
	Fault   string
}

var decompressor = kgo.DefaultDecompressor()

// unpack drops part of a batch at the end, as clients do.
func unpack(data []byte) (batches []fetched) {
	for {
		batch, rest, err := records.Cut(data)
		if err != nil {
			return append(batches, fetched{Fault: err.Error()})
		}
		if batch == nil {
			return batches
		}
		var f fetched
		if err := f.read(batch); err != nil {
			f.Fault = err.Error()
		}
		batches, data = append(batches, f), rest
	}
}

func (f *fetched) read(batch records.Batch) error {
	const codecBits = 7
	if err := f.Header.ReadFrom(batch); err != nil {
		return err
	}
	data, err := decompressor.Decompress(f.Header.Records, kgo.CompressionCodecType(f.Header.Attributes&codecBits))
	if err != nil {
		return err
	}
	f.Header.CRC, f.Header.Length, f.Header.Records = 0, 0, nil
	for len(data) > 0 {
		length, n := binary.Varint(data)
		if n <= 0 || length < 0 || length > int64(len(data)-n) {
			return records.ErrCorrupt
		}
		var record kmsg.Record
		if err := record.ReadFrom(data[:n+int(length)]); err != nil {
			return err
		}
		f.Records, data = append(f.Records, record), data[n+int(length):]
	}
	return nil
}
