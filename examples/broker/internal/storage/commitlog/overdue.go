package commitlog

import "github.com/sluice/sluice/protocol/records"

// overdue reports whether a segment's first batch has waited for max.compaction.lag.ms. It needs one of the log's locks.
func (rules *Compaction) overdue(s *segment, now int64) bool {
	first := s.contents.firstTimestamp
	if first == records.NoTimestamp {
		first = s.opened.UnixMilli()
	}
	return rules.MaxLagMillis > 0 && s.contents.size > 0 && now-first > rules.MaxLagMillis
}

// rollIfOverdue ends the active segment so that it can be compacted, even if nothing more is written.
func (l *Log) rollIfOverdue(rules *Compaction, now int64) error {
	s := l.active()
	l.mu.RLock()
	due := rules.overdue(s, now)
	l.mu.RUnlock()
	if !due {
		return nil
	}
	l.changeMu.Lock()
	defer l.changeMu.Unlock()
	l.appendMu.Lock()
	defer l.appendMu.Unlock()
	if err := l.refused(); err != nil || s != l.active() || !rules.overdue(s, now) {
		return err
	}
	return l.roll()
}
