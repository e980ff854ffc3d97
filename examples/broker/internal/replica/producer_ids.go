package replica

import (
	"context"
	"log/slog"
	"sync"

	"github.com/sluice/sluice/handlers"
)

// producerIDs is the block that this broker is handing out. What is left at a restart is never used.
type producerIDs struct {
	mu        sync.Mutex
	next, end int64
	refilling bool
	refilled  handlers.Waitlist[struct{}]
}

// AwaitProducerID calls answer once, with an id that no producer has had, or with ok false if the
// controller supplies none in time. It holds no worker meanwhile. A handler returns its result.
func (m *Manager) AwaitProducerID(ctx context.Context, c *handlers.Call, answer func(id int64, ok bool)) error {
	return m.producerIDs.refilled.Await(ctx, c, []struct{}{{}}, controllerTimeout, func(_ context.Context, last bool) (bool, error) {
		id, ok := m.TakeProducerID()
		if ok || last {
			answer(id, ok)
		}
		return ok, nil
	})
}

// TakeProducerID returns an id if one is at hand, and otherwise sends for more.
func (m *Manager) TakeProducerID() (id int64, ok bool) {
	ids := &m.producerIDs
	ids.mu.Lock()
	defer ids.mu.Unlock()
	if ids.next < ids.end {
		ids.next++
		return ids.next - 1, true
	}
	if !ids.refilling {
		ids.refilling = true
		m.background.Go(m.refillProducerIDs)
	}
	return 0, false
}

func (m *Manager) refillProducerIDs() {
	ctx, cancel := context.WithTimeout(m.ctx, controllerTimeout)
	defer cancel()
	first, count, err := m.opts.Controller.AllocateProducerIDs(ctx)
	if err != nil {
		m.complain("cannot get producer ids from the controller", slog.Any("error", err))
		first, count = 0, 0
		pause(m.ctx, proposalBackoff, nil) // the waiters will ask again at once
	}
	m.recordRun(first + int64(count))
	ids := &m.producerIDs
	ids.mu.Lock()
	defer ids.mu.Unlock()
	ids.next, ids.end, ids.refilling = first, first+int64(count), false
	ids.refilled.Notify(struct{}{})
}
