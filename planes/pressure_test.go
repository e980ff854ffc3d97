package planes_test

import (
	"context"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/sluice/sluice/handlers"
	"github.com/sluice/sluice/planes"
)

func ignore(context.Context, *handlers.Call) error { return nil }

// The server is what fills the budget here. A client that paused in a frame would rightly be closed.
func TestCrowdOfHealthyProducersIsNotEvicted(t *testing.T) {
	full, release := context.WithCancel(t.Context())
	defer release()
	s := serve(t, planes.Limits{BudgetBytes: 4 << 20}, raw(testKey, func(context.Context, *handlers.Call) error {
		<-full.Done()
		return nil
	}))
	large := request(testKey, 1, strings.Repeat("x", 100<<10))
	crowd := make([]*wire, 300)
	for i := range crowd {
		crowd[i] = s.dial()
		crowd[i].sendInBackground(large)
	}
	s.await("most wait for the budget", func(p planes.PlaneStats) bool { return p.PausedConnections > len(crowd)/2 })
	release()
	for _, w := range crowd {
		w.reply(1)
	}
	assert.Zero(t, s.Snapshot().Data.Closes["memory_pressure"])
}

func TestProducersThatWaitForSlowStorageAreNotEvicted(t *testing.T) {
	t.Parallel()
	const produceKey = 0
	storedAt := time.Now().Add(1500 * time.Millisecond) // longer than any other delayed call may keep requests out
	s := serve(t, planes.Limits{BudgetBytes: 4 << 20}, raw(produceKey, func(_ context.Context, c *handlers.Call) error {
		c.Delay(max(time.Until(storedAt), 0), replyNow)
		return nil
	}))
	crowd := make([]*wire, 60)
	for i := range crowd {
		crowd[i] = s.dial()
		crowd[i].sendInBackground(request(produceKey, 1, strings.Repeat("x", 100<<10)))
	}
	for _, w := range crowd {
		w.reply(1)
	}
	assert.Zero(t, s.Snapshot().Data.Closes["memory_pressure"])
}

func TestLargeRequestPassesAParkedHoarder(t *testing.T) {
	lot := newParkingLot()
	s := serve(t, planes.Limits{BudgetBytes: 4 << 20}, lot.route(), raw(testKey, ignore))
	hoarder := s.dial()
	hoarder.send(request(parkKey, 1, strings.Repeat("x", 1900<<10)))
	hoarding := receive(t, lot)

	// This one waits for memory, gets by without the finisher's turn and then falls silent. It must
	// not be given that turn later.
	finisher, bystander := s.dial(), s.dial()
	large := request(testKey, 1, strings.Repeat("x", 100<<10))
	finisher.send(large[:50<<10])
	s.await("the finisher has begun", func(p planes.PlaneStats) bool { return p.BudgetUsedBytes >= 2<<20+50<<10 })
	bystander.send(request(parkKey, 1, strings.Repeat("x", 7<<10)))
	parked := receive(t, lot)
	bystander.send(request(testKey, 2, ""))
	s.await("the bystander waits", func(p planes.PlaneStats) bool { return p.PausedConnections > 0 })
	parked.wake()
	bystander.reply(1)
	bystander.send(request(testKey, 3, ""))
	bystander.reply(2)
	bystander.reply(3)
	finisher.send(large[50<<10:])
	finisher.reply(1)

	newcomer := s.dial()
	newcomer.send(large)
	newcomer.reply(1)
	hoarding.wake()
	hoarder.reply(1)
}
