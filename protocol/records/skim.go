package records

import (
	"bufio"
	"encoding/binary"
	"hash/crc32"
	"io"
)

// Skim is for checking a file. It reads the next batch from r, which has room bytes left, and reports
// whether it is intact. It keeps only the header, so a damaged length costs no memory. An error is r's own.
func Skim(r *bufio.Reader, room int64, header *[HeaderSize]byte) (intact bool, err error) {
	if room < HeaderSize {
		return false, nil
	}
	b := Batch(header[:])
	if _, err := io.ReadFull(r, b); err != nil {
		return false, err
	}
	if b.Size() < HeaderSize || b.Size() > room || b[magicAt] != magic {
		return false, nil
	}
	sum := b.checksum()
	for left := int(b.Size()) - HeaderSize; left > 0; {
		if _, err := r.Peek(1); err != nil {
			return false, err
		}
		chunk, _ := r.Peek(min(left, r.Buffered()))
		sum, left = crc32.Update(sum, castagnoli, chunk), left-len(chunk)
		_, _ = r.Discard(len(chunk)) // it is buffered
	}
	return sum == binary.BigEndian.Uint32(b[crcAt:]), nil
}
