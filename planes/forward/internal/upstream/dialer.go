// Package upstream is a proxy's client side: queues in front of its connections to a Kafka cluster,
// and a survey of what that cluster supports. It knows nothing of the proxy's own clients.
package upstream

import (
	"context"
	"errors"
	"net"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/semaphore"

	"github.com/sluice/sluice/reactor/client"
)

const (
	dialTimeout  = 3 * time.Second
	loginTimeout = 10 * time.Second

	// allowanceBytes is the size of each allowance for what the server's budget no longer counts.
	allowanceBytes = 64 << 20
)

// A Broker is somewhere that links lead: the first of its addresses to accept a connection. They are
// asked for at every dial, because brokers move.
type Broker func() []string

// A Dialer opens links, and can wait for them all to end.
type Dialer struct {
	security func() client.Dialer
	ctx      context.Context
	cut      context.CancelCauseFunc
	links    sync.WaitGroup
	open     atomic.Int64
	broken   atomic.Int64

	// Two allowances, so that requests which were given up cannot displace writes that count as delivered.
	abandoned *semaphore.Weighted // unwritten requests whose replies nobody waits for
	lingering *semaphore.Weighted // links that outlive their clients, with their unwritten acks=0 requests
}

// NewDialer returns a dialer, which must be ended with Shutdown or Cut. It calls security at every dial.
func NewDialer(security func() client.Dialer) *Dialer {
	ctx, cut := context.WithCancelCause(context.Background())
	return &Dialer{
		security: security, ctx: ctx, cut: cut,
		abandoned: semaphore.NewWeighted(allowanceBytes), lingering: semaphore.NewWeighted(allowanceBytes),
	}
}

// Counts returns how many links are open, and how many have ended before they were closed.
func (d *Dialer) Counts() (open, broken int64) { return d.open.Load(), d.broken.Load() }

// Shutdown waits for the links, which must have been closed, to deliver their last requests. If ctx
// ends first, it cuts them.
func (d *Dialer) Shutdown(ctx context.Context) error {
	defer d.Cut()
	stop := context.AfterFunc(ctx, d.Cut)
	d.links.Wait()
	if !stop() {
		return ctx.Err()
	}
	return nil
}

// Cut ends every link, now and from now on.
func (d *Dialer) Cut() { d.cut(errors.New("the proxy is stopping")) }

func (d *Dialer) dial(ctx context.Context, broker Broker) (*client.Conn, error) {
	var failures []error
	for _, addr := range broker() {
		conn, err := d.dialAddr(ctx, addr)
		if err == nil {
			return conn, nil
		}
		failures = append(failures, err)
	}
	return nil, errors.Join(failures...)
}

func (d *Dialer) dialAddr(ctx context.Context, addr string) (*client.Conn, error) {
	socket, err := (&net.Dialer{Timeout: dialTimeout}).DialContext(ctx, "tcp", addr)
	if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(ctx, loginTimeout)
	defer cancel()
	dialer := d.security()
	dialer.ClientID = ownClientID
	return dialer.Open(ctx, socket, addr)
}
