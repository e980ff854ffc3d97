package recordapi

import (
	"container/list"
	"math"
	"math/rand/v2"
	"sync"
	"time"

	"github.com/sluice/sluice/handlers"
)

const (
	defaultSessions      = 1000 // Kafka's max.incremental.fetch.session.cache.slots
	consumerSessionBytes = 64 << 20

	followerSessions     = 4096
	followerSessionBytes = 256 << 20

	// sessionIdleTime is how long an unused session is safe, as in Kafka. No fetch waits so long.
	sessionIdleTime = 2 * time.Minute
)

// A sessionCache holds either consumers' sessions or followers', so that neither kind can take the
// other's room. When it is full it declines new sessions, and never evicts one that is in use.
type sessionCache struct {
	slots, maxBytes int
	waiting         handlers.Waitlist[*session]

	mu    sync.Mutex // taken after a session's
	byID  map[int32]*session
	byUse list.List // least recent first
	bytes int
}

func newSessionCache(slots, maxBytes int) *sessionCache {
	return &sessionCache{slots: slots, maxBytes: maxBytes, byID: map[int32]*session{}}
}

// hasRoom spares a fetch the making of a session that add would decline.
func (c *sessionCache) hasRoom(bytes int) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.fits(bytes)
}

func (c *sessionCache) fits(bytes int) bool {
	return len(c.byID) < c.slots && c.bytes+bytes <= c.maxBytes
}

// add returns the id that it gives a new session, or 0 if there is no room.
func (c *sessionCache) add(s *session, now time.Time) int32 {
	c.mu.Lock()
	defer c.mu.Unlock()
	if !c.fits(s.bytes) {
		return 0
	}
	for s.id == 0 || c.byID[s.id] != nil {
		s.id = rand.Int32N(math.MaxInt32)
	}
	s.cache, s.place, s.usedAt, s.charged = c, c.byUse.PushBack(s), now, s.bytes
	c.byID[s.id] = s
	c.bytes += s.bytes
	return s.id
}

// find returns nil for another's session, as for one that does not exist.
func (c *sessionCache) find(id int32, who owner) *session {
	c.mu.Lock()
	defer c.mu.Unlock()
	if s := c.byID[id]; s != nil && s.owner == who {
		return s
	}
	return nil
}

// renew notes that a session has been used, and reports whether it may stay at its new size. It needs s.mu.
func (c *sessionCache) renew(s *session, now time.Time) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	growth := s.bytes - s.charged
	if s.place == nil || c.bytes+growth > c.maxBytes || len(s.members) > MaxEntries {
		return false
	}
	c.bytes += growth
	s.charged, s.usedAt = s.bytes, now
	c.byUse.MoveToBack(s.place)
	return true
}

func (c *sessionCache) remove(s *session) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if s.place != nil {
		c.byUse.Remove(s.place)
		delete(c.byID, s.id)
		c.bytes -= s.charged
		s.place = nil
	}
}

// end closes a session, which may be nil.
func (c *sessionCache) end(s *session) {
	if s != nil {
		s.mu.Lock()
		defer s.mu.Unlock()
		s.close()
	}
}

// endIdle closes the sessions whose clients seem to have gone.
func (c *sessionCache) endIdle(now time.Time) {
	for s := c.idlest(now); s != nil; s = c.idlest(now) {
		c.end(s)
	}
}

func (c *sessionCache) idlest(now time.Time) *session {
	c.mu.Lock()
	defer c.mu.Unlock()
	if first := c.byUse.Front(); first != nil {
		if s := first.Value.(*session); now.Sub(s.usedAt) > sessionIdleTime {
			return s
		}
	}
	return nil
}
