package commitlog

import (
	"errors"
	"io/fs"
	"slices"
	"time"

	"github.com/sluice/sluice/examples/broker/internal/storage/durable"
	"github.com/sluice/sluice/handlers/logs/producers"
	"github.com/sluice/sluice/protocol/records"
)

// A history is what the headers and markers below End add up to. Since it
// is derived from the log alone, no crash can make the two disagree. One that is
// rebuilt knows nothing of deleted segments.
type history struct {
	End    int64  `json:"end"`
	Epochs epochs `json:"epochs"`
	Whole  bool   `json:"whole,omitempty"` // it began at offset 0, so it has seen every producer
	producers.State
}

// add needs only a batch's header, unless it is a marker's.
func (h *history) add(header records.Batch, committed int64) {
	h.Whole = h.Whole || header.BaseOffset() == 0
	h.End = header.LastOffset() + 1
	if header.LeaderEpoch() > h.Epochs.last() {
		h.Epochs = append(h.Epochs, epochStart{Epoch: header.LeaderEpoch(), Offset: header.BaseOffset()})
	}
	h.Add(header, committed)
}

// ExpireProducers forgets the idempotent producers that have been silent for so long. Call it regularly.
func (l *Log) ExpireProducers(now time.Time, silence time.Duration) {
	l.appendMu.Lock()
	defer l.appendMu.Unlock()
	if l.refused() != nil {
		return
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	l.aged = l.history.Expire(now, silence, l.abortedFrom()) || l.aged
}

// saveAging is for closing a log whose last segment needs no new seal. If it fails, producers are only
// remembered for longer.
func (l *Log) saveAging(last *segment) {
	if !l.aged || last.contents.size == 0 {
		return
	}
	if err := durable.WriteFile(last.path(historySuffix), l.history.encode()); err != nil {
		l.config.Logger.Warn("cannot save which producers have expired", "error", err)
	}
}

func (h *history) encode() []byte { return durable.Encode(h) }

// restoreHistory starts from the newest usable .history file and reads the headers after it.
func restoreHistory(segments []*segment) (history, error) {
	h, err := latestSavedHistory(segments)
	if err != nil {
		return h, err
	}
	for _, s := range segments {
		if s.contents.size > 0 && s.contents.end > h.End {
			if err := h.replay(s); err != nil {
				return h, err
			}
		}
	}
	return h, nil
}

// latestSavedHistory removes each that is unfit. Left in place, it could be believed once the log has grown past it again.
func latestSavedHistory(segments []*segment) (latest history, _ error) {
	removed := false
	for _, s := range slices.Backward(segments) {
		h, err := durable.ReadJSON[history](s.path(historySuffix))
		if errors.Is(err, fs.ErrNotExist) {
			continue
		}
		if err == nil && s.base <= h.End && h.End <= s.contents.end && h.Producers.WellFormed() {
			latest = h
			break
		}
		if _, err := s.unlink(historySuffix); err != nil {
			return history{}, err
		}
		removed = true
	}
	if removed {
		return latest, durable.Sync(segments[0].dir)
	}
	return latest, nil
}

func (h *history) replay(s *segment) error {
	if err := s.pin(); err != nil {
		return err
	}
	defer s.unpin()
	v := view{s.contents, s}
	_, err := v.findFrom(h.End, func(header records.Batch) bool {
		if header.BaseOffset() >= h.End {
			h.add(header, 0)
		}
		return h.End >= v.end
	})
	return err
}
