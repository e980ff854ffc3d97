package commitlog

import (
	"hash/maphash"
	"sync"
	"time"
)

// The broker does not see what sendfile sends, so it cannot tell that bytes which it has written or
// checked have since gone bad. But whoever gets them, or loses the connection over them, asks for them
// again. So a read that is repeated is checked.
const (
	// recheckAfter is longer than the readers of a log's end are apart.
	recheckAfter = 500 * time.Millisecond
	// rememberReads keeps a busy broker's other reads from displacing one before it is repeated.
	rememberReads   = 2 * time.Second
	rememberedReads = 1024

	recheckBytesPerSecond = 16 << 20
)

// A readStart is where a read begins.
type readStart struct {
	segment  *segment
	position int64
}

var readSeed = maphash.MakeSeed()

// repeats remembers a sample of the latest reads. It is safe for concurrent use.
type repeats struct {
	mu        sync.Mutex
	reads     [rememberedReads]pastRead
	restUntil time.Time
}

type pastRead struct {
	hash uint64    // so that no segment is kept in memory
	at   time.Time // when it was first made, or last checked
}

// due notes a read of so many bytes, and reports whether to check it.
func (r *repeats) due(start readStart, bytes int64, now time.Time) bool {
	hash := maphash.Comparable(readSeed, start)
	r.mu.Lock()
	defer r.mu.Unlock()
	past := &r.reads[hash%rememberedReads]
	switch age := now.Sub(past.at); {
	case past.hash != hash && age >= rememberReads:
		*past = pastRead{hash: hash, at: now}
	case past.hash == hash && age >= recheckAfter && !now.Before(r.restUntil):
		past.at = now
		r.restUntil = now.Add(time.Duration(bytes+auditBlockBytes) * time.Second / recheckBytesPerSecond)
		return true
	}
	return false
}

// recheck returns how far a read is good, or an error if its first batch is not.
func (v *view) recheck(first extent, to int64) (int64, error) {
	if !v.segment.files.repeats.due(readStart{v.segment, first.Position}, to-first.Position, time.Now()) {
		return to, nil
	}
	var from int64
	if err := v.withOffsets(func(x offsetIndex) { from = x.atOrBefore(first.Position).position }); err != nil {
		return to, err
	}
	found := v.check(&audit{size: v.size}, from, to)
	good, err := upToDamage(to, found)
	if good <= first.Position {
		return to, found
	}
	return good, err
}
