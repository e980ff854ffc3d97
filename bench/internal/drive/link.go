package drive

import (
	"context"
	"crypto/tls"
	"encoding/binary"
	"errors"
	"net"
	"os"
	"slices"
	"time"

	"github.com/sluice/sluice/bench/internal/target"
)

var (
	errNotKafka    = errors.New("wrong reply: an impossible length")
	errCorrelation = errors.New("wrong reply: not the next correlation id")
)

// link is a connection that splits what it reads into replies, and checks their order.
type link struct {
	net.Conn
	in             []byte
	taken          int   // bytes of in that have been handed out
	sent, answered int32 // correlation ids
}

func dial(ctx context.Context, server target.Target, addr string) (*link, error) {
	conn, err := server.Dial(ctx, addr)
	if err != nil {
		return nil, err
	}
	socket := conn
	if secured, ok := conn.(*tls.Conn); ok {
		socket = secured.NetConn()
	}
	// Close with a reset: in TIME_WAIT, churn would use up the local ports within seconds.
	if err := socket.(*net.TCPConn).SetLinger(0); err != nil {
		return nil, errors.Join(err, conn.Close())
	}
	return &link{Conn: conn}, nil
}

// fill reads once. Replies that next has returned are no longer valid.
func (l *link) fill() error {
	l.in, l.taken = l.in[:copy(l.in, l.in[l.taken:])], 0
	room := 1 << 10
	if len(l.in) >= 4 { // next has checked this length
		room = 4 + int(binary.BigEndian.Uint32(l.in)) - len(l.in)
	}
	l.in = slices.Grow(l.in, max(room, 1))
	n, err := l.Read(l.in[len(l.in):cap(l.in)])
	if l.in = l.in[:len(l.in)+n]; n > 0 {
		return nil // an error will come again
	}
	return err
}

// await is fill, for a read that another goroutine may end early by moving its deadline.
func (l *link) await(deadline time.Time) error {
	err := l.fill()
	if errors.Is(err, os.ErrDeadlineExceeded) && time.Now().Before(deadline) {
		return l.SetReadDeadline(deadline) // before the caller reads the clock, so that no nudge is lost
	}
	return err
}

// forgoReplies notes that the requests so far will not be answered.
func (l *link) forgoReplies() { l.answered = l.sent }

// next returns what follows the next reply's correlation id, if all of it has been read.
func (l *link) next() (reply []byte, ok bool, err error) {
	unread := l.in[l.taken:]
	if len(unread) < 4 {
		return nil, false, nil
	}
	length := int(binary.BigEndian.Uint32(unread))
	if length < 4 || length > target.MaxReplyBytes {
		return nil, false, errNotKafka
	}
	if len(unread) < 4+length {
		return nil, false, nil
	}
	if l.answered == l.sent || int32(binary.BigEndian.Uint32(unread[4:])) != l.answered&maxID {
		return nil, false, errCorrelation
	}
	l.answered++
	l.taken += 4 + length
	return unread[8 : 4+length], true, nil
}

// maxID keeps correlation ids positive when the count wraps.
const maxID = 1<<31 - 1

func (l *link) nextID() int32 {
	l.sent++
	return (l.sent - 1) & maxID
}

// roundTrip sends one frame and waits for its reply. Nothing else may be in flight.
func (l *link) roundTrip(frame []byte) ([]byte, error) {
	if _, err := l.Write(frame); err != nil {
		return nil, err
	}
	for {
		if reply, ok, err := l.next(); ok || err != nil {
			return reply, err
		}
		if err := l.fill(); err != nil {
			return nil, err
		}
	}
}
