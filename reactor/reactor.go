// Package reactor owns a plane's sockets. An acceptor per listener hands connections, round robin,
// to processors: event loops on gnet's poller that read requests and finish writes. There is no
// goroutine per connection.
//
// Programs use it through package planes.
package reactor

import (
	"sync"

	"github.com/sluice/sluice/requestchannel"
)

// Reactor is the acceptors and processors of one plane.
type Reactor struct {
	channel   *requestchannel.Channel
	listeners []*listener
	accepting sync.WaitGroup
	stopping  chan struct{} // closed to end the acceptors
	stopOnce  sync.Once
	sockets   sync.WaitGroup

	mu         sync.Mutex
	processors []*processor
	next       int // whose turn it is to be given a connection
}

// New returns a reactor with its processors running and no listeners.
func New(channel *requestchannel.Channel) (*Reactor, error) {
	r := &Reactor{channel: channel, stopping: make(chan struct{})}
	for range channel.Limits().Processors {
		p, err := startProcessor(r)
		if err != nil {
			r.Stop()
			return nil, err
		}
		r.processors = append(r.processors, p)
	}
	return r, nil
}

// Accept starts taking connections from every listener.
func (r *Reactor) Accept() {
	for _, l := range r.listeners {
		r.accepting.Go(func() { r.accept(l) })
	}
}

// StopAccepting closes the listeners. Once it returns, no further connection is opened.
func (r *Reactor) StopAccepting() {
	r.stopOnce.Do(func() {
		close(r.stopping)
		for _, l := range r.listeners {
			l.close()
		}
		r.accepting.Wait()
	})
}

// WaitClosed returns once every socket has been closed. It must follow StopAccepting.
func (r *Reactor) WaitClosed() { r.sockets.Wait() }

// Stop waits until every socket has been closed, and ends the processors.
func (r *Reactor) Stop() {
	r.WaitClosed()
	for _, p := range r.processors {
		p.stop()
	}
}

func (r *Reactor) nextProcessor() *processor {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.next++
	return r.processors[r.next%len(r.processors)]
}
