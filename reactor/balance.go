package reactor

import (
	"slices"
	"sync/atomic"
	"time"

	"github.com/sluice/sluice/internal/clock"
)

// A half-idle processor sleeps and wakes for every request, which costs more than the request. So
// active connections gather on as few processors as their load needs, and spread when one is busy.
const balancePeriod = 20 * time.Millisecond

// A load is what a processor had in one period.
type load struct {
	busy   int // percent of its time
	active int // connections
}

// worthMoving is the least difference between two processors, in percent, that is evened out.
const worthMoving = 30

// thresholds returns the percentage below which a load may be on one processor, and that above which it
// is shared. Many connections queue behind each other long before their processor is full.
func thresholds(active int) (gatherBelow, spreadAbove int) {
	const few = 6
	if active <= few {
		return 70, 90
	}
	return 35, 50
}

// move says that a percentage of a processor's active connections should go to another.
type move struct{ to, percent int }

// planMove decides for the processor at index self, given every processor's load.
func planMove(loads []load, self int) move {
	own := loads[self]
	if _, spreadAbove := thresholds(own.active); own.busy > spreadAbove {
		idlest := slices.MinFunc(loads, func(a, b load) int { return a.busy - b.busy })
		if difference := own.busy - idlest.busy; difference >= worthMoving {
			return move{to: slices.Index(loads, idlest), percent: 100 * difference / (2 * own.busy)}
		}
		return move{}
	}
	for to, other := range loads[:self] {
		if gatherBelow, _ := thresholds(own.active + other.active); own.busy+other.busy < gatherBelow {
			return move{to: to, percent: 100}
		}
	}
	return move{}
}

// balance is a processor's load, and what it is doing about it.
type balance struct {
	busy, active atomic.Int64 // the last period's load
	measuredAt   atomic.Int64
	busyThen     int64

	period  uint8
	seen    int        // connections, in this period
	target  *processor // nil unless connections are to move in this period
	percent int
	owed    int // hundredths of a connection
}

// isStale is true of a processor that is idle or stuck, since it measures itself only between events.
func (b *balance) isStale(now clock.Instant) bool {
	return now.Sub(clock.Instant(b.measuredAt.Load())) > 2*balancePeriod
}

// rebalance begins a new period if one is due.
func (p *processor) rebalance(now clock.Instant) {
	b := &p.balance
	elapsed := now.Sub(clock.Instant(b.measuredAt.Load()))
	if elapsed < balancePeriod {
		return
	}
	busy, wasIdle := p.busy.Load(), b.isStale(now)
	b.busy.Store(min(100*(busy-b.busyThen)/int64(elapsed), 100))
	b.active.Store(int64(b.seen))
	b.measuredAt.Store(int64(now))
	b.busyThen, b.seen, b.owed = busy, 0, 0
	b.period++
	b.target = nil
	if canMoveSockets && !wasIdle {
		b.target, b.percent = p.reactor.chooseMove(p, now)
	}
}

func (r *Reactor) chooseMove(p *processor, now clock.Instant) (target *processor, percent int) {
	r.mu.Lock()
	defer r.mu.Unlock()
	self := slices.Index(r.processors, p)
	if self < 0 {
		return nil, 0
	}
	loads := make([]load, len(r.processors))
	for i, other := range r.processors {
		if !other.balance.isStale(now) {
			loads[i] = load{busy: int(other.balance.busy.Load()), active: int(other.balance.active.Load())}
		}
	}
	m := planMove(loads, self)
	if m.percent == 0 {
		return nil, 0
	}
	target = r.processors[m.to]
	if target.balance.isStale(now) {
		target.poller.wake() // unless it is stuck, it will have measured itself by the next period
		return nil, 0
	}
	return target, m.percent
}

// considerMoving is called after each of a socket's events, and counts the first in a period.
func (p *processor) considerMoving(s *socket) {
	b := &p.balance
	if s.consideredIn == b.period || s.state != stateOpen || s.peerClosed {
		return
	}
	s.consideredIn = b.period
	b.seen++
	if b.target == nil {
		return
	}
	b.owed += b.percent
	isGathering := b.percent == 100
	if b.owed >= 100 && (!isGathering || b.target.open.Load() < mostSocketsToLend) {
		b.owed -= 100
		p.handOver(s, b.target)
	}
}

func (p *processor) handOver(s *socket, target *processor) {
	r := p.reactor
	r.mu.Lock() // so that the target is not removed meanwhile
	defer r.mu.Unlock()
	if slices.Contains(r.processors, target) {
		s.conn.TryMoveTo(target.agenda, func() { p.release(s) })
	}
}
