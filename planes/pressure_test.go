package planes_test

import (
	"context"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/sluice/sluice/handlers"
	"github.com/sluice/sluice/planes"
)

func ignore(context.Context, *handlers.Call) error { return nil }

func TestCrowdOfHealthyProducersIsNotEvicted(t *testing.T) {
	s := serve(t, planes.Limits{BudgetBytes: 4 << 20}, raw(testKey, ignore))
	large := request(testKey, 1, strings.Repeat("x", 100<<10))
	crowd := make([]*wire, 300)
	for i := range crowd {
		crowd[i] = s.dial()
		crowd[i].send(large[:20<<10])
	}
	s.await("the budget is full", func(p planes.PlaneStats) bool { return p.PausedConnections > 0 })
	for _, w := range crowd {
		w.sendInBackground(large[20<<10:])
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
