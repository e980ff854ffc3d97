package reactor

import (
	"fmt"
	"net/netip"
	"sync"
	"time"

	"golang.org/x/sys/unix"
	"golang.org/x/time/rate"

	"github.com/sluice/sluice/internal/clock"
	"github.com/sluice/sluice/internal/debt"
	"github.com/sluice/sluice/requestchannel"
)

// maxTurnedAway bounds the descriptors spent on slowing down addresses that connect too often.
const maxTurnedAway = 32

// admission keeps a plane's connection counts and rates. The plane's and a listener's limits make
// the acceptor wait. An address's limits close the connection, as waiting would punish everyone.
type admission struct {
	channel *requestchannel.Channel
	pace    *rate.Limiter
	rates   debt.Ledger[netip.Addr]

	mu          sync.Mutex
	connections int
	byAddress   map[netip.Addr]int
	changed     chan struct{} // closed when a waiting acceptor should look again; nil if none waits
	turnedAway  map[*time.Timer]int
	accepted    int64
	blocked     int
	blockedTime clock.Integral
}

func newAdmission(channel *requestchannel.Channel) *admission {
	return &admission{
		channel:    channel,
		pace:       rate.NewLimiter(rate.Inf, 1),
		byAddress:  make(map[netip.Addr]int),
		turnedAway: make(map[*time.Timer]int),
	}
}

func setPace(pace *rate.Limiter, perSecond int) {
	if perSecond == 0 {
		pace.SetLimit(rate.Inf)
		return
	}
	pace.SetBurst(perSecond)
	pace.SetLimit(rate.Limit(perSecond))
}

func (a *admission) applyLimits() {
	setPace(a.pace, a.channel.Limits().ConnectionsPerSecond)
	a.mu.Lock()
	defer a.mu.Unlock()
	a.wakeAcceptors()
}

func (a *admission) wakeAcceptors() {
	if a.changed != nil {
		close(a.changed)
		a.changed = nil
	}
}

// awaitTurn waits until the rates and counts allow l one more connection, and counts it. It
// returns false if l is closed first.
func (a *admission) awaitTurn(l *Listener) bool {
	delay := l.pace.Reserve().Delay()
	if !l.config.Load().Exempt {
		delay = max(delay, a.pace.Reserve().Delay())
	}
	a.mu.Lock()
	defer a.mu.Unlock()
	if delay > 0 && !a.block(l, nil, time.After(delay)) {
		return false
	}
	for !a.hasRoom(l) {
		if a.changed == nil {
			a.changed = make(chan struct{})
		}
		if !a.block(l, a.changed, nil) {
			return false
		}
	}
	a.connections++
	l.connections++
	a.accepted++
	return true
}

func (a *admission) hasRoom(l *Listener) bool {
	cfg, planeMax := l.config.Load(), a.channel.Limits().MaxConnections
	listenerMax := cfg.MaxConnections
	if listenerMax == 0 {
		listenerMax = planeMax
	}
	return l.connections < listenerMax && (cfg.Exempt || a.connections < planeMax) && a.belowCeiling(l)
}

func (a *admission) belowCeiling(l *Listener) bool {
	ceiling := l.config.Load().PlaneCeiling
	return ceiling == 0 || a.connections+len(a.turnedAway) < ceiling
}

// block lets go of a.mu while it waits for either channel, or for l to close.
func (a *admission) block(l *Listener, changed <-chan struct{}, elapsed <-chan time.Time) (open bool) {
	a.blocked++
	a.blockedTime.Set(a.blocked)
	a.mu.Unlock()
	select {
	case <-changed:
		open = true
	case <-elapsed:
		open = true
	case <-l.closed:
	}
	a.mu.Lock()
	a.blocked--
	a.blockedTime.Set(a.blocked)
	return open
}

// refusal says why an address may not have another connection, and how long to hold this one first.
type refusal struct {
	reason requestchannel.Reason
	cause  error
	delay  time.Duration
}

// admitAddress counts a connection against its address, or refuses it. The zero Addr has no limits.
func (a *admission) admitAddress(address netip.Addr) *refusal {
	if !address.IsValid() {
		return nil
	}
	limits := a.channel.Limits()
	most, overridden := limits.AddressOverrides[address]
	if !overridden {
		most = limits.MaxConnectionsPerAddress
	}
	a.mu.Lock()
	defer a.mu.Unlock()
	if (overridden || most != 0) && a.byAddress[address] >= most {
		return &refusal{reason: requestchannel.AddressLimit, cause: fmt.Errorf("the address is at its limit of %d connections", max(most, 0))}
	}
	if perSecond := limits.ConnectionsPerSecondPerAddress; perSecond > 0 {
		now, cost := clock.Now(), debt.Cost(1, float64(perSecond))
		if excess := a.rates.Charge(address, 0, now) + cost - time.Second; excess > 0 {
			return &refusal{requestchannel.AddressRate, fmt.Errorf("the address is above its limit of %d new connections a second", perSecond), min(excess, time.Second)}
		}
		a.rates.Charge(address, cost, now)
	}
	a.byAddress[address]++
	return nil
}

// release undoes awaitTurn if l is set, and admitAddress.
func (a *admission) release(l *Listener, address netip.Addr) {
	a.mu.Lock()
	defer a.mu.Unlock()
	if l != nil {
		a.connections--
		l.connections--
		a.wakeAcceptors()
	}
	a.byAddress[address]--
	if a.byAddress[address] <= 0 {
		delete(a.byAddress, address)
	}
}

// turnAway closes a refused socket after a delay, so that its client does not retry in a tight loop.
func (a *admission) turnAway(l *Listener, fd int, delay time.Duration) {
	a.mu.Lock()
	defer a.mu.Unlock()
	if delay == 0 || len(a.turnedAway) >= maxTurnedAway || !a.belowCeiling(l) {
		_ = unix.Close(fd)
		return
	}
	var timer *time.Timer
	timer = time.AfterFunc(delay, func() {
		a.mu.Lock()
		defer a.mu.Unlock()
		a.closeHeld(timer)
	})
	a.turnedAway[timer] = fd
}

func (a *admission) closeHeld(timer *time.Timer) {
	if fd, held := a.turnedAway[timer]; held {
		timer.Stop()
		delete(a.turnedAway, timer)
		_ = unix.Close(fd)
		a.wakeAcceptors()
	}
}

func (a *admission) closeTurnedAway() {
	a.mu.Lock()
	defer a.mu.Unlock()
	for timer := range a.turnedAway {
		a.closeHeld(timer)
	}
}

func (a *admission) stats() (accepted int64, blocked time.Duration) {
	a.mu.Lock()
	defer a.mu.Unlock()
	return a.accepted, a.blockedTime.Total()
}
