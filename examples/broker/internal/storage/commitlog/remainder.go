package commitlog

// SizeFrom estimates the bytes from an offset to the end, without IO. It takes the records within one
// segment to be of one size.
func (l *Log) SizeFrom(offset int64) (bytes int64) {
	l.mu.RLock()
	defer l.mu.RUnlock()
	for _, s := range l.segments {
		switch c := &s.contents; {
		case offset <= c.base:
			bytes += c.size
		case offset < c.end:
			bytes += int64(float64(c.size) * float64(c.end-offset) / float64(c.end-c.base))
		}
	}
	return bytes
}
