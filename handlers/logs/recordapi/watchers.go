package recordapi

import (
	"slices"
	"sync"
)

// Watchers are the fetch sessions that hold one partition. A session looks at a partition only when
// it has been told to, so a change that is not notified is never sent. The zero value is ready.
type Watchers struct {
	mu        sync.Mutex
	members   []*member
	listeners []chan struct{} // of markers that wait to be replicated
}

// Notify tells the sessions of a change that has been made. It never uses the partition, so the
// partition's locks may be held.
func (w *Watchers) Notify() {
	w.mu.Lock()
	defer w.mu.Unlock()
	for _, m := range w.members {
		m.notify()
	}
	for _, changed := range w.listeners {
		select {
		case changed <- struct{}{}:
		default:
		}
	}
}

func (w *Watchers) listen(changed chan struct{}) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.listeners = append(w.listeners, changed)
}

func (w *Watchers) stopListening(changed chan struct{}) {
	w.mu.Lock()
	defer w.mu.Unlock()
	at := slices.Index(w.listeners, changed)
	w.listeners = slices.Delete(w.listeners, at, at+1)
}

func (w *Watchers) add(m *member) {
	w.mu.Lock()
	defer w.mu.Unlock()
	m.slot = len(w.members)
	w.members = append(w.members, m)
}

func (w *Watchers) remove(m *member) {
	w.mu.Lock()
	defer w.mu.Unlock()
	last := len(w.members) - 1
	w.members[last].slot = m.slot
	w.members[m.slot] = w.members[last]
	w.members[last] = nil
	w.members = w.members[:last]
	if last < cap(w.members)/4 { // no session pays for the spare room
		w.members = append([]*member(nil), w.members...)
	}
}
