package groups

import (
	"context"
	"errors"
	"log/slog"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/sluice/sluice/handlers"
	"github.com/sluice/sluice/handlers/groups/internal/group"
	"github.com/sluice/sluice/handlers/journal"
)

const reloadAfter = 10 * time.Second

// A shard joins a group.Shard to one journal and to the clock.
type shard struct {
	journal journal.Journal
	logger  *slog.Logger
	waiting *handlers.Waitlist[*shard]
	ctx     context.Context // ends at close
	cancel  context.CancelFunc

	mu          sync.Mutex
	unavailable *kerr.Error // nil once the fields below are set, and until close
	groups      *group.Shard
	receipt     journal.Receipt // for all that the journal holds
	timer       *time.Timer
	timerAt     time.Time
}

func (s *shard) run(f func(*group.Shard, time.Time) *kerr.Error) (barrier, *kerr.Error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.unavailable != nil {
		return barrier{}, s.unavailable
	}
	err := f(s.groups, time.Now())
	if next := s.groups.NextTick(); s.timerAt.IsZero() || next.Before(s.timerAt) {
		s.timerAt = next
		s.timer.Reset(time.Until(next))
	}
	return barrier{s, s.receipt}, err
}

func (s *shard) tick() {
	_, _ = s.run(func(groups *group.Shard, now time.Time) *kerr.Error {
		s.timerAt = time.Time{}
		groups.Tick(now)
		return nil
	})
}

// store is called by the groups, so mu is held.
func (s *shard) store(records []journal.Record) *kerr.Error {
	receipt, err := s.journal.Append(records)
	if err == nil {
		s.receipt = receipt
	}
	return forClient(err)
}

// forClient turns a fault of the journal into one that sends a client to the right remedy.
func forClient(err error) *kerr.Error {
	switch {
	case err == nil:
		return nil
	case errors.Is(err, journal.ErrFenced):
		return kerr.NotCoordinator
	case errors.Is(err, journal.ErrTooLarge):
		return kerr.InvalidCommitOffsetSize
	}
	return kerr.CoordinatorNotAvailable
}

// load replays the journal, and tries again for as long as that fails.
func (s *shard) load(config group.Config, first chan<- error) {
	err := s.tryLoad(config)
	first <- err
	for err != nil && s.ctx.Err() == nil {
		s.logger.Error("cannot load groups", "error", err)
		select {
		case <-s.ctx.Done():
		case <-time.After(reloadAfter):
			err = s.tryLoad(config)
		}
	}
}

func (s *shard) tryLoad(config group.Config) error {
	groups := group.NewShard(config, s.store, time.Now())
	receipt, err := s.journal.Open(s.ctx, groups.Replay, s.wakeWaiters)

	s.mu.Lock()
	defer s.mu.Unlock()
	if s.ctx.Err() != nil {
		groups.Close()
		return kerr.NotCoordinator
	}
	if err != nil {
		groups.Close()
		s.unavailable = kerr.CoordinatorNotAvailable
		return err
	}
	s.groups, s.receipt, s.unavailable = groups, receipt, nil
	groups.Resume(time.Now())
	s.timerAt = groups.NextTick()
	s.timer = time.AfterFunc(time.Until(s.timerAt), s.tick)
	return nil
}

func (s *shard) wakeWaiters() { s.waiting.Notify(s) }

func (s *shard) close() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.cancel()
	if s.unavailable == nil {
		s.timer.Stop()
		s.groups.Close()
	}
	s.unavailable, s.groups = kerr.NotCoordinator, nil
	s.wakeWaiters()
}
