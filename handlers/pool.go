package handlers

import (
	"slices"
	"sync"

	"github.com/sluice/sluice/requestchannel"
)

// Pool is a plane's IO workers. Programs use it through package planes.
type Pool struct {
	table      *table
	channel    *requestchannel.Channel
	flusher    flusher
	stop       chan struct{}
	goroutines sync.WaitGroup

	mu      sync.Mutex
	workers []*worker
}

// NewPool checks and freezes the routes. It starts nothing.
func NewPool(mux *Mux) (*Pool, error) {
	t, err := mux.freeze()
	if err != nil {
		return nil, err
	}
	return &Pool{table: t, stop: make(chan struct{}), flusher: flusher{start: make(chan struct{}, 1)}}, nil
}

// Screen is the pool's [requestchannel.Screen].
func (p *Pool) Screen(head []byte, length int) error {
	_, _, err := p.table.match(head, length)
	return err
}

// Start sets the workers to serve a channel.
func (p *Pool) Start(channel *requestchannel.Channel) {
	p.channel = channel
	p.goroutines.Go(func() { p.flusher.run(p.allWorkers, p.stop) })
	p.goroutines.Go(func() { channel.Evict(p.stop) })
	p.mu.Lock()
	defer p.mu.Unlock()
	for range channel.Limits().Workers {
		w := &worker{pool: p, taker: channel.NewTaker()}
		p.workers = append(p.workers, w)
		p.goroutines.Go(w.work)
	}
}

// Stop returns once every worker has left. The channel must have no connections.
func (p *Pool) Stop() {
	close(p.stop)
	for _, w := range p.allWorkers() {
		w.taker.Dismiss()
	}
	p.goroutines.Wait()
}

func (p *Pool) allWorkers() []*worker {
	p.mu.Lock()
	defer p.mu.Unlock()
	return slices.Clone(p.workers)
}

// connOf returns the workers' side of a connection, making it on first use.
func (p *Pool) connOf(pipe *requestchannel.Conn) *Conn {
	if pipe.Session == nil {
		pipe.Session = &session{pipe: pipe, pool: p, ctx: pipe.NewContext()}
	}
	return (*Conn)(pipe.Session.(*session))
}
