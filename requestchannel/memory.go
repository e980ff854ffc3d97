package requestchannel

import (
	"fmt"
	"time"

	"github.com/sluice/sluice/internal/budget"
	"github.com/sluice/sluice/internal/clock"
	"github.com/sluice/sluice/internal/waiting"
)

// This file carries out what the budget decides.

const evictionInterval = 25 * time.Millisecond

// charge changes what the connection holds. No lock may be held if delta is negative.
func (c *Conn) charge(kind budget.Kind, delta int) {
	if delta != 0 && c.ch.budget.Add(&c.account, kind, delta) {
		c.ch.serveBudget()
	}
}

// Charge adds to the bytes that the connection's calls or its transport hold, or takes from them.
func (c *Conn) Charge(delta int) { c.charge(budget.Results, delta) }

// Claim is a call's case for running while the budget is short.
//
// Deprecated: This is plumbing between Sluice's own packages, which a program has no need of.
type Claim uint8

// The claims.
//
// Deprecated: This is plumbing between Sluice's own packages, which a program has no need of.
const (
	Ordinary   = Claim(budget.Ordinary)
	Modest     = Claim(budget.Modest)
	Unblocking = Claim(budget.Unblocking)
)

// MayRun reports whether the budget allows a handler to start. If not, a worker is woken when it does.
func (c *Conn) MayRun(claim Claim) bool {
	return c.ch.granted(c.ch.budget.MayRun(&c.account, budget.Claim(claim)))
}

// Reserve reports whether the connection has room for a reply, which it keeps until Unreserve. If
// not, a worker is woken when it has.
func (c *Conn) Reserve(bytes int) bool {
	return c.ch.granted(c.ch.budget.MayReserve(&c.account, bytes))
}

// Unreserve gives up the connection's reservation, or its place in the line.
func (c *Conn) Unreserve() { c.leave(budget.Reserve) }

// LargeRepliesOverflow reports whether the plane's large replies have outgrown their share.
func (c *Conn) LargeRepliesOverflow() bool { return c.ch.budget.LargeRepliesOverflow() }

// BeginDecode reports whether the worker may decode a body that can allocate cost bytes. If so it
// must call EndDecode. If not, a worker is woken when its turn comes.
func (c *Conn) BeginDecode(cost int) bool {
	return c.ch.granted(c.ch.budget.MayDecode(&c.account, cost))
}

// EndDecode gives up the connection's turn to decode, or its place in the line.
func (c *Conn) EndDecode() { c.leave(budget.Decode) }

func (c *Conn) leave(need budget.Need) {
	if c.ch.budget.Leave(&c.account, need) {
		c.ch.serveBudget()
	}
}

// granted passes on the budget's answer, and after a refusal starts the evictor.
func (ch *Channel) granted(answer bool) bool {
	if !answer {
		select {
		case ch.pressure <- struct{}{}:
		default:
		}
		ch.serveBudget()
	}
	return answer
}

func (ch *Channel) serveBudget() {
	if !ch.budget.Contended() {
		return
	}
	for _, wake := range ch.budget.Serve() {
		if wake.Need == budget.Read {
			wake.Owner.WakeProcessor()
		} else {
			wake.Owner.WakeWorker()
		}
	}
}

// Evict closes stalled holders of memory whenever others are waiting for it, until stop is closed.
// It sleeps while nobody waits.
func (ch *Channel) Evict(stop <-chan struct{}) {
	defer ch.log.wait()
	for {
		select {
		case <-ch.pressure:
		case <-stop:
			return
		}
		for ch.budget.Contended() {
			select {
			case <-time.After(evictionInterval):
			case <-stop:
				return
			}
			now := clock.Now()
			for _, victim := range ch.budget.Victims(ch.stalls(now)) {
				victim.Account.Owner.evict(victim, now)
			}
			ch.serveBudget() // a woken reader may have left its room unused
		}
	}
}

func (ch *Channel) stalls(now clock.Instant) (stalls []budget.Stall[*Conn]) {
	for _, c := range ch.connections() {
		c.mu.Lock()
		s, stalled := c.stall(now)
		c.mu.Unlock()
		if stalled {
			stalls = append(stalls, s)
		}
	}
	return stalls
}

// stall needs the lock.
func (c *Conn) stall(now clock.Instant) (s budget.Stall[*Conn], stalled bool) {
	s.Account = &c.account
	switch {
	case c.run.scheduled || c.life.has(Aborted) || c.account.Held() == 0:
		return s, false
	case c.out.blocked.Load():
		s.For, s.ByClient = now.Sub(c.life.wroteAt), true
	case c.run.For == waiting.DecodeMemory || c.pausedFor == waiting.QueueSlot:
		return s, false // the workers' progress ends these waits
	case c.life.readAt != clock.Never:
		s.For, s.ByClient = now.Sub(c.life.readAt), true
	default:
		s.For, s.Writing = now.Sub(c.life.activeAt), c.run.Writing
	}
	return s, true
}

// evict closes a connection, unless it has moved since it was seen stalled at the moment now. A
// blocked write is first retried once, because the kernel is slow to report a steady reader's progress.
func (c *Conn) evict(seen budget.Stall[*Conn], now clock.Instant) {
	c.mu.Lock()
	s, stalled := c.stall(now)
	switch {
	case !stalled || s != seen:
		c.mu.Unlock()
	case c.out.blocked.Load() && !c.life.retried.forEviction:
		c.life.retried.forEviction = true
		c.mu.Unlock()
		c.FlushBytes()
	default:
		cause := fmt.Errorf("it held %d bytes and waited %v for %v while others waited for the budget of %d bytes",
			c.account.Held(), s.For.Round(time.Millisecond), c.waitingFor(), c.ch.Limits().BudgetBytes)
		c.endAndUnlock(ending{Aborted, MemoryPressure, cause})
	}
}
