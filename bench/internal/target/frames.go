package target

import (
	"context"

	"github.com/twmb/franz-go/pkg/kbin"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// This file is for the workloads and cases that write frames by hand, to time them or to break them.

// MaxReplyBytes is the largest reply that is read.
const MaxReplyBytes = 100 << 20

var formatter = kmsg.NewRequestFormatter(kmsg.FormatterClientID(clientID))

// Request is a kmsg request whose reply is an R.
type Request[R kmsg.Response] interface {
	kmsg.Request
	RequestWith(context.Context, kmsg.Requestor) (R, error)
}

// Frame encodes req with its length and header. The correlation id is zero.
func Frame(req kmsg.Request) []byte {
	return formatter.AppendRequest(nil, req, 0)
}

// AppendFrame appends req, with its length and header, to dst.
func AppendFrame(dst []byte, req kmsg.Request, correlationID int32) []byte {
	// The formatter needs an empty slice. Where dst has room, the append finds the bytes in place.
	return append(dst, formatter.AppendRequest(dst[len(dst):], req, correlationID)...)
}

// Decode reads what follows a reply's correlation id into resp, whose version
// must be set. Its byte fields then point into reply.
func Decode(reply []byte, resp kmsg.Response) error {
	// ApiVersions keeps the old header so that any client can read it (KIP-511).
	if resp.IsFlexible() && resp.Key() != kmsg.ApiVersions.Int16() {
		header := kbin.Reader{Src: reply}
		for tags := header.Uvarint(); tags > 0 && header.Ok(); tags-- {
			header.Uvarint()
			header.Span(int(header.Uvarint()))
		}
		reply = header.Src
	}
	return resp.ReadFrom(reply)
}
