package commitlog

import "slices"

// Scrub checks the batches that Open took on a seal's word, newest segment first, so that damage is
// found before anyone needs them. It calls pace before reading each block, and stops at the first
// error, which may be pace's. Damage is also given to [Config.OnTrouble].
func (l *Log) Scrub(pace func(bytes int) error) error {
	l.mu.RLock()
	segments := slices.Clone(l.segments)
	l.mu.RUnlock()
	for _, s := range slices.Backward(segments) {
		for from := int64(0); from < s.audit.size && !s.retired.Load(); from += auditBlockBytes {
			to := min(from+auditBlockBytes, s.audit.size)
			if err := pace(int(to - from)); err != nil {
				return err
			}
			if err := l.scrubBlock(s, from, to); err != nil {
				return err
			}
		}
	}
	return nil
}

func (l *Log) scrubBlock(s *segment, from, to int64) error {
	l.namesMu.RLock()
	defer l.namesMu.RUnlock()
	if err := l.refused(); err != nil || s.retired.Load() {
		return err
	}
	if err := s.pinToRead(); err != nil {
		return err
	}
	defer s.unpin()
	l.mu.RLock()
	v := view{s.contents, s}
	l.mu.RUnlock()
	return v.vouch(from, to)
}
