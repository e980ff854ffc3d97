// Package upstream is the proxy's client side: pipelined connections to a Kafka cluster, and a
// survey of what that cluster supports. It knows nothing of the proxy's own clients.
package upstream

import (
	"context"
	"errors"
	"net"
	"sync"
	"time"

	"golang.org/x/sync/semaphore"
)

const (
	dialTimeout = 3 * time.Second

	// maxLingering bounds the links that outlive their clients, which the server no longer counts.
	maxLingering = 4096
)

// A Dialer opens links, and can wait for them all to end.
type Dialer struct {
	ctx       context.Context
	cut       context.CancelCauseFunc
	links     sync.WaitGroup
	lingering *semaphore.Weighted
}

// NewDialer returns a dialer, which must be ended with Shutdown.
func NewDialer() *Dialer {
	ctx, cut := context.WithCancelCause(context.Background())
	return &Dialer{ctx: ctx, cut: cut, lingering: semaphore.NewWeighted(maxLingering)}
}

// Shutdown waits for the links, which must have been closed, to deliver their last requests. If ctx
// ends first, it cuts them.
func (d *Dialer) Shutdown(ctx context.Context) error {
	defer d.cut(nil)
	stop := context.AfterFunc(ctx, func() { d.cut(errors.New("the proxy is stopping")) })
	d.links.Wait()
	if !stop() {
		return ctx.Err()
	}
	return nil
}

// A Broker is somewhere that links lead.
type Broker struct {
	addrs func() []string

	// replyRoom is each broker's own, so that one which stalls in mid-reply holds up no other.
	replyRoom *semaphore.Weighted
}

// NewBroker returns a broker that is reached at the first of addrs to accept a connection. They are
// asked for at every dial, because brokers move.
func NewBroker(addrs func() []string) *Broker {
	return &Broker{addrs: addrs, replyRoom: semaphore.NewWeighted(maxReplyBytes)}
}

func (b *Broker) dial(ctx context.Context) (*net.TCPConn, error) {
	dialer := net.Dialer{Timeout: dialTimeout}
	var failures []error
	for _, addr := range b.addrs() {
		conn, err := dialer.DialContext(ctx, "tcp", addr)
		if err == nil {
			return conn.(*net.TCPConn), nil
		}
		failures = append(failures, err)
	}
	return nil, errors.Join(append(failures, context.Cause(ctx))...)
}
