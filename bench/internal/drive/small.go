package drive

import (
	"bytes"
	"context"
	"encoding/binary"
	"errors"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/sluice/sluice/bench/internal/target"
)

var (
	errMalformed = errors.New("wrong reply: it does not decode")
	errChanged   = errors.New("wrong reply: it differs from the first")
)

// small repeats one request, whose reply must never change. Connections share it.
type small struct {
	req   kmsg.Request
	frame []byte
	want  []byte // the first reply's body
}

func newSmall(ctx context.Context, server target.Target, versions target.Versions, name string) (*small, error) {
	// From v3 the reply has the epoch of the cluster's features, which in Kafka changes all the time.
	req, newest := kmsg.Request(&kmsg.ApiVersionsRequest{}), int16(2)
	if name == "heartbeat" {
		// With no group, a broker refuses it at once and in a few bytes.
		req, newest = &kmsg.HeartbeatRequest{Generation: 1, MemberID: "bench-member"}, 4
	}
	version, err := versions.Highest(kmsg.Key(req.Key()), target.Range{Max: newest})
	if err != nil {
		return nil, err
	}
	req.SetVersion(version)
	first, err := server.Ask(ctx, server.Addr, req)
	if err != nil {
		return nil, err
	}
	want, _ := unthrottled(first)
	return &small{req: req, frame: target.Frame(req), want: want}, nil
}

// unthrottled encodes resp as it would be with no quota, and with an empty header.
func unthrottled(resp kmsg.Response) (reply []byte, throttled bool) {
	millis, _ := resp.(kmsg.ThrottleResponse).Throttle()
	resp.(kmsg.SetThrottleResponse).SetThrottle(0)
	if resp.IsFlexible() && resp.Key() != kmsg.ApiVersions.Int16() {
		reply = []byte{0}
	}
	return resp.AppendTo(reply), millis > 0
}

func (s *small) request(dst []byte, correlationID int32, _ *ticket) []byte {
	dst = append(dst, s.frame...)
	binary.BigEndian.PutUint32(dst[len(dst)-len(s.frame)+8:], uint32(correlationID))
	return dst
}

func (s *small) check(reply []byte, _ ticket) (outcome, error) {
	if bytes.Equal(reply, s.want) {
		return outcome{}, nil
	}
	resp := s.req.ResponseKind()
	if target.Decode(reply, resp) != nil {
		return outcome{}, errMalformed
	}
	reply, throttled := unthrottled(resp)
	if !bytes.Equal(reply, s.want) {
		return outcome{}, errChanged
	}
	return outcome{throttled: throttled}, nil
}

// greet returns a new connection on which the request has been answered.
func (s *small) greet(ctx context.Context, server target.Target) (*link, error) {
	l, err := dial(ctx, server, server.Addr)
	if err != nil {
		return nil, err
	}
	if err := s.ask(ctx, l); err != nil {
		l.Close()
		return nil, err
	}
	return l, nil
}

func (s *small) ask(ctx context.Context, l *link) error {
	defer context.AfterFunc(ctx, func() { _ = l.SetDeadline(epoch) })()
	reply, err := l.roundTrip(s.request(nil, l.nextID(), nil))
	if err == nil {
		_, err = s.check(reply, ticket{})
	}
	return err
}
