package commitlog

import (
	"iter"
	"slices"
	"sort"

	"github.com/sluice/sluice/handlers/logs/recordapi"
	"github.com/sluice/sluice/protocol/records"
)

// NoEpoch is the leader epoch of an empty log.
const NoEpoch = recordapi.NoEpoch

// An epochStart is the first offset that was written in a leader epoch.
type epochStart struct {
	Epoch  int32 `json:"epoch"`
	Offset int64 `json:"offset"`
}

// epochs rise in both fields. An epoch in which nothing was written has no entry.
type epochs []epochStart

func (e epochs) last() int32 {
	if len(e) == 0 {
		return NoEpoch
	}
	return e[len(e)-1].Epoch
}

// below returns the epochs that start before offset.
func (e epochs) below(offset int64) epochs {
	return e[:sort.Search(len(e), func(i int) bool { return e[i].Offset >= offset })]
}

// An EpochEnd is a leader epoch, and the offset after its last record.
type EpochEnd = recordapi.EpochEnd

// Tip returns the epoch of the last batch, and the end of the log.
func (l *Log) Tip() EpochEnd {
	l.mu.RLock()
	defer l.mu.RUnlock()
	return EpochEnd{Epoch: l.history.Epochs.last(), End: l.bounds().End}
}

// EndOfEpoch finds the log's largest epoch that is no larger than the one given
// (KIP-101, KIP-279). If there is none, that epoch ends where the log starts.
func (l *Log) EndOfEpoch(epoch int32) EpochEnd {
	l.mu.RLock()
	defer l.mu.RUnlock()
	e, found := l.history.Epochs, EpochEnd{Epoch: epoch, End: l.bounds().End}
	next := sort.Search(len(e), func(i int) bool { return e[i].Epoch > epoch })
	if next > 0 {
		found.Epoch = e[next-1].Epoch
	}
	if next < len(e) {
		found.End = e[next].Offset
	}
	return found
}

// EpochAt returns the epoch of the last batch that starts at or before offset, or NoEpoch.
func (l *Log) EpochAt(offset int64) int32 {
	l.mu.RLock()
	defer l.mu.RUnlock()
	return l.history.Epochs.below(offset + 1).last()
}

// LatestEpochs yields up to n leader epochs and their first offsets, in order, ending with the log's last.
func (l *Log) LatestEpochs(n int) iter.Seq2[int32, int64] {
	l.mu.RLock()
	latest := slices.Clone(l.history.Epochs[max(len(l.history.Epochs)-n, 0):])
	l.mu.RUnlock()
	return func(yield func(int32, int64) bool) {
		for _, e := range latest {
			if !yield(e.Epoch, e.Offset) {
				return
			}
		}
	}
}

// epochFits checks a stored batch's leader epoch, which its CRC does not cover, against the log's history.
func (l *Log) epochFits(header records.Batch) bool {
	known := l.EpochAt(header.BaseOffset())
	return known == NoEpoch || known == header.LeaderEpoch()
}
