package clustertest

import (
	"context"
	"errors"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/sluice/sluice/reactor/client"
)

// attemptTimeout is short, so that many a request is given up on, and arrives late once a cut heals. It grows with
// the tries, for the sake of a slow machine.
const attemptTimeout = time.Second

// A seeker finds the broker that will answer a request by trying each in turn. Unlike a client that follows metadata,
// it also puts its requests to deposed leaders and coordinators. It is not safe for concurrent use.
type seeker struct {
	addrs    []string
	conns    map[string]*client.Conn
	answered map[string]int // who last did, about each subject

	// strayed is set when a request gets no reply, so that it may yet arrive.
	strayed bool
}

func newSeeker(addrs []string) *seeker {
	return &seeker{addrs: addrs, conns: map[string]*client.Conn{}, answered: map[string]int{}}
}

// An exchange returns the error code of a reply, or an error if there was none.
type exchange func(context.Context, *client.Conn) (code int16, err error)

// ask repeats an exchange until it succeeds, it is refused for good, or ctx ends.
func (s *seeker) ask(ctx context.Context, subject string, do exchange) error {
	for tries := 1; ; tries++ {
		attempt, cancel := context.WithTimeout(ctx, attemptTimeout*time.Duration(1+tries/(2*len(s.addrs))))
		err := s.try(attempt, s.addrs[s.answered[subject]], do)
		cancel()
		refusal, refused := errors.AsType[*kerr.Error](err)
		if err == nil || refused && !refusal.Retriable && refusal != kerr.ConcurrentTransactions {
			return err
		}
		if ctx.Err() != nil {
			return ctx.Err()
		}
		s.answered[subject] = (s.answered[subject] + 1) % len(s.addrs)
		if tries%len(s.addrs) == 0 {
			time.Sleep(pollInterval)
		}
	}
}

func (s *seeker) try(ctx context.Context, addr string, do exchange) error {
	if s.conns[addr] == nil {
		conn, err := client.Dialer{ClientID: "test"}.Dial(ctx, addr)
		if err != nil {
			return err
		}
		s.conns[addr] = conn
	}
	code, err := do(ctx, s.conns[addr])
	if err != nil {
		s.conns[addr].Close()
		delete(s.conns, addr)
		s.strayed = true
		return err
	}
	return kerr.ErrorForCode(code)
}

func (s *seeker) close() {
	for _, conn := range s.conns {
		conn.Close()
	}
	clear(s.conns)
}
