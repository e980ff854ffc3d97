package records

import (
	"encoding/binary"
	"errors"
	"io"
	"math"
)

var (
	errTruncated    = errors.New("the records end early")
	errVarint       = errors.New("a varint is too long")
	errLength       = errors.New("a length or count is out of range")
	errRecordLength = errors.New("a record's fields do not add up to its length")
	errTrailing     = errors.New("bytes follow the last record")
)

// An outline is what validation needs to know of a record. Keys, values and headers
// are checked for shape and skipped, so it can be read from a stream.
type outline struct {
	bytes          int32 // after its length
	timestampDelta int64
	offsetDelta    int32
	hasKey         bool
}

// A scanner walks a batch's records without copying them. The first error
// sticks, and later reads return zero.
type scanner struct {
	window   []byte    // the current chunk; for a plain batch, all the records
	at       int       // the next byte of window
	passed   int64     // bytes in earlier windows
	inflater *inflater // nil for a plain batch
	err      error
	quirk    error // something that we can read but some consumer cannot
}

// scan starts at b's first record. The caller must close the scanner.
func (b Batch) scan() scanner {
	if b.Codec() == None {
		return scanner{window: b[HeaderSize:]}
	}
	f := inflaters.Get().(*inflater)
	return scanner{inflater: f, err: f.start(b.Codec(), b[HeaderSize:])}
}

// scanStrictly is scan, but fails on a form of compression that some consumer cannot read.
func (b Batch) scanStrictly() scanner {
	s := b.scan()
	if s.err == nil && s.inflater != nil {
		s.err = s.inflater.restrict()
	}
	return s
}

// inflate returns b's records, decompressed. With an error it returns those that came before it.
func (b Batch) inflate(budget *Budget) ([]byte, error) {
	s := b.scan()
	defer s.close(budget)
	plain := s.window // all of an uncompressed batch, and nil for a compressed one
	for s.refill() {
		plain = append(plain, s.window...)
	}
	return plain, s.err
}

// close charges what was decompressed to budget.
func (s *scanner) close(budget *Budget) {
	if s.inflater != nil {
		budget.Spend(s.inflater.inflated)
		s.inflater.release()
	}
}

func (s *scanner) outline() outline {
	length := s.varint()
	end := s.position() + int64(length)
	s.skip(1) // attributes, of which none is defined
	if s.at > 0 && s.window[s.at-1] >= 0x80 {
		s.quirk = errAttributes
	}
	r := outline{bytes: length}
	r.timestampDelta = s.varlong()
	r.offsetDelta = s.varint()
	r.hasKey = s.skipNullable()
	s.skipNullable()
	if headers := s.varint(); headers != 0 {
		s.skipHeaders(headers)
	}
	if s.position() != end {
		s.fail(errRecordLength)
	}
	return r
}

func (s *scanner) skipHeaders(count int32) {
	if count < 0 {
		s.fail(errLength)
	}
	for ; count > 0 && s.err == nil; count-- {
		s.skip(s.varint())
		s.skipNullable()
	}
}

// nullable returns a length-prefixed field, with no room to append. The window must hold all the records.
func (s *scanner) nullable() []byte {
	length := s.varint()
	if length < 0 {
		return nil
	}
	start := s.at
	s.skip(length)
	if s.err != nil {
		return nil
	}
	return s.window[start:s.at:s.at]
}

// expectEnd also makes a decoder read, and so check, its stream's trailer. It is for scanStrictly.
func (s *scanner) expectEnd() {
	if s.at < len(s.window) || s.refill() {
		s.fail(errTrailing)
	}
	if s.quirk != nil {
		s.fail(s.quirk)
	}
	if s.err == nil && s.inflater != nil {
		s.err = s.inflater.checkEnd()
	}
}

func (s *scanner) position() int64 { return s.passed + int64(s.at) }

// skipNullable skips a length-prefixed field and reports whether it was present.
func (s *scanner) skipNullable() bool {
	length := s.varint()
	if length < -1 {
		s.quirk = errNullLength
	}
	if length < 0 {
		return false
	}
	s.skip(length)
	return true
}

// skip is small enough to be inlined.
func (s *scanner) skip(length int32) {
	if uint(length) <= uint(len(s.window)-s.at) {
		s.at += int(length)
		return
	}
	s.skipAcrossChunks(length)
}

func (s *scanner) skipAcrossChunks(length int32) {
	if length < 0 {
		s.fail(errLength)
		return
	}
	n := int(length)
	for n > len(s.window)-s.at {
		n -= len(s.window) - s.at
		if !s.refill() {
			s.fail(errTruncated)
			return
		}
	}
	s.at += n
}

func (s *scanner) varint() int32 {
	if ahead := s.window[s.at:]; len(ahead) >= 2 { // nearly all take one byte or two
		u := int32(ahead[0])
		if u < 0x80 {
			s.at++
			return u>>1 ^ -(u & 1)
		}
		if ahead[1] < 0x80 {
			u = u&0x7f | int32(ahead[1])<<7
			s.at += 2
			return u>>1 ^ -(u & 1)
		}
	}
	u := s.uvarint(binary.MaxVarintLen32)
	if u > math.MaxUint32 {
		s.fail(errVarint)
		return 0
	}
	return int32(u>>1) ^ -int32(u&1)
}

func (s *scanner) varlong() int64 {
	u, n := binary.Uvarint(s.window[s.at:])
	if n > 0 {
		s.at += n
	} else {
		u = s.uvarint(binary.MaxVarintLen64)
	}
	return int64(u>>1) ^ -int64(u&1)
}

func (s *scanner) uvarint(maxBytes int) (u uint64) {
	for i := range maxBytes {
		if s.at == len(s.window) && !s.refill() {
			s.fail(errTruncated)
			return 0
		}
		c := s.window[s.at]
		s.at++
		u |= uint64(c&0x7f) << (7 * i)
		if c < 0x80 {
			if i == binary.MaxVarintLen64-1 && c > 1 {
				break // more than 64 bits
			}
			return u
		}
	}
	s.fail(errVarint)
	return 0
}

// refill moves to the next chunk, and reports whether there is one.
func (s *scanner) refill() bool {
	if s.inflater == nil || s.err != nil {
		return false
	}
	chunk, err := s.inflater.next()
	if err != nil {
		if !errors.Is(err, io.EOF) {
			s.fail(err)
		}
		return false
	}
	s.passed += int64(len(s.window))
	s.window, s.at = chunk, 0
	return true
}

func (s *scanner) fail(err error) {
	if s.err == nil {
		s.err = err
	}
	s.window, s.at = nil, 0
}
