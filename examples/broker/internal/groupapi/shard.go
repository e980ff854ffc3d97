package groupapi

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/sluice/sluice/examples/broker/internal/group"
	"github.com/sluice/sluice/examples/broker/internal/reject"
	"github.com/sluice/sluice/examples/broker/internal/replica"
	"github.com/sluice/sluice/protocol/records"
)

const (
	loadChunkBytes = 1 << 20
	reloadAfter    = 10 * time.Second
)

// A shard joins a group.Shard to its log and to the clock, for one leader epoch.
type shard struct {
	partition   *replica.Partition
	leaderEpoch int32
	logger      *slog.Logger
	stopLoading context.CancelFunc

	mu          sync.Mutex
	unavailable *kerr.Error // nil once the fields below are set, and until close
	groups      *group.Shard
	lastWrite   replica.Write
	diskFailing bool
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
	return barrier{s, s.lastWrite}, err
}

func (s *shard) tick() {
	_, _ = s.run(func(groups *group.Shard, now time.Time) *kerr.Error {
		s.timerAt = time.Time{}
		groups.Tick(now)
		return nil
	})
}

// append is the groups' journal, so mu is held.
func (s *shard) append(pairs []records.Pair) *kerr.Error {
	w, err := s.partition.Append(records.FromPairs(time.Now().UnixMilli(), pairs), true)
	diskFailing := err != nil && reject.From(err) == nil
	if diskFailing && !s.diskFailing {
		s.logger.Error("cannot store groups", "partition", s.partition.String(), "error", err)
	}
	if s.diskFailing = diskFailing; err == nil {
		s.lastWrite = w
	}
	return forClient(err)
}

// forClient turns a fault of the offsets topic into one that sends a client to the right remedy.
func forClient(err error) *kerr.Error {
	switch {
	case err == nil:
		return nil
	case errors.Is(err, kerr.NotLeaderForPartition), errors.Is(err, kerr.FencedLeaderEpoch):
		return kerr.NotCoordinator
	case errors.Is(err, kerr.RecordListTooLarge):
		return kerr.InvalidCommitOffsetSize
	}
	return kerr.CoordinatorNotAvailable
}

// load replays the log, and tries again for as long as that fails.
func (s *shard) load(ctx context.Context, config group.Config) {
	for {
		groups := group.NewShard(config, s.append, time.Now())
		err := s.replay(ctx, groups)
		if s.adopt(ctx, groups, err) {
			return
		}
		if groups.Close(); ctx.Err() == nil {
			s.logger.Error("cannot load groups", "partition", s.partition.String(), "error", err)
		}
		select {
		case <-ctx.Done():
			return
		case <-time.After(reloadAfter):
		}
	}
}

func (s *shard) adopt(ctx context.Context, groups *group.Shard, loadErr error) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	if ctx.Err() != nil {
		return false
	}
	if loadErr != nil {
		s.unavailable = kerr.CoordinatorNotAvailable
		return false
	}
	groups.Resume(time.Now())
	s.groups, s.unavailable, s.timerAt = groups, nil, groups.NextTick()
	s.timer = time.AfterFunc(time.Until(s.timerAt), s.tick)
	return true
}

// replay goes past the high watermark, since all that a leader's log holds will be committed if it stays leader.
func (s *shard) replay(ctx context.Context, groups *group.Shard) error {
	bounds := s.partition.Log().Bounds()
	for next := bounds.Start; next < bounds.End && ctx.Err() == nil; {
		chunk, err := s.read(next)
		if err != nil || len(chunk) == 0 {
			return err
		}
		for len(chunk) >= records.HeaderSize && chunk.Size() <= int64(len(chunk)) {
			b := chunk[:max(chunk.Size(), 0)]
			if err := replayBatch(groups, b); err != nil {
				return fmt.Errorf("at offset %d: %w", next, err)
			}
			next, chunk = b.LastOffset()+1, chunk[len(b):]
		}
	}
	return nil
}

func (s *shard) read(offset int64) (records.Batch, error) {
	slice, err := s.partition.Log().Read(offset, loadChunkBytes, true)
	if err != nil || slice.Length == 0 {
		return nil, err
	}
	defer slice.Release()
	chunk := make([]byte, slice.Length)
	_, err = slice.File.ReadAt(chunk, slice.Position)
	return chunk, err
}

func replayBatch(groups *group.Shard, b records.Batch) error {
	pairs, err := b.Pairs()
	for i := 0; err == nil && i < len(pairs); i++ {
		err = groups.Replay(pairs[i])
	}
	return err
}

func (s *shard) close() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.stopLoading()
	if s.unavailable == nil {
		s.timer.Stop()
		s.groups.Close()
	}
	s.unavailable, s.groups = kerr.NotCoordinator, nil
}
