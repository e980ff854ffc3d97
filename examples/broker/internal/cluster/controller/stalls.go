package controller

import (
	"context"
	"sync"
	"time"

	"github.com/sluice/sluice/examples/broker/internal/cluster/metadata"
)

// stallSessions is how many session timeouts a broker may keep an election waiting for its report.
const stallSessions = 5

// stalls finds the brokers that send heartbeats but do not report their logs, as when a disk hangs.
// An election waits for every replica that is up, so these must be fenced.
type stalls struct {
	// Only the controller's loop uses these.
	version int64
	owed    map[int32]int           // reports, in the image of that version
	waited  map[int32]time.Duration // since the broker last owed fewer

	mu       sync.Mutex
	fencedAt map[int32]int64 // the version
}

// overdue is called each waitCheckInterval. It counts calls, so the controller's own pauses are held against nobody.
func (s *stalls) overdue(image *metadata.Image, limit time.Duration) (stalled []metadata.BrokerRef) {
	before := s.owed
	if image.Version != s.version {
		s.version, s.owed = image.Version, image.OwedReports()
	}
	waited := map[int32]time.Duration{}
	for id, owed := range s.owed {
		if before[id] > 0 && owed >= before[id] {
			waited[id] = s.waited[id] + waitCheckInterval
		}
		if b, _ := image.Broker(id); waited[id] >= limit {
			stalled = append(stalled, b.Ref())
			s.hold(id, image.Version)
		}
	}
	s.waited = waited
	return stalled
}

func (s *stalls) hold(id int32, version int64) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.fencedAt == nil {
		s.fencedAt = map[int32]int64{}
	}
	s.fencedAt[id] = version
}

// holds reports whether a broker has acted on nothing since it was found stalled.
func (s *stalls) holds(id int32, applied int64) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	version, found := s.fencedAt[id]
	return found && applied <= version
}

func (c *Controller) fenceStalled(ctx context.Context, s *stalls) {
	stalled := s.overdue(c.log.image(), stallSessions*c.options.SessionTimeout)
	for _, b := range stalled {
		c.logger.Error("a broker does not report its logs, so its disk may have hung", "id", b.ID)
	}
	c.fence(ctx, stalled)
}
