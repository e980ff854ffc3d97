package commitlog

import (
	"cmp"
	"context"
	"time"

	"github.com/sluice/sluice/handlers/logs/producers"
	"github.com/sluice/sluice/handlers/logs/recordapi"
	"github.com/sluice/sluice/protocol/records"
)

// AppendMarker is Append for the end of a transaction.
func (l *Log) AppendMarker(m recordapi.Marker, leaderEpoch int32) (int64, error) {
	b := m.Batch(time.Now().UnixMilli())
	l.appendMu.Lock()
	defer l.appendMu.Unlock()
	if err := cmp.Or(l.refused(), l.history.CheckMarker(m.Marker, m.TransactionVersion)); err != nil {
		return 0, err
	}
	return l.appendNext(b, leaderEpoch)
}

// SetHighWatermark lets the log forget where the transactions began that ended below an offset.
func (l *Log) SetHighWatermark(offset int64) { l.highWatermark.Store(offset) }

// LastStable returns where the log ends for a read_committed consumer.
func (l *Log) LastStable(highWatermark int64) int64 {
	l.mu.RLock()
	defer l.mu.RUnlock()
	return min(max(l.history.LastStable(highWatermark), l.bounds().Start), highWatermark)
}

// OpenTransactions returns how many there are, and since when this log has known of the oldest.
func (l *Log) OpenTransactions() (count int, oldest time.Time) {
	l.mu.RLock()
	defer l.mu.RUnlock()
	if open := l.history.Open; len(open) > 0 {
		return len(open), time.UnixMilli(open[0].Since)
	}
	return 0, time.Time{}
}

// Producers describes those that the log remembers.
func (l *Log) Producers() []producers.Description {
	l.mu.RLock()
	defer l.mu.RUnlock()
	return l.history.Describe()
}

// Aborted returns what a reader of some offsets must know of aborted transactions. Call it before reading.
func (l *Log) Aborted(from, below int64) producers.Aborted {
	l.mu.RLock()
	defer l.mu.RUnlock()
	return l.history.Aborted.Between(max(from, l.abortedFrom()), below)
}

// abortedFrom is the offset below which an aborted transaction has no records left, and may have no marker.
// A consumer that was told of it would skip its producer's next one. It needs mu.
func (l *Log) abortedFrom() int64 { return max(l.bounds().Start, l.checkpoint.Compacted) }

// abortedIn lists all the aborted transactions that have records in a run of batches.
func (l *Log) abortedIn(ctx context.Context, run []byte, from, below int64) (producers.Aborted, error) {
	aborted := l.Aborted(from, below)
	var buffer []byte
	err := aborted.Complete(run, func(offset int64) ([]byte, error) {
		s, err := l.Read(offset, chunkBytes, true)
		defer s.Release()
		switch err = cmp.Or(err, ctx.Err()); {
		case err != nil:
			return nil, err
		case s.Length == 0:
			return nil, errOvertaken
		}
		buffer, err = s.Load(buffer)
		return buffer, err
	})
	return aborted, err
}

// filterMarker keeps a marker while its transaction has records, and then for as long as a tombstone,
// since a consumer or a follower that has read them must still find it. As in Kafka, the marker itself
// says until when.
func (p *pass) filterMarker(b records.Batch, needed bool) (records.Batch, error) {
	remains, hadRecords := p.remains[b.ProducerID()]
	delete(p.remains, b.ProducerID())
	horizon, dated := b.DeleteHorizon()
	switch {
	case remains || b.BaseOffset() >= p.to:
		return b, nil
	case hadRecords || !dated:
		p.newTombstones = true // so that a pass is due then
		return b.WithDeleteHorizon(p.horizon)
	case needed || p.now < horizon || b.BaseOffset() >= p.from:
		return b, nil
	}
	return nil, nil
}
