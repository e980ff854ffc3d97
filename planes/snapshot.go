package planes

import (
	"sync"
	"time"

	"github.com/sluice/sluice/handlers"
)

// Snapshot is a server's state at one moment. Counts run from Listen.
type Snapshot struct {
	// Data describes the data plane, and Control the control plane or nil.
	Data    PlaneStats
	Control *PlaneStats
}

// PlaneStats is one plane's part of a Snapshot.
type PlaneStats struct {
	// Limits are those in force, with their defaults filled in. Its map must not be changed.
	Limits Limits

	// Connections is the number of open connections, and PausedConnections those among them that
	// are not being read because their own backlog, the queue or the budget is full.
	Connections, PausedConnections int

	// Waiting counts the connections by what each waits for, which is "request" for an idle one.
	// docs/developing/architecture.md lists the others.
	Waiting map[string]int

	// Accepted counts the connections let in, and Closes those closed or turned away, by reason.
	// Every reason is present.
	Accepted int64
	Closes   map[string]int64

	// AcceptorBlocked is the time that acceptors have waited on connection counts and rates.
	AcceptorBlocked time.Duration

	// Logins counts SASL logins and re-authentications. FailedLogins counts those that failed or
	// ran out of time, and failed TLS handshakes.
	Logins, FailedLogins int64

	// QueuedRequests is the number of entries in the request queue, and QueuedResponses the number
	// of connections with replies that their sockets have not accepted.
	QueuedRequests, QueuedResponses int

	// ParkedCalls is the number of delayed replies.
	ParkedCalls int

	// BudgetUsedBytes is how much of Limits.BudgetBytes is in use.
	BudgetUsedBytes int

	// ProcessorIdleRatio and WorkerIdleRatio are the shares of their time, from 0 to 1, that the two
	// pools spent waiting for work since the latest Snapshot that is a second or more old.
	ProcessorIdleRatio, WorkerIdleRatio float64

	// ProcessorIdle and WorkerIdle are the time that the members of the two pools have waited for work, in all.
	ProcessorIdle, WorkerIdle time.Duration

	// APIs has an entry, by name, for each route that has been called. It is nil unless Config.APIStats is set.
	APIs map[string]handlers.APIStats
}

// Snapshot reports the server's state. It takes time in proportion to the number of connections.
func (s *Server) Snapshot() Snapshot {
	snapshot := Snapshot{Data: s.planes[0].stats()}
	if len(s.planes) > 1 {
		snapshot.Control = new(s.planes[1].stats())
	}
	return snapshot
}

func (p *plane) stats() PlaneStats {
	channel, sockets := p.channel.Stats(), p.reactor.Stats()
	stats := PlaneStats{
		Limits:      *p.channel.Limits(),
		Connections: channel.Connections, PausedConnections: channel.PausedConnections,
		Accepted: sockets.Accepted, Closes: channel.Closes, AcceptorBlocked: sockets.AcceptorBlocked,
		Logins: channel.Logins, FailedLogins: channel.FailedLogins,
		QueuedRequests: channel.QueuedRequests, QueuedResponses: channel.QueuedResponses,
		BudgetUsedBytes: channel.BudgetUsedBytes, Waiting: channel.Waiting,
	}
	stats.ParkedCalls, stats.APIs = p.pool.Stats()
	now := idleSample{at: time.Now(), processors: idleTime{sockets.ProcessorIdle, sockets.ProcessorTime}}
	now.workers.idle, now.workers.total = p.channel.WorkerTime()
	stats.ProcessorIdle, stats.WorkerIdle = p.idleness.totals(now)
	since := p.idleness.baseline(now)
	stats.ProcessorIdleRatio, stats.WorkerIdleRatio = now.processors.ratioSince(since.processors), now.workers.ratioSince(since.workers)
	return stats
}

type idleTime struct{ idle, total time.Duration }

func (t idleTime) ratioSince(earlier idleTime) float64 {
	if t.total <= earlier.total {
		return 1
	}
	return min(max(float64(t.idle-earlier.idle)/float64(t.total-earlier.total), 0), 1)
}

type idleSample struct {
	at                  time.Time
	processors, workers idleTime
}

// idleness keeps two earlier samples, so that snapshots close together still cover a useful span.
type idleness struct {
	mu           sync.Mutex
	older, newer idleSample

	processors, workers time.Duration // the most that each pool has been seen idle
}

// totals never fall, though a processor's time passes for idle until it has finished a spell of work.
func (i *idleness) totals(now idleSample) (processors, workers time.Duration) {
	i.mu.Lock()
	defer i.mu.Unlock()
	i.processors, i.workers = max(i.processors, now.processors.idle), max(i.workers, now.workers.idle)
	return i.processors, i.workers
}

func (i *idleness) baseline(now idleSample) idleSample {
	i.mu.Lock()
	defer i.mu.Unlock()
	if now.at.Sub(i.newer.at) >= time.Second {
		i.older, i.newer = i.newer, now
	}
	return i.older
}
