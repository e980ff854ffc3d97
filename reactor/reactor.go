// Package reactor owns a plane's sockets. An acceptor per listener hands connections, round robin,
// to processors: event loops on gnet's poller that read requests and finish writes. There is no
// goroutine per connection, except while its TLS handshake lasts.
//
// Programs use it through package planes.
package reactor

import (
	"sync"
	"time"

	"github.com/sluice/sluice/internal/clock"
	"github.com/sluice/sluice/requestchannel"
)

// Reactor is the acceptors and processors of one plane.
//
// Deprecated: This is plumbing between Sluice's own packages, which a program has no need of.
type Reactor struct {
	channel    *requestchannel.Channel
	newStandIn func() requestchannel.StandIn
	admission  *admission
	handshakes *handshakes
	sockets    sync.WaitGroup
	retiring   sync.WaitGroup // the processors that have been removed and have yet to stop

	mu            sync.Mutex
	processors    []*processor
	next          int // whose turn it is to be given a connection
	processorTime clock.Integral
	retiredBusy   time.Duration // of the processors that have been removed
}

// New returns a reactor with its processors running and no listeners. Each processor calls
// newStandIn once, which may return nil.
//
// Deprecated: This is plumbing between Sluice's own packages, which a program has no need of.
func New(channel *requestchannel.Channel, newStandIn func() requestchannel.StandIn) (*Reactor, error) {
	r := &Reactor{channel: channel, newStandIn: newStandIn}
	r.admission, r.handshakes = newAdmission(channel), newHandshakes(channel)
	if err := r.Grow(channel.Limits().Processors); err != nil {
		r.Stop()
		return nil, err
	}
	return r, nil
}

// Grow adds processors until there are at least n. It is the part of a change of limits that can fail.
func (r *Reactor) Grow(n int) error {
	r.mu.Lock()
	defer r.mu.Unlock()
	for len(r.processors) < n {
		p, err := startProcessor(r)
		if err != nil {
			return err
		}
		r.processors = append(r.processors, p)
		r.processorTime.Set(len(r.processors))
	}
	return nil
}

// ApplyLimits brings the reactor into line with its channel's limits, which it must have been grown
// to. The connections of a processor that is removed move to the others, once it has finished
// what it is doing.
func (r *Reactor) ApplyLimits() {
	r.admission.applyLimits()
	r.handshakes.applyLimits()
	r.shrink(r.channel.Limits().Processors)
}

func (r *Reactor) shrink(want int) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.processorTime.Set(want)
	surplus := r.processors[want:]
	r.processors = r.processors[:want:want]
	for _, p := range surplus {
		r.retiredBusy += time.Duration(p.busy.Load())
		// Nobody waits for it, since user code that it is running may be waiting for their locks.
		r.retiring.Go(func() { r.retire(p) })
	}
}

func (r *Reactor) retire(p *processor) {
	orphans := p.stop()
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, s := range orphans {
		s.conn.MoveTo(r.nextProcessor().agenda)
	}
}

// nextProcessor needs r.mu.
func (r *Reactor) nextProcessor() *processor {
	r.next++
	return r.processors[r.next%len(r.processors)]
}

// WaitClosed returns once every socket has been closed. Every listener must have been closed.
func (r *Reactor) WaitClosed() {
	r.admission.closeTurnedAway()
	r.sockets.Wait()
}

// Stop waits until every socket has been closed, and ends the reactor's goroutines.
func (r *Reactor) Stop() {
	r.WaitClosed()
	r.handshakes.goroutines.Wait()
	r.shrink(0)
	r.retiring.Wait()
}

// Stats is what a reactor has done since it started.
//
// Deprecated: This is plumbing between Sluice's own packages, which a program has no need of.
type Stats struct {
	// Accepted counts the connections handed to processors.
	Accepted int64

	// AcceptorBlocked is the time that acceptors have waited on connection counts and rates.
	AcceptorBlocked time.Duration

	// ProcessorIdle is the time that processors have waited for events, out of ProcessorTime.
	ProcessorIdle, ProcessorTime time.Duration
}

// Stats returns the reactor's counters.
func (r *Reactor) Stats() Stats {
	var stats Stats
	stats.Accepted, stats.AcceptorBlocked = r.admission.stats()
	r.mu.Lock()
	defer r.mu.Unlock()
	busy := r.retiredBusy
	for _, p := range r.processors {
		busy += time.Duration(p.busy.Load())
	}
	stats.ProcessorTime = r.processorTime.Total()
	stats.ProcessorIdle = max(stats.ProcessorTime-busy, 0)
	return stats
}
