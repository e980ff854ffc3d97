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

// These are percentages of a processor's time.
const (
	gatherBelow = 70 // the load of two together
	spreadAbove = 90
	worthMoving = 30 // the difference between two
)

// move says that a percentage of a processor's active connections should go to another.
type move struct{ to, percent int }

// planMove decides for the processor at index self, given every processor's load.
func planMove(loads []int, self int) move {
	own := loads[self]
	if own > spreadAbove {
		to := slices.Index(loads, slices.Min(loads))
		if difference := own - loads[to]; difference >= worthMoving {
			return move{to: to, percent: 100 * difference / (2 * own)}
		}
		return move{}
	}
	for to, load := range loads[:self] {
		if load+own < gatherBelow {
			return move{to: to, percent: 100}
		}
	}
	return move{}
}

// balance is a processor's load, and what it is doing about it.
type balance struct {
	load       atomic.Int64 // in the last period, as a percentage
	measuredAt atomic.Int64
	busyThen   int64

	period  uint8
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
	b.load.Store(min(100*(busy-b.busyThen)/int64(elapsed), 100))
	b.measuredAt.Store(int64(now))
	b.busyThen, b.owed = busy, 0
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
	loads := make([]int, len(r.processors))
	for i, other := range r.processors {
		if !other.balance.isStale(now) {
			loads[i] = int(other.balance.load.Load())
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
	if b.target == nil || s.consideredIn == b.period || s.state != stateOpen || s.peerClosed {
		return
	}
	s.consideredIn = b.period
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
