package shards

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/sluice/sluice/handlers/journal"
)

const reloadAfter = 10 * time.Second

// A Shard joins a machine to one journal and to the clock.
type Shard[M Machine] struct {
	Index int32
	Epoch int32 // of this leadership, as its coordinator counts them

	set     *Set[M]
	journal journal.Journal
	ctx     context.Context // ends at close
	cancel  context.CancelFunc
	changed atomic.Pointer[chan struct{}] // is closed when a receipt may have changed; nil if nobody waits

	mu          sync.Mutex
	unavailable *kerr.Error // nil once the fields below are set, and until close
	machine     M
	receipt     journal.Receipt // for all that the journal holds
	timer       *time.Timer
	timerAt     time.Time
}

// Run calls f with the machine, and returns what its answers must wait for.
func (s *Shard[M]) Run(f func(M, time.Time) *kerr.Error) (Barrier[M], *kerr.Error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.unavailable != nil {
		return Barrier[M]{}, s.unavailable
	}
	err := f(s.machine, time.Now())
	if next := s.machine.NextTick(); s.timerAt.IsZero() || next.Before(s.timerAt) {
		s.timerAt = next
		s.timer.Reset(time.Until(next))
	}
	return Barrier[M]{s, s.receipt}, err
}

func (s *Shard[M]) tick() {
	_, _ = s.Run(func(machine M, now time.Time) *kerr.Error {
		s.timerAt = time.Time{}
		machine.Tick(now)
		return nil
	})
}

// Store adds records to the journal, all or none, and otherwise says what to tell the client. Only the machine
// may call it.
func (s *Shard[M]) Store(records []journal.Record) *kerr.Error {
	receipt, err := s.journal.Append(records)
	if err == nil {
		s.receipt = receipt
	}
	return s.forClient(err)
}

// Go runs f on a goroutine, with a context that ends when the shard is resigned. Only the machine may call it.
func (s *Shard[M]) Go(f func(context.Context)) { s.set.running.Go(func() { f(s.ctx) }) }

// forClient turns a fault of the journal into one that sends a client to the right remedy.
func (s *Shard[M]) forClient(err error) *kerr.Error {
	switch {
	case err == nil:
		return nil
	case errors.Is(err, journal.ErrFenced):
		return kerr.NotCoordinator
	case errors.Is(err, journal.ErrTooLarge):
		return s.set.config.TooLarge
	}
	return kerr.CoordinatorNotAvailable
}

// load replays the journal, and tries again for as long as that fails.
func (s *Shard[M]) load(first chan<- error) {
	err := s.tryLoad()
	first <- err
	for err != nil && s.ctx.Err() == nil {
		s.set.config.Logger.Error("cannot load "+s.set.config.Holds, "shard", s.Index, "error", err)
		select {
		case <-s.ctx.Done():
		case <-time.After(reloadAfter):
			err = s.tryLoad()
		}
	}
}

func (s *Shard[M]) tryLoad() error {
	machine := s.set.config.New(s, time.Now())
	receipt, err := s.journal.Open(s.ctx, machine.Replay, s.wakeWaiters)

	s.mu.Lock()
	defer s.mu.Unlock()
	if s.ctx.Err() != nil {
		machine.Close()
		return kerr.NotCoordinator
	}
	if err != nil {
		machine.Close()
		s.unavailable = kerr.CoordinatorNotAvailable
		return err
	}
	s.machine, s.receipt, s.unavailable = machine, receipt, nil
	machine.Resume(time.Now())
	s.timerAt = machine.NextTick()
	s.timer = time.AfterFunc(time.Until(s.timerAt), s.tick)
	return nil
}

func (s *Shard[M]) wakeWaiters() {
	s.set.waiting.Notify(s)
	if changed := s.changed.Swap(nil); changed != nil {
		close(*changed)
	}
}

func (s *Shard[M]) nextChange() <-chan struct{} {
	for {
		if changed := s.changed.Load(); changed != nil {
			return *changed
		}
		s.changed.CompareAndSwap(nil, new(make(chan struct{})))
	}
}

func (s *Shard[M]) close() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.cancel()
	if s.unavailable == nil {
		s.timer.Stop()
		s.machine.Close()
	}
	var none M
	s.unavailable, s.machine = kerr.NotCoordinator, none
	s.wakeWaiters()
}
