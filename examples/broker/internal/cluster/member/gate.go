package member

import (
	"context"
	"errors"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/sluice/sluice/handlers"
)

// maxHold matches the time after which Kafka's clients give up on a request.
const maxHold = 30 * time.Second

var errNotReady = errors.New("the node has not joined its cluster yet")

// gate holds clients' requests until the node's metadata is current.
type gate struct {
	opened  chan struct{}
	waiting handlers.Waitlist[*handlers.Conn]
	queues  handlers.Local[queue]
}

// A queue keeps a connection's held requests in order. Those on overlapping routes wait side by side.
type queue struct{ arrived, started int }

func (g *gate) open() {
	close(g.opened)
	g.waiting.Notify(nil)
}

func (g *gate) isOpen() bool {
	select {
	case <-g.opened:
		return true
	default:
		return false
	}
}

// Hold is middleware that keeps Kafka's requests waiting until Ready, so that no client is told
// that a topic does not exist. It lets through ApiVersions and the requests between nodes.
func (m *Member) Hold(next handlers.Handler) handlers.Handler {
	g := &m.gate
	return func(ctx context.Context, c *handlers.Call) error {
		conn := c.Conn()
		q := g.queues.Of(conn)
		if (g.isOpen() && q.started == q.arrived) || c.Key() == kmsg.ApiVersions.Int16() || c.Key() > kmsg.MaxKey {
			return next(ctx, c)
		}
		place := q.arrived
		q.arrived++
		return g.waiting.Await(ctx, c, []*handlers.Conn{nil, conn}, maxHold, func(_ context.Context, last bool) (bool, error) {
			if !g.isOpen() || q.started != place {
				if last {
					return false, errNotReady
				}
				return false, nil
			}
			// The handler may wait in turn, so it runs only once this wait is over.
			c.Delay(0, func(ctx context.Context, _ handlers.WakeReason) error {
				q.started++
				g.waiting.Notify(conn)
				return next(ctx, c)
			})
			return true, nil
		})
	}
}
