package target

import (
	"cmp"
	"context"
	"encoding/binary"
	"fmt"
	"io"
	"net"

	"github.com/twmb/franz-go/pkg/kbin"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// MaxReplyBytes is the largest reply that is read.
const MaxReplyBytes = 100 << 20

var formatter = kmsg.NewRequestFormatter(kmsg.FormatterClientID("bench"))

// RoundTrip sends req, in the version that it is set to, and decodes the reply
// into resp. If ctx ends first, conn is closed.
func RoundTrip(ctx context.Context, conn net.Conn, req kmsg.Request, resp kmsg.Response) error {
	reply, err := Exchange(ctx, conn, Frame(req))
	if err == nil {
		resp.SetVersion(req.GetVersion())
		err = Decode(reply, resp)
	}
	if err != nil {
		return fmt.Errorf("%s v%d: %w", kmsg.NameForKey(req.Key()), req.GetVersion(), err)
	}
	return nil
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

// Exchange sends a Frame, and returns what follows the reply's correlation id.
// If ctx ends first, conn is closed.
func Exchange(ctx context.Context, conn net.Conn, frame []byte) (_ []byte, err error) {
	stop := context.AfterFunc(ctx, func() { conn.Close() })
	defer func() {
		if !stop() {
			err = cmp.Or(context.Cause(ctx), err)
		}
	}()
	if _, err := conn.Write(frame); err != nil {
		return nil, err
	}
	var head [8]byte
	if _, err := io.ReadFull(conn, head[:]); err != nil {
		return nil, fmt.Errorf("no reply: %w", err)
	}
	length := binary.BigEndian.Uint32(head[:])
	if length < 4 || length > MaxReplyBytes || binary.BigEndian.Uint32(head[4:]) != 0 {
		return nil, fmt.Errorf("the answer is not a Kafka reply: it starts %q", head)
	}
	reply := make([]byte, length-4)
	if _, err := io.ReadFull(conn, reply); err != nil {
		return nil, fmt.Errorf("half a reply: %w", err)
	}
	return reply, nil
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
