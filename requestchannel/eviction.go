package requestchannel

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/sluice/sluice/internal/clock"
)

const (
	evictionInterval = 25 * time.Millisecond

	// How long a holder may stall while others wait for memory, and while the reserve is out too.
	patience       = time.Second
	urgentPatience = 100 * time.Millisecond
)

// Evict closes stalled holders of memory whenever others are waiting for it, until stop is closed.
// It sleeps while nobody waits.
func (ch *Channel) Evict(stop <-chan struct{}) {
	for {
		select {
		case <-ch.budget.pressure:
		case <-stop:
			return
		}
		for ch.budget.waiting.Load() > 0 {
			select {
			case <-time.After(evictionInterval):
			case <-stop:
				return
			}
			ch.evictStalled(clock.Now())
			ch.budget.serveLines() // a roused waiter may have left its room unused
		}
	}
}

// stall describes a connection whose memory will not be freed by the workers' progress.
type stall struct {
	conn  *Conn
	rank  stallRank
	since clock.Instant
	held  int64
}

// stallRank orders the candidates for closing.
type stallRank int

const (
	stalledByClient stallRank = iota // it neither finishes its frame nor reads its replies
	stalledInServer                  // it waits for memory or on a delayed call
	stalledButLight                  // it holds too little to matter, except in a crowd
)

func (ch *Channel) evictStalled(now clock.Instant) {
	b := &ch.budget
	allowed := patience
	urgent := b.urgent()
	if urgent {
		allowed = urgentPatience
	}
	var stalls []stall
	var stuck int64
	for _, c := range ch.connections() {
		if s, ok := c.stall(); ok && now.Sub(s.since) >= allowed {
			stalls = append(stalls, s)
			stuck += s.held
		}
	}
	slices.SortFunc(stalls, func(x, y stall) int {
		return cmp.Or(cmp.Compare(x.rank, y.rank), cmp.Compare(x.since, y.since))
	})
	for _, s := range stalls {
		// Clients that stall make way for everyone. The others are closed only if they hold so much
		// that nothing can move.
		inTheWay := stuck > b.eighths(5) && (urgent || !b.admitsFinisher() && b.finisher.Load() == nil)
		if s.rank == stalledByClient {
			inTheWay = stuck > b.eighths(3) || b.finisher.Load() == s.conn
		}
		if !inTheWay {
			continue
		}
		if stuck -= s.held; s.conn.probe() {
			continue
		}
		s.conn.Abort(MemoryPressure, fmt.Errorf("it held %d bytes for %v without progress while others waited for the budget of %d bytes",
			s.held, now.Sub(s.since).Round(time.Millisecond), b.limit.Load()))
	}
}

// probe retries a blocked write, once for each stall, because the kernel is slow to report a
// steady reader's progress. The next round judges the result.
func (c *Conn) probe() bool {
	c.mu.Lock()
	first := c.blocked.Load() && !c.probed
	c.probed = c.probed || first
	c.mu.Unlock()
	if first {
		c.flush(false)
	}
	return first
}

func (c *Conn) stall() (s stall, ok bool) {
	s = stall{conn: c, held: c.held.Load(), rank: stalledByClient}
	c.mu.Lock()
	defer c.mu.Unlock()
	switch {
	case s.held == 0 || c.Flags()&Aborted != 0:
		return s, false
	case c.blocked.Load():
		s.since = c.wroteAt
	case c.readAt != clock.Never && c.ch.budget.finisher.Load() == c:
		s.since = c.readAt
		return s, true
	case c.scheduled || c.decodeAwaited.Load() || c.slot.Load() != slotNone:
		return s, false
	case c.readAt != clock.Never:
		s.since = c.readAt
	default:
		s.since, s.rank = c.activeAt, stalledInServer
	}
	if s.held <= lightBytes {
		s.rank = stalledButLight
	}
	return s, true
}
