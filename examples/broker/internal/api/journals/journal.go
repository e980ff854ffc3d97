package journals

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/sluice/sluice/examples/broker/internal/reject"
	"github.com/sluice/sluice/examples/broker/internal/replica"
	"github.com/sluice/sluice/handlers/journal"
	"github.com/sluice/sluice/protocol/records"
)

const loadChunkBytes = 1 << 20

// A partitionJournal is one partition's log, for one leader epoch.
type partitionJournal struct {
	partition   *replica.Partition
	leaderEpoch int32
	logger      *slog.Logger
	diskFailing bool
}

// Open goes past the high watermark, since all that a leader's log holds will be committed if it stays leader.
func (j *partitionJournal) Open(
	ctx context.Context, replay func(journal.Record) error, changed func(),
) (journal.Receipt, error) {
	bounds := j.partition.Log().Bounds()
	for next := bounds.Start; next < bounds.End && ctx.Err() == nil; {
		chunk, err := j.read(next)
		if err != nil {
			return nil, err
		}
		if len(chunk) == 0 {
			break
		}
		from := next
		for b := range records.Batches(chunk) {
			if err := replayBatch(b, replay); err != nil {
				return nil, fmt.Errorf("%s at offset %d: %w", j.partition, next, err)
			}
			next = b.LastOffset() + 1
		}
		if next <= from {
			return nil, fmt.Errorf("%s has no whole batch at offset %d", j.partition, from)
		}
	}
	j.partition.OnCommit(j.leaderEpoch, changed)
	return j.receipt(replica.Write{}), ctx.Err()
}

func (j *partitionJournal) read(offset int64) ([]byte, error) {
	slice, err := j.partition.Log().Read(offset, loadChunkBytes, true)
	if err != nil || slice.Length == 0 {
		return nil, err
	}
	defer slice.Release()
	return slice.Load(nil)
}

func replayBatch(b records.Batch, replay func(journal.Record) error) error {
	for r, err := range b.Records() {
		if err == nil {
			err = replay(journal.Record{Key: r.Key, Value: r.Value})
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (j *partitionJournal) Append(entries []journal.Record) (journal.Receipt, error) {
	now := time.Now().UnixMilli()
	all := make([]records.Record, len(entries))
	for i, entry := range entries {
		all[i] = records.Record{Timestamp: now, Key: entry.Key, Value: entry.Value}
	}
	b, err := records.Build(records.None, all...)
	if err != nil {
		return nil, err
	}
	w, err := j.partition.Append(b, true)
	diskFailing := err != nil && reject.From(err) == nil
	if diskFailing && !j.diskFailing {
		j.logger.Error("cannot store a coordinator's state", "partition", j.partition.String(), "error", err)
	}
	j.diskFailing = diskFailing
	return j.receipt(w), forCoordinator(err)
}

// receipt waits for what earlier leaders wrote, as well as for w.
func (j *partitionJournal) receipt(w replica.Write) journal.Receipt {
	return func() (bool, error) {
		standing, err := j.partition.Leading(j.leaderEpoch)
		if err != nil || !standing.Settled {
			return false, forCoordinator(err)
		}
		done, err := w.Done()
		return done && err == nil, forCoordinator(err)
	}
}

func forCoordinator(err error) error {
	switch {
	case errors.Is(err, kerr.NotLeaderForPartition), errors.Is(err, kerr.FencedLeaderEpoch):
		return journal.ErrFenced
	case errors.Is(err, kerr.RecordListTooLarge):
		return journal.ErrTooLarge
	}
	return err
}
