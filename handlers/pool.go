package handlers

import (
	"fmt"
	"maps"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/sluice/sluice/requestchannel"
)

// Pool is a plane's IO workers. Programs use it through package planes.
//
// Deprecated: This is plumbing between Sluice's own packages, which a program has no need of.
type Pool struct {
	plane      string
	table      *table
	observers  []func(Outcome)
	keepsStats bool
	channel    *requestchannel.Channel
	settings   atomic.Pointer[poolSettings]
	changing   sync.Mutex // held to replace the settings
	live       *LiveQuotas
	debts      quotaDebts
	parked     atomic.Int64
	flusher    flusher
	forecasts  forecasts
	stop       chan struct{}
	goroutines sync.WaitGroup

	mu      sync.Mutex
	serving []*worker
	workers map[*worker]struct{} // those, and any dismissed in the middle of a run
}

// poolSettings is what can change while a pool runs, besides its channel's limits.
type poolSettings struct {
	SASL   map[string]*SASL // by listener
	quotas *quotaTable      // nil if there are none

	configured, live []Quota // which make up quotas
}

// NewPool checks and freezes the routes. It starts nothing.
//
// Deprecated: This is plumbing between Sluice's own packages, which a program has no need of.
func NewPool(plane string, mux *Mux, keepStats bool, observers []func(Outcome)) (*Pool, error) {
	t, err := mux.freeze()
	if err != nil {
		return nil, err
	}
	p := &Pool{
		plane: plane, table: t, keepsStats: keepStats, observers: slices.Clone(observers),
		stop: make(chan struct{}), workers: make(map[*worker]struct{}), live: mux.liveQuotas(plane),
	}
	p.flusher.start = make(chan struct{}, 1)
	p.settings.Store(new(poolSettings))
	return p, nil
}

// Prepare checks each listener's SASL, and the quotas. Calling apply puts them in force.
func (p *Pool) Prepare(sasl map[string]*SASL, quotas []Quota) (apply func(), err error) {
	logins := make(map[string]*SASL)
	for listener, cfg := range sasl {
		if err := cfg.check(); err != nil {
			return nil, fmt.Errorf("listener %q: %w", listener, err)
		}
		logins[listener] = &SASL{Mechanisms: slices.Clone(cfg.Mechanisms), Lifetime: cfg.Lifetime}
	}
	if _, err = newQuotaTable(quotas, nil); err != nil {
		return nil, err
	}
	quotas = slices.Clone(quotas)
	return func() { p.changeSettings(func(s *poolSettings) { s.SASL, s.configured = logins, quotas }) }, nil
}

func (p *Pool) changeSettings(change func(*poolSettings)) {
	p.changing.Lock()
	defer p.changing.Unlock()
	next := *p.settings.Load()
	change(&next)
	next.quotas, _ = newQuotaTable(overlay(next.configured, next.live), &p.debts) // both have been checked
	if p.settings.Swap(&next).quotas != nil {
		p.channel.WakeWaiting() // a throttled connection may now have a higher rate
	}
}

// Screen is the pool's [requestchannel.Screen].
func (p *Pool) Screen(head []byte, length int) error {
	_, _, err := p.table.match(head, length)
	return err
}

// Start sets the workers to serve a channel.
func (p *Pool) Start(channel *requestchannel.Channel) {
	p.channel = channel
	p.live.attach(p)
	p.goroutines.Go(func() { p.flusher.run(p.allWorkers, p.stop) })
	p.goroutines.Go(func() { channel.Evict(p.stop) })
	p.ApplyLimits()
}

// ApplyLimits adds or dismisses workers to match the channel's limits. A dismissed worker finishes its run.
func (p *Pool) ApplyLimits() { p.resize(p.channel.Limits().Workers) }

func (p *Pool) resize(want int) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for len(p.serving) < want {
		w := &worker{pool: p, taker: p.channel.NewTaker()}
		w.taker.AcceptLoans(borrower{w})
		p.serving, p.workers[w] = append(p.serving, w), struct{}{}
		p.goroutines.Go(w.work)
	}
	for _, w := range p.serving[want:] {
		w.taker.Dismiss()
	}
	p.serving = p.serving[:want]
}

func (p *Pool) forget(w *worker) {
	p.mu.Lock()
	defer p.mu.Unlock()
	delete(p.workers, w)
}

// Stop returns once every worker has left. The channel must have no connections.
func (p *Pool) Stop() {
	p.live.detach(p)
	close(p.stop)
	p.resize(0)
	p.goroutines.Wait()
}

func (p *Pool) allWorkers(dst []*worker) []*worker {
	p.mu.Lock()
	defer p.mu.Unlock()
	return slices.AppendSeq(dst, maps.Keys(p.workers))
}

// Stats returns the number of parked calls and, if they are kept, the figures of each API that has been used.
func (p *Pool) Stats() (parked int, apis map[string]APIStats) {
	if p.keepsStats {
		apis = make(map[string]APIStats)
		for name, stats := range p.table.stats {
			if snapshot, used := stats.snapshot(); used {
				apis[name] = snapshot
			}
		}
	}
	return int(p.parked.Load()), apis
}

// connOf returns the workers' side of a connection, making it on first use.
func (p *Pool) connOf(pipe *requestchannel.Conn) *Conn {
	if pipe.Session == nil {
		s := &session{pipe: pipe, pool: p, ctx: pipe.NewContext()}
		pipe.Session = s
		(*Conn)(s).identify()
	}
	return (*Conn)(pipe.Session.(*session))
}
