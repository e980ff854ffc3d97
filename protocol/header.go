package protocol

import (
	"encoding/binary"
	"errors"
	"fmt"

	"github.com/twmb/franz-go/pkg/kbin"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// RequestHeader is what precedes a request's body.
type RequestHeader struct {
	Key, Version  int16
	CorrelationID int32

	// ClientID points into the frame. A null id is empty.
	ClientID []byte
}

// PeekAPI returns the key and version that a frame starts with. They decide the header's layout.
func PeekAPI(frame []byte) (key, version int16, err error) {
	if len(frame) < 4 {
		return 0, 0, fmt.Errorf("a frame of %d bytes is too short for a request header", len(frame))
	}
	return int16(binary.BigEndian.Uint16(frame)), int16(binary.BigEndian.Uint16(frame[2:])), nil
}

var errBadHeader = errors.New("the request header is cut short or malformed")

// ParseRequestHeader splits a frame, without its length prefix, into header and body. It reads
// header v2 if flexible is set and otherwise v1, or v0 for the one request that uses it.
func ParseRequestHeader(frame []byte, flexible bool) (h RequestHeader, body []byte, err error) {
	r := kbin.Reader{Src: frame}
	h.Key, h.Version, h.CorrelationID = r.Int16(), r.Int16(), r.Int32()
	if h.Key != int16(kmsg.ControlledShutdown) || h.Version != 0 {
		// The client id keeps its int16 length in flexible versions too (KIP-482).
		if length := r.Int16(); length >= 0 {
			h.ClientID = r.Span(int(length))
		}
	}
	if flexible {
		skipTags(&r)
	}
	if !r.Ok() {
		return RequestHeader{}, nil, errBadHeader
	}
	return h, r.Src, nil
}

// skipTags passes over a set of tagged fields and returns how many there were.
func skipTags(r *kbin.Reader) (count int) {
	for declared := r.Uvarint(); declared > 0 && r.Ok(); declared-- {
		r.Uvarint()
		r.Span(int(r.Uvarint()))
		count++
	}
	return count
}

func appendResponseHeader(dst []byte, key int16, correlationID int32, flexible bool) []byte {
	dst = kbin.AppendInt32(dst, correlationID)
	// A client reads ApiVersions before it knows which versions exist, so that header stays v0 (KIP-511).
	if flexible && key != int16(kmsg.ApiVersions) {
		dst = append(dst, 0)
	}
	return dst
}
