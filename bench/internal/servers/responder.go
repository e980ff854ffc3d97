package servers

import (
	"encoding/binary"
	"fmt"

	"github.com/twmb/franz-go/pkg/kbin"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/sluice/sluice/bench/internal/burn"
)

const (
	lengthBytes   = 4
	maxFrameBytes = 16 << 20
)

var (
	heartbeatVersions   = kmsg.ApiVersionsResponseApiKey{ApiKey: kmsg.Heartbeat.Int16(), MaxVersion: maxVersion}
	apiVersionsVersions = kmsg.ApiVersionsResponseApiKey{ApiKey: kmsg.ApiVersions.Int16(), MaxVersion: maxVersion}
)

// responder is the protocol half of the hand-written peers. It does the kmsg
// work of a typed Sluice route, ReadFrom and AppendTo, but on concrete types,
// so that neither message reaches the heap.
type responder struct {
	work burn.Work
}

// answerAll appends to out a reply for each whole frame in in, and returns the
// bytes that it has not consumed. After an error, send out and then close.
func (r responder) answerAll(out, in []byte) (replies, rest []byte, err error) {
	for len(in) >= lengthBytes {
		length := binary.BigEndian.Uint32(in)
		if length > maxFrameBytes {
			return out, in, fmt.Errorf("frame of %d bytes", length)
		}
		end := lengthBytes + int(length)
		if len(in) < end {
			break
		}
		longer, err := r.answer(out, in[lengthBytes:end])
		if err != nil {
			return out, in, err
		}
		out, in = longer, in[end:]
	}
	return out, in, nil
}

func (r responder) answer(out, frame []byte) ([]byte, error) {
	in := kbin.Reader{Src: frame}
	key, version, correlationID := kmsg.Key(in.Int16()), in.Int16(), in.Int32()
	in.Span(max(int(in.Int16()), 0)) // the client id; null has length -1
	if err := in.Complete(); err != nil {
		return nil, err
	}

	start := len(out)
	out = kbin.AppendInt32(out, 0) // the length, set below
	out = kbin.AppendInt32(out, correlationID)
	var err error
	switch {
	case key == kmsg.Heartbeat && supported(version):
		out, err = r.heartbeat(out, version, in.Src)
	case key == kmsg.ApiVersions:
		out, err = apiVersions(out, version, in.Src)
	case key == SinkKey:
		out = appendReceipt(out, in.Src)
	default:
		err = fmt.Errorf("key %d version %d is not served", key, version)
	}
	if err != nil {
		return nil, err
	}
	binary.BigEndian.PutUint32(out[start:], uint32(len(out)-start-lengthBytes))
	return out, nil
}

func (r responder) heartbeat(out []byte, version int16, body []byte) ([]byte, error) {
	req := kmsg.HeartbeatRequest{Version: version}
	if req.IsFlexible() {
		body = skipTags(body)
		out = append(out, 0) // no tagged fields in the reply's header
	}
	if err := req.ReadFrom(body); err != nil {
		return nil, err
	}
	r.work.Do()
	resp := kmsg.NewHeartbeatResponse()
	resp.Version = version
	return resp.AppendTo(out), nil
}

func apiVersions(out []byte, version int16, body []byte) ([]byte, error) {
	resp := kmsg.NewApiVersionsResponse()
	if !supported(version) {
		// Version 0 tells a newer client what to retry with (KIP-511).
		resp.ErrorCode = kerr.UnsupportedVersion.Code
		resp.ApiKeys = []kmsg.ApiVersionsResponseApiKey{apiVersionsVersions}
		return resp.AppendTo(out), nil
	}
	req := kmsg.ApiVersionsRequest{Version: version}
	if req.IsFlexible() {
		body = skipTags(body)
	}
	if err := req.ReadFrom(body); err != nil {
		return nil, err
	}
	resp.Version = version
	resp.ApiKeys = []kmsg.ApiVersionsResponseApiKey{heartbeatVersions, apiVersionsVersions}
	return resp.AppendTo(out), nil
}

func supported(version int16) bool {
	return 0 <= version && version <= maxVersion
}

// skipTags returns what follows a header's tagged fields, or nothing if they
// are cut short. kmsg.SkipTags would move the reader to the heap.
func skipTags(b []byte) []byte {
	in := kbin.Reader{Src: b}
	for n := in.Uvarint(); n > 0 && in.Ok(); n-- {
		in.Uvarint() // the tag
		in.Span(int(in.Uvarint()))
	}
	return in.Src
}
