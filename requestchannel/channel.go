// Package requestchannel is the bounded hand-off between the processors, which own sockets, and
// the IO workers, which run handlers. Requests go one way through a shared queue, replies come
// back in order, and every byte in between is counted against a budget. Nothing here blocks a
// processor or a worker that has work: when something is full, a connection waits, unread.
//
// Programs use it through package planes.
package requestchannel

import (
	"log/slog"
	"maps"
	"slices"
	"sync"
	"sync/atomic"

	"golang.org/x/time/rate"

	"github.com/sluice/sluice/internal/budget"
)

// Screen judges a frame by its first bytes and its declared length, so that a request which will
// be refused is not read first. It runs on a processor and must not block.
//
// Deprecated: This is plumbing between Sluice's own packages, which a program has no need of.
type Screen func(head []byte, length int) error

// Channel joins the processors and the workers of one plane.
//
// Deprecated: This is plumbing between Sluice's own packages, which a program has no need of.
type Channel struct {
	limits   atomic.Pointer[Limits]
	screen   Screen
	log      backgroundLog
	tallies  [reasonCount]tally
	warnings tally
	logins   atomic.Int64
	threads  atomic.Int64 // that have been made
	onClose  func(Peer, Reason, error)

	queue    queue
	budget   budget.Budget[*Conn]
	pressure chan struct{} // signalled when a connection starts to wait for memory

	mu    sync.Mutex
	conns map[*Conn]struct{}
	live  sync.WaitGroup // the connections
}

// New returns a channel with the given limits, which must have their defaults filled in.
//
// Deprecated: This is plumbing between Sluice's own packages, which a program has no need of.
func New(limits Limits, screen Screen, logger *slog.Logger) *Channel {
	ch := &Channel{screen: screen, conns: make(map[*Conn]struct{}), pressure: make(chan struct{}, 1)}
	ch.log.handler = logger.Handler()
	for i := range ch.tallies {
		ch.tallies[i].limiter = rate.NewLimiter(logLinesPerSecond, logBurst)
	}
	ch.warnings.limiter = rate.NewLimiter(logLinesPerSecond, logBurst)
	ch.SetLimits(limits)
	return ch
}

// Limits returns the limits in force. The caller must not change them.
func (ch *Channel) Limits() *Limits { return ch.limits.Load() }

// SetLimits puts new limits in force, on open connections too.
func (ch *Channel) SetLimits(limits Limits) {
	ch.limits.Store(&limits)
	ch.queue.resize(limits.QueuedRequests)
	ch.budget.SetLimit(limits.BudgetBytes)
	ch.serveBudget()
	for _, c := range ch.connections() {
		c.WakeProcessor()
	}
}

// Drain has the connections of the chosen listeners finish what they have received, and close.
// Those listeners must have stopped accepting.
func (ch *Channel) Drain(chosen func(listener string) bool) {
	for _, c := range ch.connections() {
		c.mu.Lock()
		listener := c.Peer.Listener
		c.mu.Unlock()
		if chosen(listener) {
			c.end(ending{event: Draining})
		}
	}
}

// WakeWaiting has a worker look again at every connection that a worker has left waiting.
func (ch *Channel) WakeWaiting() {
	for _, c := range ch.connections() {
		c.mu.Lock()
		hasWork := c.run.hasWork()
		c.mu.Unlock()
		if hasWork {
			c.WakeWorker()
		}
	}
}

// Abort closes every connection at once.
func (ch *Channel) Abort() {
	for _, c := range ch.connections() {
		c.Abort(Shutdown, nil)
		c.end(ending{event: Expelled})
	}
}

// Wait returns once every connection has been closed and logged, and its handlers and hooks have returned.
func (ch *Channel) Wait() {
	ch.live.Wait()
	ch.log.wait()
}

func (ch *Channel) connections() []*Conn {
	ch.mu.Lock()
	defer ch.mu.Unlock()
	return slices.Collect(maps.Keys(ch.conns))
}

// Stats is the channel's part of a planes.PlaneStats, which documents the fields.
//
// Deprecated: This is plumbing between Sluice's own packages, which a program has no need of.
type Stats struct {
	Connections, PausedConnections  int
	QueuedRequests, QueuedResponses int
	BudgetUsedBytes                 int
	Logins, FailedLogins            int64
	Closes                          map[string]int64
	Waiting                         map[string]int
}

// Stats takes time in proportion to the number of connections.
func (ch *Channel) Stats() Stats {
	stats := Stats{Closes: make(map[string]int64, reasonCount), Waiting: make(map[string]int)}
	for _, c := range ch.connections() {
		stats.Connections++
		c.mu.Lock()
		stats.Waiting[c.waitingFor().String()]++
		if c.paused() {
			stats.PausedConnections++
		}
		c.mu.Unlock()
		if c.out.blocked.Load() {
			stats.QueuedResponses++
		}
	}
	stats.QueuedRequests = int(ch.queue.length.Load())
	stats.BudgetUsedBytes = int(ch.budget.Used())
	for reason := range reasonCount {
		stats.Closes[reason.String()] = ch.tallies[reason].closes.Load()
	}
	stats.Logins = ch.logins.Load()
	for _, reason := range []Reason{LoginFailed, LoginTimeout, TLSFailed} {
		stats.FailedLogins += stats.Closes[reason.String()]
	}
	return stats
}
