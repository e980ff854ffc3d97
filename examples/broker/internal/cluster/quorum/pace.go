package quorum

import (
	"time"

	"github.com/sluice/sluice/examples/broker/internal/cluster/beat"
)

// maxPace is the longest transaction that the timeouts stretch to allow for.
const maxPace = 2 * time.Second

const never = 10 * 365 * 24 * time.Hour

// voteTimeout is how long a candidate waits for a vote. It and the voter each write once in that time.
func (o *Options) voteTimeout(pace time.Duration) time.Duration { return 2*o.ElectionTimeout + 3*pace }

// keepPace gives elections the time that a slow disk needs, or each would end before its votes were
// stored. The silence after which an election starts does not change.
func (t *transport) keepPace(took time.Duration) {
	pace := min(max(took, time.Duration(t.pace.Load())/2), maxPace)
	t.pace.Store(int64(pace))
	t.retime()
}

// retime gives Raft the timeouts that suit the disk's pace and the voter's standing.
func (t *transport) retime() {
	t.timing.Lock()
	defer t.timing.Unlock()
	if r := t.raft.Load(); r != nil {
		config := r.ReloadableConfig()
		config.HeartbeatTimeout = t.silenceFor(t.seats())
		config.ElectionTimeout = max(config.HeartbeatTimeout, 3*time.Duration(t.pace.Load()))
		_ = r.ReloadConfig(config) // it is valid
	}
}

// silenceFor returns the silence after which the voter stands. One that would only be vetoed never does,
// since each try would raise its term and depose the leader that is sending it the log.
func (t *transport) silenceFor(all seats) time.Duration {
	if t.mustNotElectItself(all) {
		return never
	}
	return t.options.ElectionTimeout
}

// awaitBeat lets four heartbeats go in an election timeout, to all voters at once. Raft would send each
// six or seven, at random times, and that would be most of what an idle cluster costs.
func (t *transport) awaitBeat(to *remote) {
	if t.confirming.Load() > 0 {
		return
	}
	last := to.loyalty.Load()
	if last == nil {
		return
	}
	select {
	case <-time.After(beat.Next(last.sent, t.options.ElectionTimeout/4)):
	case <-to.hurry:
	case <-t.ctx.Done():
	}
}

// hurry keeps heartbeats from waiting, until done is called.
func (t *transport) hurry() (done func()) {
	t.confirming.Add(1)
	t.mu.Lock()
	defer t.mu.Unlock()
	for _, p := range t.remotes {
		select {
		case p.hurry <- struct{}{}:
		default: // it has been told
		}
	}
	return func() { t.confirming.Add(-1) }
}
