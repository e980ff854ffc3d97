package commitlog

import (
	"sync"
	"sync/atomic"
)

// Each of these holds a descriptor and a thread. Seals are apart because they can be slow, and
// no client waits for them.
const (
	parallelSyncs = 32
	parallelSeals = 4
)

// Files bounds the descriptors of the logs that share it. It is safe for concurrent use.
type Files struct {
	limit        int64
	open         atomic.Int64
	syncs, seals semaphore
	repeats      repeats

	mu   sync.Mutex
	kept map[*segment]struct{} // each is pinned, to save opening it for its next append
}

// NewFiles lets about limit segments be open. Beyond that, a file is opened only for an append or
// a sync in progress, or for a read that must return something.
func NewFiles(limit int) *Files {
	return &Files{
		limit: int64(limit), kept: map[*segment]struct{}{},
		syncs: make(semaphore, parallelSyncs), seals: make(semaphore, parallelSeals),
	}
}

// keep holds a pinned segment open, and leaves a quarter of the limit to readers. It makes room at
// random, which unlike least-recently-used does not miss every time when partitions take turns.
func (f *Files) keep(s *segment) {
	if s.kept.Load() {
		return
	}
	var victim *segment
	f.mu.Lock()
	if int64(len(f.kept)) >= f.limit*3/4 {
		for victim = range f.kept {
			f.drop(victim)
			break
		}
	}
	_ = s.pin() // it is open already
	f.kept[s] = struct{}{}
	s.kept.Store(true)
	f.mu.Unlock()
	if victim != nil {
		victim.unpin()
	}
}

// forget undoes keep.
func (f *Files) forget(s *segment) {
	f.mu.Lock()
	was := f.drop(s)
	f.mu.Unlock()
	if was {
		s.unpin()
	}
}

func (f *Files) drop(s *segment) (wasKept bool) {
	delete(f.kept, s)
	return s.kept.Swap(false)
}

// admits reports whether a reader that can wait may pin s.
func (f *Files) admits(s *segment) bool { return f.open.Load() < f.limit || s.pinned() }

type semaphore chan struct{}

func (s semaphore) acquire() { s <- struct{}{} }
func (s semaphore) release() { <-s }
